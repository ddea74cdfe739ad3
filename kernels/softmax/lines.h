// What softmax and its gradient share of their arguments.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/common/formats.h"
#include "kernels/rows/sweep.h"

namespace lb::softmax_passes {

// A tensor of [batch, rows, cols], whose rows are counted through the batches as lines.
struct Lines {
  int64_t lines;
  int64_t rows;
  int64_t cols;
  Divider by_rows;

  template <class Args>
  explicit Lines(const Args& args)
      : lines(args.batch * args.rows), rows(args.rows), cols(args.cols), by_rows(args.rows) {}

  LB_DEVICE int64_t batch(int64_t line) const { return by_rows.quotient(line); }
  LB_DEVICE int batch(int line) const { return static_cast<int>(by_rows.small_quotient(line)); }
  LB_DEVICE int64_t row(int64_t line) const { return line - batch(line) * rows; }

  // This line's element of an f32 tensor of [batch, rows].
  template <class Byte>
  LB_DEVICE Byte* for_line(const Rows<Byte>& tensor, int64_t line) const {
    if (tensor.pitch == 4 * rows) return tensor.data + 4 * line;
    return tensor.template at<32>(batch(line), row(line));
  }
};

inline size_t scratch_bytes(int64_t batch, int64_t rows, int64_t cols) {
  int64_t lines = 0;
  if (batch < 0 || rows < 0 || __builtin_mul_overflow(batch, rows, &lines)) return 0;
  return SweepPlan::scratch_bytes(lines, cols, 2);
}

template <class Args>
void check_shared_arguments(ArgumentCheck& check, const Args& args) {
  check.extent("batch", args.batch);
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  int64_t lines = 0;
  check.extent("batch * rows", __builtin_mul_overflow(args.batch, args.rows, &lines) ? -1 : lines);
  check.require(is_wide(args.dtype), "dtype", kWideNames);
  check.require(args.scale == 0 || (args.scale >= 0x1p-64F && args.scale <= 0x1p64F), "scale",
                "from 2^-64 to 2^64, or 0 for 1");
  check.require(args.dropout >= 0 && args.dropout < 1, "dropout", "at least 0 and less than 1");
  check.option("math", args.math, LB_MATH_FAST);
  if (const size_t needed = scratch_bytes(args.batch, args.rows, args.cols); needed > 0) {
    check.require(args.scratch != nullptr && reinterpret_cast<std::uintptr_t>(args.scratch) % 8 == 0,
                  "scratch", "given for rows this long, and aligned to 8 bytes");
    check.require(args.scratch_bytes >= needed, "scratch_bytes", "at least what the size query returns");
  }
}

}  // namespace lb::softmax_passes
