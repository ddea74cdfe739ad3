#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "properties/batched.h"
#include "properties/deviations.h"
#include "properties/dims.h"
#include "properties/fills.h"
#include "properties/nvfp4_call.h"
#include "properties/nvfp4_fills.h"

namespace lastbit {
namespace {

constexpr int64_t kBlock = ref::kNvfp4BlockLength;

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["rows"], params["cols"]);
  const ref::Nvfp4Recipe recipe = nvfp4_recipe(params);
  const ref::MxBlocks layout = nvfp4_layout(params);

  TensorSpec x{"x", Role::input, &params.format("dtype"), shape};
  x.fills = {nvfp4_block_edges(recipe, params.is("math", "fast") ? ref::kNvfp4FastError : 0)};

  TensorSpec q{"q", Role::output, &formats::e2m1, shape};
  q.block = Shape::of(1, kBlock);
  q.in_short_block = [=](int64_t, int64_t col) { return col / kBlock == shape.cols / kBlock; };
  TensorSpec scales{"scales", Role::output, &formats::e4m3, nvfp4_scales_shape(params)};
  scales.is_scale = true;
  if (params.is("scale_layout", "swizzled")) scales.block = Shape::of(1, 512);
  scales.in_short_block = [=](int64_t row, int64_t col) {
    const std::optional<ref::BlockId> id = layout.block_under({row, col});
    return id && layout.is_short(*id);
  };
  if (params.is("scale_layout", "plain")) scales.dims = {"rows", ""};
  return {along(kMatrix, x), nvfp4_tensor_scale_input(params), along(kMatrix, q), scales};
}

// What the reference makes of one block.
struct Scaling {
  ref::TensorScale tensor;
  double amax;
  Code scale;
  double multiplier;  // NaN for a poisoned block.
};

Scaling scaling_of(const Call& call, const Nvfp4Block& block) {
  const ref::Nvfp4Recipe recipe = nvfp4_recipe(call.params);
  const ref::TensorScale tensor = ref::nvfp4_tensor_scale(call["tensor_scale"].value(0, 0), recipe);
  const double amax = ref::max_magnitude(block.values(), recipe.nonfinite);
  const Code scale = ref::nvfp4_scale(amax, tensor, recipe);
  return {tensor, amax, scale,
          is_nan(formats::e4m3, scale) ? NAN : ref::nvfp4_multiplier(scale, tensor, recipe)};
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  const std::optional<Nvfp4Block> block = nvfp4_block_of(call, element);
  if (!block) return {{"input", "none: this byte is padding. If the caller zeroes it, say padding=any"}};
  const auto [tensor, amax, scale, multiplier] = scaling_of(call, *block);
  const auto decides_scale = [amax = amax](double value) {
    return std::isnan(amax) ? std::isnan(value) : std::fabs(value) == amax;
  };
  const std::span<const double> values = block->values();
  const int64_t at = element.tensor == "q"
                         ? element.col - block->first
                         : (std::ranges::find_if(values, decides_scale) - values.begin()) % block->length;
  std::vector<Fact> facts{{"input", describe_element(call.inputs, {"x", block->row, block->first + at})},
                          {"tensor", text("{}, so it decodes by {} and encodes by {}",
                                          describe_element(call.inputs, {"tensor_scale", 0, 0}),
                                          describe_value(tensor.decode), describe_value(tensor.encode))},
                          {"block", text("x[{}, {}..{}], amax {}, scale {}", block->row, block->first,
                                         block->first + block->length - 1, describe_value(amax),
                                         describe_code(formats::e4m3, scale))}};
  if (element.tensor != "q" || std::isnan(multiplier)) return facts;
  facts.push_back({"scaled", text("times {} is {}", describe_value(multiplier),
                                  describe_value(ref::nvfp4_scaled(values[at], multiplier)))});
  if (call.params.is("math", "fast") && call.outputs != nullptr && call.outputs->contains("scales")) {
    const auto [row, col] = nvfp4_layout(call.params).scale_of({block->row, block->first / kBlock});
    facts.push_back({"returned", describe_element(*call.outputs, {"scales", row, col})});
  }
  return facts;
}

// torchao's own arithmetic, in which nothing is guarded.
struct Unguarded {
  Code scale;
  double multiplier;
};

