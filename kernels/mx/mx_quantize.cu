// The launcher of mx_quantize (docs/reference/ops/mx.md).
#include "kernels/mx/mx_quantize.h"

namespace lb::ops::mx_quantize {

MxQuantizer without_outputs(MxQuantizer quantizer) {
  quantizer.q = {};
  quantizer.scales = {};
  return quantizer;
}

void check_options(ArgumentCheck& check, const lb_mx_quantize_args& args) {
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  check.require(is_wide(args.dtype), "dtype", kWideNames);
  check.option("axis", args.axis, LB_AXIS_BOTH);
  check.option("act", args.act, LB_ACT_SRELU);
  check.option("math", args.math, LB_MATH_FAST);
}

void check_floats(ArgumentCheck& check, const char* name, const void* optional) {
  if (optional != nullptr) check.input(name, {optional, 0}, 1, 1, 32);
}

lb_status run(const lb_mx_quantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_mx_quantize");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check_options(check, *args);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  const InputTensor x = check.input("x", args->x, rows, cols, storage_bits(args->dtype));
  if (check.failed()) return LB_INVALID_ARGUMENT;  // From here on, products of extents cannot overflow.

  const bool by_rows = args->axis != LB_AXIS_COLS;
  const auto first = mx_quantizer(check, *args, by_rows ? LB_AXIS_ROWS : LB_AXIS_COLS);
  if (!first) return LB_INVALID_ARGUMENT;
  const auto second =
      args->axis == LB_AXIS_BOTH ? mx_quantizer(check, *args, LB_AXIS_COLS) : without_outputs(*first);
  if (!second) return LB_INVALID_ARGUMENT;

  const bool sums = args->dbias != nullptr;
  const Fusion fusion = args->backward != 0                ? Fusion::backward
                        : args->act != LB_ACT_NONE || sums ? Fusion::forward
                                                           : Fusion::none;
  const Problem problem{
      .rows = rows,
      .cols = cols,
      .x = x,
      .grad = args->backward != 0 ? check.input("grad", args->grad, rows, cols, storage_bits(args->dtype))
                                  : InputTensor{},
      .by_rows = by_rows ? *first : *second,
      .by_cols = by_rows ? *second : *first,
      .activation = Activation(args->act, args->math),
      .block_sums = sums ? static_cast<float*>(args->scratch) : nullptr,
      .amax = args->amax,
      .noop = fusion == Fusion::none ? args->noop : nullptr,
  };
  check_floats(check, "dbias", args->dbias);
  check_floats(check, "amax", args->amax);
  check_floats(check, "noop", args->noop);
  if (sums && rows > 0 && cols > 0) {
    check.input("scratch", {args->scratch, 0}, 1, 1, 32);
    check.require(args->scratch_bytes >= lb_mx_quantize_scratch_bytes(given), "scratch_bytes",
                  "at least lb_mx_quantize_scratch_bytes()");
  }
  if (check.failed()) return LB_INVALID_ARGUMENT;

  if (sums) return launch_tiles_and_sums(problem, args->dtype, fusion, args->dbias, stream);
  return (args->axis == LB_AXIS_ROWS ? launch_along_rows : launch_tiles)(problem, args->dtype, fusion,
                                                                         stream);
}

}  // namespace lb::ops::mx_quantize

lb_shape lb_mx_scales_shape(int64_t rows, int64_t cols, lb_axis axis, lb_scale_layout layout) {
  return lb::ScaleMap(rows, cols, axis, layout).shape();
}

size_t lb_mx_quantize_scratch_bytes(const lb_mx_quantize_args* args) {
  if (args == nullptr || args->rows <= 0 || args->cols <= 0) return 0;
  return sizeof(float) * static_cast<size_t>((args->rows - 1) / lb::kMxBlock + 1) *
         static_cast<size_t>(args->cols);
}

lb_status lb_mx_quantize(const lb_mx_quantize_args* args, lb_stream stream) {
  return lb::ops::mx_quantize::run(args, stream);
}
