// docs/reference/ops/nvfp4_quantize.md. A piece holds one block or two, so no thread needs another's maximum.
#include "kernels/quantize/groups.h"
#include "lastbit/device/nvfp4.h"

namespace lb::ops::nvfp4_quantize {

struct Problem {
  OutputRows q;
  ByteScales scales;
  const float* tensor_scale;
  lb_nvfp4_recipe recipe;
  lb_ties ties;

  static int code_bits() { return 4; }
};

template <class G>
__global__ void __launch_bounds__(G::kThreads, Tuning::kResidentNvfp4Blocks)
    quantize(typename G::Plan plan, typename G::Source source, Problem problem) {
  using Input = typename G::Value;
  const G groups(source, plan);
  const Nvfp4Quantizer quantizer(problem.recipe, *problem.tensor_scale, problem.ties);
  const auto piece = groups.piece();
  Piece<4, G::kWidth> elements;
  uint32_t scales = 0;
#pragma unroll
  for (int block = 0; block < G::kWidth / kNvfp4Block; ++block) {
    const Nvfp4Codes codes = quantizer.quantize<Input>({piece.chunk[2 * block], piece.chunk[2 * block + 1]});
    elements.chunk[2 * block] = codes.elements[0];
    elements.chunk[2 * block + 1] = codes.elements[1];
    scales |= codes.scale << 8 * block;
  }

  // An even block's scale is followed by the next one's, in every layout.
  const ChunkPlace& place = groups.place();
  uint8_t* const own = problem.scales.at(place.row, place.col >> 4);
  if (place.count > kNvfp4Block && detail::misalignment(own, 2) == 0) {
    detail::write_unit<2>(own, scales);
  } else {
    if (place.count > 0) detail::write_unit<1>(own, scales);
    if (place.count > kNvfp4Block) detail::write_unit<1>(own + 1, scales >> 8);
  }
  store_piece<G::kWhole, G::kThreads>(problem.q, place, elements);
  problem.scales.zero_padding();
}

// The scales lie as those of an MX tensor with as many blocks to a row.
ScaleMap scale_map(int64_t rows, int64_t cols, lb_scale_layout layout) {
  return {rows, cols * (kMxBlock / kNvfp4Block), LB_AXIS_ROWS, layout};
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
  check.option("ties", args.ties, LB_TIES_AWAY);
}

lb_status run(const lb_nvfp4_quantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_nvfp4_quantize");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check_options(check, *args);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  const InputTensor x = check.input("x", args->x, rows, cols, storage_bits(args->dtype));
  check.input("tensor_scale", {args->tensor_scale, 0}, 1, 1, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;  // From here on, products of extents cannot overflow.

  const ScaleMap map = scale_map(rows, cols, args->scale_layout);
  const Problem problem{
      .q = check.output("q", args->q, rows, cols, 4),
      .scales = {check.output("scales", args->scales, map.shape().rows, map.shape().cols, 8), map},
      .tensor_scale = args->tensor_scale,
      .recipe = args->recipe,
      .ties = args->ties,
  };
  if (check.failed()) return LB_INVALID_ARGUMENT;
  return with_wide_codec(args->dtype, [&]<class Input>(Input) {
    const Plain<Input> source{x};
    return with_groups<kNvfp4Block>(source, problem, rows, cols, kNvfp4Block, [&]<class G>(G::Plan plan) {
      plan.lookahead = {};  // On an H200 it gains a point at most, and loses 6 with swizzled scales.
      return launch<quantize<G>>(plan.shape, stream, plan, source, problem);
    });
  });
}

}  // namespace lb::ops::nvfp4_quantize

lb_shape lb_nvfp4_scales_shape(int64_t rows, int64_t cols, lb_scale_layout layout) {
  return lb::ops::nvfp4_quantize::scale_map(rows, cols, layout).shape();
}

lb_status lb_nvfp4_quantize(const lb_nvfp4_quantize_args* args, lb_stream stream) {
  return lb::ops::nvfp4_quantize::run(args, stream);
}
