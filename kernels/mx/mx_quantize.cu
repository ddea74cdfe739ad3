// The launcher of mx_quantize (docs/reference/ops/mx.md), and the small kernels before and after the main
// one.
#include "kernels/mx/mx_quantize.h"

namespace lb::ops::mx_quantize {

constexpr int kPrepareThreads = 256;

// Zeroes byte `index` of the padding: first the lanes past the last, then the blocks past the last.
LB_DEVICE void zero_padding(const Quantized& axis, int64_t index) {
  const ScaleMap& map = axis.map;
  if (index >= map.padding()) return;
  const int64_t in_spare_lanes = (map.padded_lanes - map.lanes) * map.padded_blocks;
  if (index < in_spare_lanes)
    return axis.store_scale(map.lanes + index / map.padded_blocks, index % map.padded_blocks, 0);
  index -= in_spare_lanes;
  axis.store_scale(index % map.lanes, map.blocks + index / map.lanes, 0);
}

// Zeroes the scales' padding, and turns the old amax into a magnitude that an integer maximum can raise.
__global__ void __launch_bounds__(kPrepareThreads) prepare(Problem problem) {
  await_earlier_kernels();
  if (problem.cancelled()) return;
  const int64_t index = int64_t{blockIdx.x} * kPrepareThreads + threadIdx.x;
  zero_padding(problem.by_rows, index);
  zero_padding(problem.by_cols, index);
  if (index == 0 && problem.amax != nullptr) {
    const float old = *problem.amax;
    const bool ignored = old < 0 || (magnitude_bits(old) > kInfBits && problem.scaler.skips_nan());
    const uint32_t magnitude = ignored ? 0 : magnitude_bits(old);
    // A call on another stream may have raised it since, which a plain store would undo.
    if (magnitude != bits_of(old))
      atomicCAS(reinterpret_cast<uint32_t*>(problem.amax), bits_of(old), magnitude);
  }
}

// The sums of a column's blocks are dealt to 32 accumulators in turn, which are then added in order.
constexpr int kAccumulators = 32;
constexpr int kSumThreads = 256;

// Accumulators that get nothing would add +0, so a short matrix has fewer, and more columns to a thread
// block.
constexpr int columns_to_a_block(int64_t blocks) {
  return kSumThreads / static_cast<int>(std::bit_ceil<uint64_t>(lesser<int64_t>(blocks, kAccumulators)));
}

__global__ void __launch_bounds__(kSumThreads)
    sum_columns(const float* block_sums, int64_t blocks, int64_t cols, int width, float* dbias) {
  await_earlier_kernels();
  __shared__ float dealt[kSumThreads];
  const int own = threadIdx.x / width;
  const int64_t col = int64_t{blockIdx.x} * width + threadIdx.x % width;
  float sum = 0;
#pragma unroll 8
  for (int64_t block = own; block < (col < cols ? blocks : 0); block += kAccumulators)
    sum += block_sums[block * cols + col];
  dealt[threadIdx.x] = sum;
  __syncthreads();
  if (own > 0 || col >= cols) return;
  for (int other = threadIdx.x + width; other < kSumThreads; other += width) sum += dealt[other];
  dbias[col] = sum;
}

Quantized check_axis(ArgumentCheck& check, const lb_mx_quantize_args& args, lb_axis axis) {
  if (args.axis != axis && args.axis != LB_AXIS_BOTH) return {};
  const bool rows = axis == LB_AXIS_ROWS;
  const ScaleMap map(args.rows, args.cols, axis, args.scale_layout);
  return {check.output(rows ? "q_rows" : "q_cols", rows ? args.q_rows : args.q_cols, args.rows, args.cols,
                       storage_bits(args.to)),
          check.output(rows ? "scales_rows" : "scales_cols", rows ? args.scales_rows : args.scales_cols,
                       map.shape().rows, map.shape().cols, 8),
          map};
}

void check_options(ArgumentCheck& check, const lb_mx_quantize_args& args) {
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  check.require(is_wide(args.dtype), "dtype", kWideNames);
  check.require(is_element(args.to), "to", kElementNames);
  check.option("axis", args.axis, LB_AXIS_BOTH);
  check.option("rule", args.rule, LB_RULE_EVEN);
  check.option("nonfinite", args.nonfinite, LB_NONFINITE_SKIP);
  check.option("zero_scale", args.zero_scale, LB_ZERO_SCALE_ONE);
  check.option("scale_layout", args.scale_layout, LB_SCALES_SWIZZLED);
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
      .by_rows = check_axis(check, *args, LB_AXIS_ROWS),
      .by_cols = check_axis(check, *args, LB_AXIS_COLS),
      .scaler = MxScaler(args->to, args->rule, args->nonfinite, args->zero_scale, args->amax_floor),
      .encoder = Encoder(args->to, true),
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

  if (args->axis == LB_AXIS_ROWS && !sums) {
    const auto quantizer = mx_quantizer(check, *args, LB_AXIS_ROWS);
    return quantizer ? launch_along_rows(problem, *quantizer, args->dtype, fusion, stream)
                     : LB_INVALID_ARGUMENT;
  }
  const int64_t to_prepare = greater<int64_t>(
      greater(problem.by_rows.map.padding(), problem.by_cols.map.padding()), args->amax != nullptr ? 1 : 0);
  const int64_t blocks = ceil_div(rows, kMxBlock);
  const int width = columns_to_a_block(blocks);
  const LaunchShape columns{sums ? ceil_div(cols, width) : 0, kSumThreads};
  if (!fits_a_grid(shape_of_tiles(problem)) || !fits_a_grid(columns)) return LB_INVALID_ARGUMENT;

  lb_status status =
      launch<prepare>({ceil_div(to_prepare, kPrepareThreads), kPrepareThreads}, stream, problem);
  if (status != LB_OK) return status;
  status = launch_tiles(problem, args->dtype, fusion, stream);
  if (status != LB_OK) return status;
  return launch<sum_columns>(columns, stream, problem.block_sums, blocks, cols, width, args->dbias);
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
