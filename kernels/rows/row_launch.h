// Chooses among the strategies of row_passes.h, and checks the arguments that softmax's launchers share.
#pragma once

#include <initializer_list>
#include <iterator>
#include "kernels/rows/row_passes.h"

namespace lb::row_passes {

// Measured on an H200, with bf16, as shares of a copy's speed.
// 32768x4096: 91% with no prefetch, 95% at 4 MB, 97% at 8 MB, 93% at 12 MB. In f32, which has
// less to compute for each byte, 88% with none and 81% at 8 MB.
inline constexpr int64_t kPrefetchBytes = 8 << 20;
// 2048x50257: 43% with 256 threads, 48% with 512, 41% with 1024. Two blocks of 512 have too few registers.
inline constexpr int kSweepThreads = 448;
// 1024x131072: 40% with 1 step, 44% with 2 or 4.
inline constexpr int kSplitSteps = 2;

// Whether blocks share each row of a tensor whose rows do not fit in a block's registers. A block for each
// row is faster, as long as the cache holds the rows in flight and there are enough of them to fill the GPU.
inline bool splits_rows(int64_t lines, int64_t cols) { return cols > (lines >= 64 ? 1 << 18 : 49'152); }

inline size_t scratch_bytes(int64_t batch, int64_t rows, int64_t cols) {
  int64_t lines = 0;
  if (batch < 0 || rows < 0 || __builtin_mul_overflow(batch, rows, &lines) || lines > INT32_MAX) return 0;
  return splits_rows(lines, cols) ? lines * sizeof(RowTotals) : 0;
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

// For valid arguments with at least one row.
template <class Args>
RowGrid make_grid(const Args& args, std::initializer_list<WideInput> inputs) {
  const int64_t lines = args.batch * args.rows;
  int64_t margin = 0;
  for (const WideInput& input : inputs) margin = greater(margin, input.margin());
  const auto ahead =
      static_cast<int>(kPrefetchBytes / greater<int64_t>(2 * args.cols * std::ssize(inputs), 1));
  return {lines,
          args.rows,
          args.cols,
          margin,
          Divider(args.rows),
          ahead,
          args.dtype == LB_F32 ? 0 : lines - ahead};
}

template <auto InSweeps, class Problem>
lb_status launch_sweeps(const Problem& problem, bool reduces, int64_t tiles, void* scratch,
                        lb_stream stream) {
  const RowGrid& grid = problem.grid;
  if (reduces && !splits_rows(grid.lines, grid.cols)) {
    const int64_t steps = ceil_div(tiles, kSweepThreads);
    const auto threads = static_cast<int>(ceil_div(tiles, steps * kMinWarpSize) * kMinWarpSize);
    return launch<InSweeps>({grid.lines, threads}, stream, problem,
                            Sweep{Pass::all, 1, static_cast<int>(steps), nullptr}, Divider(1));
  }

  const int64_t parts = ceil_div(tiles, int64_t{kSplitThreads} * kSplitSteps);
  if (!fits_a_grid({grid.lines * parts, kSplitThreads})) return LB_INVALID_ARGUMENT;  // The largest.
  for (const Pass pass : {Pass::clear, Pass::peak, Pass::sum, Pass::finish}) {
    if (!reduces && pass != Pass::finish) continue;
    const int64_t blocks = pass == Pass::clear ? ceil_div(grid.lines, kSplitThreads) : grid.lines * parts;
    const lb_status status =
        launch<InSweeps>({blocks, kSplitThreads}, stream, problem,
                         Sweep{pass, parts, kSplitSteps, static_cast<RowTotals*>(scratch)}, Divider(parts));
    if (status != LB_OK) return status;
  }
  return LB_OK;
}

// `lead` is the largest lead() of any row.
template <class Row, auto InLanes, auto InBlock, auto InSweeps, class Problem>
lb_status launch_rows(const Problem& problem, int lead, void* scratch, lb_stream stream) {
  const RowGrid& grid = problem.grid;
  const int64_t tiles = ceil_div(grid.cols + lead, Row::kChunks * kChunk);
  if (tiles <= kMinWarpSize) {
    int log2_lanes = 0;
    while (1 << log2_lanes < tiles) ++log2_lanes;
    return launch<InLanes>({ceil_div(grid.lines << log2_lanes, kShortRowThreads), kShortRowThreads}, stream,
                           problem, log2_lanes);
  }
  if (tiles <= kMaxThreads) {
    const auto threads = static_cast<int>(ceil_div(tiles, kMinWarpSize) * kMinWarpSize);
    return launch<InBlock>({grid.lines, threads}, stream, problem);
  }
  return launch_sweeps<InSweeps>(problem, Row::reduces(problem), tiles, scratch, stream);
}

}  // namespace lb::row_passes