Deviation of_torchao(std::string words, bool (*applies)(double given, const Nvfp4Block&, const Unguarded&)) {
  return deviation(std::move(words), [applies](const Call& call, const Element& element,
                                               const WrongCode& got) {
    const std::optional<Nvfp4Block> block = nvfp4_block_of(call, element);
    if (!block) return false;
    const auto fl = [](double value) { return round_to(formats::f32, value); };
    const double given = call["tensor_scale"].value(0, 0);
    const double amax = ref::max_magnitude(block->values(), ref::Nonfinite::poison);
    const Code scale =
        encode(formats::e4m3, std::max(fl(fl(amax / 6) / given), pow2(-6)), Overflow::saturate);
    const Unguarded theirs{scale, fl(fl(1 / given) / decode(formats::e4m3, scale))};
    if (!applies(given, *block, theirs)) return false;
    if (element.tensor == "scales") return got.is(scale);
    const double scaled = ref::nvfp4_scaled(block->values()[element.col - block->first], theirs.multiplier);
    return std::isnan(scaled) || got.is_rounded(scaled, Overflow::saturate);
  });
}

std::vector<Preset> presets() {
  const Deviation unpoisoned = of_torchao(
      "torchao gives scale 448 to a block that holds an Inf, and arbitrary codes under a NaN scale",
      [](double, const Nvfp4Block& block, const Unguarded&) { return block.has_nonfinite(); });
  const Deviation overflow =
      of_torchao("torchao lets its multiplier overflow under a tensor scale of about 2^-122 or less",
                 [](double given, const Nvfp4Block&, const Unguarded& theirs) {
                   return given > 0 && std::isinf(theirs.multiplier);
                 });
  const Deviation bad_scale = of_torchao(
      "torchao uses any tensor scale as it is, so a tensor of zeros gets NaN scales",
      [](double given, const Nvfp4Block&, const Unguarded&) { return ref::is_bad_tensor_scale(given); });
  return {
      {"torchao",
       {"tensor_scale_is=decode", "scale_by=divide", "min_scale=normal", "apply=ratio", "ties=even",
        "nonfinite=poison", "scale_layout=plain"},
       "torchao's nvfp4_quantize, on the CPU. Run against 0.18.0 and commit 36027d82d.",
       {bad_scale, unpoisoned, overflow}},
      {"te",
       {"tensor_scale_is=encode", "scale_by=folded", "min_scale=zero", "apply=reciprocal", "ties=even",
        "nonfinite=skip", "scale_layout=padded", "padding=any"},
       "NVIDIA TransformerEngine 2.14 and later; before that, scale_by=multiply. Read from its source, not "
       "run."},
  };
}

}  // namespace

Op nvfp4_quantize_op() {
  Op op{
      .name = "nvfp4_quantize",
      .help = "Quantizes blocks of 16 elements to FP4, each under an E4M3 scale and all under one f32 scale.",
      .params =
          {
              extent("rows", {2, 32, 128}, "rows of x"),
              extent("cols", {8, 16, 16, 64, 512}, "columns of x"),
              choice("dtype", kWideFormats, "the format of x"),
              tensor_scale_is_param(),
              choice("scale_by", {"divide", "multiply", "folded"},
                     "a block's scale s is a / 6 / d, a / 6 * e, or a * (e * (1 / 6))"),
              choice("min_scale", {"normal", "subnormal", "zero"}, "the least s: 2^-6, 2^-9 or 0"),
              choice("apply", {"ratio", "reciprocal"}, "x is multiplied by e / s, or by 1 / (s * d)"),
              ties_param(),
              choice("nonfinite", {"poison", "skip"}, "whether a NaN or Inf makes its block's scale NaN"),
              bad_scale_param(),
              choice("scale_layout", {"plain", "padded", "swizzled"},
                     "padded to 128 by 4, and then in cuBLAS's tiles"),
              choice("padding", {"zero", "any"}, "whether the kernel must zero the scales' padding"),
              choice("math", {"exact", "fast"},
                     "one right answer, or the range that approximate division allows")
                  .for_user_kernels("fast"),
          },
      .presets = presets(),
      .conventions = {{"tensor_scale_is"},
                      {"scale_by"},
                      {"min_scale"},
                      {"apply"},
                      {"ties"},
                      {"nonfinite"},
                      {"bad_scale", {}, "any"},
                      {"padding", {}, "any"},
                      {"math", {}, "fast"}},
      .tensors = tensors,
      .axes = nvfp4_axes,
      .expect = expect_nvfp4_quantize,
      .explain = explain,
  };
  return with_batches(std::move(op), {"tensor_scale"});
}

}  // namespace lastbit
