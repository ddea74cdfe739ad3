// docs/reference/ops/nvfp4_quantize.md. A block is a strip, so no thread needs another's maximum.
#include "kernels/common/formats.h"
#include "kernels/common/mx_scales.h"
#include "kernels/common/strip.h"
#include "lastbit/device/nvfp4.h"

namespace lb::ops::nvfp4_quantize {

// A thread takes the same block of a band of rows, which spreads the cost of finding it.
using Grid = ChunkGrid<1, kNvfp4Block>;

template <class Input>
constexpr int kBand = Input::kBits == 32 ? 2 : 4;

struct Problem {
  int64_t rows;
  int64_t cols;
  InputRows x;
  const float* tensor_scale;
  OutputRows q;
  OutputRows scales;
  ScaleMap map;
  lb_nvfp4_recipe recipe;
};

// The scales lie as those of an MX tensor with as many blocks to a row.
ScaleMap scale_map(int64_t rows, int64_t cols, lb_scale_layout layout) {
  return {rows, cols * (kMxBlock / kNvfp4Block), LB_AXIS_ROWS, layout};
}

// For whole blocks in aligned rows. Returns a bit for each row that it left undone.
template <class Input>
LB_DEVICE uint32_t quantize_band(const Problem& problem, const ChunkPlace& top, float tensor_scale) {
  constexpr int kBits = Input::kBits;
  const uint8_t* x = problem.x.at<kBits>(top.row, top.col);
  Strip<kBits> blocks[kBand<Input>];
#pragma unroll
  for (int i = 0; i < kBand<Input>; ++i) {
    const uint8_t* from = x + i * problem.x.pitch;
    blocks[i] = {
        {detail::load_vectors<kBits>(from), detail::load_vectors<kBits>(from + Packed<kBits>::kBytes)}};
  }
  const Nvfp4Quantizer quantizer(problem.recipe, tensor_scale);
  uint8_t* q = problem.q.at<4>(top.row, top.col);
  uint8_t* scale = problem.map.at(problem.scales, top.row, top.col >> 4);
  const int64_t scale_step = problem.map.swizzled() ? 16 : problem.scales.pitch;
  uint32_t undone = 0;
#pragma unroll
  for (int i = 0; i < kBand<Input>; ++i) {
    Nvfp4Codes codes;
    if (quantizer.try_quantize<Input>(blocks[i].chunk, codes)) {
      scale[i * scale_step] = static_cast<uint8_t>(codes.scale);
      detail::store_vectors<8>(q + i * problem.q.pitch,
                               {{codes.elements[0].word[0], codes.elements[1].word[0]}});
    } else {
      undone |= 1U << i;
    }
  }
  return undone;
}

// For any block, or a place that only has a byte of the scales' padding. Unless the rows of q are aligned,
// the whole warp must call it.
template <class Input>
LB_DEVICE void quantize_block(const Problem& problem, ChunkPlace place, const Nvfp4Quantizer& quantizer) {
  if (place.row >= problem.rows) place.count = 0;
  Nvfp4Codes codes{};
  if (place.count > 0)
    codes = quantizer.quantize<Input>(
        load_strip<Input::kBits>(problem.x, place, problem.rows, problem.cols).chunk);
  if (place.row < problem.map.padded_lanes)
    *problem.map.at(problem.scales, place.row, place.col >> 4) = static_cast<uint8_t>(codes.scale);
  store_strip<4>(problem.q, place, problem.cols, {{codes.elements[0], codes.elements[1]}});
}

// Four thread blocks are the most that fit without spilling registers on sm_90.
template <class Input>
__global__ void __launch_bounds__(Grid::kThreads, 4) quantize(Problem problem, Grid grid) {
  await_earlier_kernels();
  const float tensor_scale = *problem.tensor_scale;
  ChunkPlace top = grid.place(0);
  top.row *= kBand<Input>;
  const bool whole = top.count == kNvfp4Block && top.row + kBand<Input> <= problem.rows;
  const bool aligned = problem.x.start_on(16) && problem.q.start_on(8);
  const uint32_t undone = whole && aligned ? quantize_band<Input>(problem, top, tensor_scale) : ~0U;
  if (undone == 0) return;
  const Nvfp4Quantizer quantizer(problem.recipe, tensor_scale);
#pragma unroll 1
  for (int i = 0; i < kBand<Input>; ++i) {
    if ((undone >> i & 1) != 0) quantize_block<Input>(problem, {top.row + i, top.col, top.count}, quantizer);
  }
}

void check_options(ArgumentCheck& check, const lb_nvfp4_quantize_args& args) {
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  check.require(is_wide(args.dtype), "dtype", kWideNames);
  check.option("scale_layout", args.scale_layout, LB_SCALES_SWIZZLED);
  check.option("tensor_scale_is", args.recipe.tensor_scale_is, LB_TENSOR_SCALE_AMAX);
  check.option("scale_by", args.recipe.scale_by, LB_NVFP4_FOLDED);
  check.option("min_scale", args.recipe.min_scale, LB_MIN_SCALE_ZERO);
  check.option("apply", args.recipe.apply, LB_NVFP4_RECIPROCAL);
  check.option("nonfinite", args.recipe.nonfinite, LB_NONFINITE_SKIP);
}

lb_status run(const lb_nvfp4_quantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_nvfp4_quantize");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check_options(check, *args);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  const InputRows x = check.input("x", args->x, rows, cols, storage_bits(args->dtype));
  check.input("tensor_scale", {args->tensor_scale, 0}, 1, 1, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;  // From here on, products of extents cannot overflow.

  const ScaleMap map = scale_map(rows, cols, args->scale_layout);
  const Problem problem{
      .rows = rows,
      .cols = cols,
      .x = x,
      .tensor_scale = args->tensor_scale,
      .q = check.output("q", args->q, rows, cols, 4),
      .scales = check.output("scales", args->scales, map.shape().rows, map.shape().cols, 8),
      .map = map,
      .recipe = args->recipe,
  };
  if (check.failed()) return LB_INVALID_ARGUMENT;

  // The grid covers the scales' padding too.
  const int blocks_together = args->scale_layout == LB_SCALES_PLAIN ? 1 : kScaleTileBlocks;
  return with_wide_codec(args->dtype, [&]<class Input>(Input) {
    const Grid grid(ceil_div(map.padded_lanes, kBand<Input>), cols, blocks_together * kNvfp4Block);
    return launch<quantize<Input>>(grid.shape(), stream, problem, grid);
  });
}

}  // namespace lb::ops::nvfp4_quantize

lb_shape lb_nvfp4_scales_shape(int64_t rows, int64_t cols, lb_scale_layout layout) {
  return lb::ops::nvfp4_quantize::scale_map(rows, cols, layout).shape();
}

lb_status lb_nvfp4_quantize(const lb_nvfp4_quantize_args* args, lb_stream stream) {
  return lb::ops::nvfp4_quantize::run(args, stream);
}
