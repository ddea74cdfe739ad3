// docs/reference/ops/dynamic_quantize.md. The shape of the groups chooses the kernel.
#include "kernels/dynamic/dynamic_quantize_groups.h"
#include "kernels/dynamic/dynamic_quantize_tiles.h"
#include "kernels/quantize/rows.h"

namespace lb::ops::dynamic_quantize {

template <class Source, bool Whole>
__global__ void __launch_bounds__((LongGroupShare<Source, Whole>::kThreads),
                                  (LongGroupShare<Source, Whole>::kBlocks))
    in_teams(LongGroupPlan plan, Source source, DynamicQuantizer quantizer) {
  await_earlier_kernels();
  quantize_long_groups<Whole>(plan, source, quantizer);
}

// The groups that valid arguments ask for.
struct Grouping {
  lb_shape matrix;
  lb_shape size;   // Of a whole group, within the matrix.
  lb_shape count;  // An empty matrix can still have scales.

  static Grouping of(const lb_dynamic_quantize_args& args) {
    const bool all_rows = args.group_rows == LB_ALL_ROWS;
    const int64_t rows = all_rows ? args.rows : greater<int64_t>(args.group_rows, 1);
    const int64_t cols = args.group == 0 ? args.cols : args.group;
    const lb_shape count{all_rows ? 1 : ceil_div(args.rows, rows),
                         args.group == 0 ? 1 : ceil_div(args.cols, cols)};
    if (args.rows == 0 || args.cols == 0) return {{count.rows, 0}, {1, 0}, count};
    return {{args.rows, args.cols}, {lesser(rows, args.rows), lesser(cols, args.cols)}, count};
  }

  bool are_bands() const { return size.rows > 1 && count.cols == 1; }

  // Bands are parts of one long row, if nothing lies between their rows.
  Grouping in_one_row() const {
    return {{1, matrix.rows * matrix.cols}, {1, size.rows * size.cols}, {1, count.rows}};
  }

  // All that span rows do, but for a large one that is alone.
  bool suit_tiles() const {
    return size.rows > 1 && (count.rows * count.cols > 1 || size.rows * size.cols <= LongGroups::kAlwaysHeld);
  }

  LongGroups long_groups() const { return {matrix, size.cols, count.cols, size.rows > 1}; }

  // Enough for any pitches.
  size_t scratch_bytes() const {
    const size_t apart = suit_tiles() ? tile_scratch_bytes(matrix, size) : long_groups().scratch_bytes();
    return are_bands() ? greater(apart, in_one_row().scratch_bytes()) : apart;
  }
};

bool check_shape(ArgumentCheck& check, const lb_dynamic_quantize_args& args) {
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  if (args.group_rows != LB_ALL_ROWS) check.extent("group_rows", args.group_rows);
  check.extent("group", args.group);
  check.require(args.rows <= 0 || args.cols <= (int64_t{1} << 56) / args.rows, "x",
                "smaller than 2^56 bytes");
  return !check.failed();
}

lb_status run(const lb_dynamic_quantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_dynamic_quantize");
  const auto args = check.read(given);
  if (!args || !check_shape(check, *args)) return LB_INVALID_ARGUMENT;
  const lb_format smooth_type = args->smooth_type == lb_format{} ? LB_F32 : args->smooth_type;
  check.require(is_wide(args->dtype), "dtype", kWideNames);
  check.require(is_wide(smooth_type), "smooth_type", kWideNames);
  if (check.failed()) return LB_INVALID_ARGUMENT;

  Grouping groups = Grouping::of(*args);
  const int bits = storage_bits(args->dtype);
  const InputTensor x = check.input("x", args->x, args->rows, args->cols, bits);
  const InputTensor smooth = args->smooth == nullptr ? InputTensor{}
                                                     : check.input("smooth", {args->smooth, 0}, 1, args->cols,
                                                                   storage_bits(smooth_type));
  if (const size_t needed = groups.scratch_bytes(); needed > 0) {
    check.require(args->scratch_bytes >= needed, "scratch_bytes",
                  "at least what lb_dynamic_quantize_scratch_bytes returns");
    check.output("scratch", {args->scratch, 0}, 1, 1, 32);
  }
  const auto quantizer = dynamic_quantizer(check, *args, groups.count);
  if (!quantizer) return LB_INVALID_ARGUMENT;

  const bool gapless = 8 * x.pitch == args->cols * bits &&
                       8 * quantizer->q.pitch == args->cols * quantizer->code_bits() &&
                       (groups.count.rows == 1 || quantizer->scales.pitch == quantizer->scaler.scale_bytes());
  if (groups.are_bands() && gapless && smooth.data == nullptr) groups = groups.in_one_row();
  if (groups.suit_tiles()) {
    return launch_tiles({groups.matrix, groups.size, args->dtype, x, smooth, smooth_type, *quantizer,
                         static_cast<uint32_t*>(args->scratch)},
                        stream);
  }
  const GroupCall call{
      groups.matrix.rows, groups.matrix.cols, static_cast<int>(groups.size.cols), args->dtype, x, smooth,
      smooth_type,        *quantizer};
  if (groups.size.rows == 1 && groups.size.cols > 0 && groups.size.cols <= kLongestGroup)
    return launch_groups(call, stream);
  return call.with_source([&]<class Source>(const Source& source) {
    return launch_long_groups<in_teams<Source, true>, in_teams<Source, false>>(
        groups.long_groups(), source, *quantizer, args->scratch, stream);
  });
}

}  // namespace lb::ops::dynamic_quantize

size_t lb_dynamic_quantize_scratch_bytes(const lb_dynamic_quantize_args* args) {
  using namespace lb::ops::dynamic_quantize;
  lb::ArgumentCheck check("lb_dynamic_quantize_scratch_bytes");
  const auto read = check.read(args);
  return read && check_shape(check, *read) ? Grouping::of(*read).scratch_bytes() : 0;
}

lb_status lb_dynamic_quantize(const lb_dynamic_quantize_args* args, lb_stream stream) {
  return lb::ops::dynamic_quantize::run(args, stream);
}
