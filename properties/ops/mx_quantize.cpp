#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "properties/batched.h"
#include "properties/dims.h"
#include "properties/fills.h"
#include "properties/mx_values.h"

namespace lastbit {
namespace {

constexpr int64_t kBlock = ref::kMxBlockLength;

// 1 mostly, since only that cancels a call, and otherwise its neighbours.
void fill_flag(Tensor& tensor, Rng& rng) {
  tensor.set(0, 0, rng.pick<Code>({0x3F800000, 0x3F800000, 0x3F800001, 0x3F7FFFFF, 0xBF800000}));
}

void fill_ones(Tensor& tensor, Rng& /*rng*/) {
  tensor.generate([&](int64_t, int64_t) { return encode(tensor.format(), 1, Overflow::saturate); });
}

void add_axis(const Params& params, bool along_rows, TensorSpecs& specs) {
  const std::string axis = along_rows ? "rows" : "cols";
  TensorSpec q{"q_" + axis, Role::output, &params.format("to"), specs.front().shape};
  TensorSpec scales{"scales_" + axis, Role::output, &formats::e8m0, mx_scales_shape(params, along_rows)};
  scales.is_scale = true;
  q.dims = kMatrix;
  scales.dims = mx_scales_dims(params, along_rows);
  q.block = along_rows ? Shape::of(1, kBlock) : Shape::of(kBlock, 1);
  if (params.is("scale_layout", "swizzled")) scales.block = Shape::of(1, 512);  // A tile of 128x4.
  const ref::MxBlocks blocks = mx_blocks(params, along_rows);
  q.in_short_block = [=](int64_t row, int64_t col) { return blocks.is_short(blocks.block_of({row, col})); };
  scales.in_short_block = [=](int64_t row, int64_t col) {
    const std::optional<ref::BlockId> id = blocks.block_under({row, col});
    return id && blocks.is_short(*id);
  };
  specs.insert(specs.end(), {q, scales});
}

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["rows"], params["cols"]);
  const Format& dtype = params.format("dtype");
  std::vector<Fill> edges;
  if (!params.is("axis", "cols")) edges.push_back(scale_edges(params.format("to"), 1, kBlock));
  if (!params.is("axis", "rows")) edges.push_back(scale_edges(params.format("to"), kBlock, 1));

  TensorSpecs specs{along(kMatrix, {"x", Role::input, &dtype, shape, edges})};
  if (ref::uses_sigmoid(params.as<ref::Activation>("act"))) specs[0].fills = {fill_activation_range};
  edges.emplace_back(fill_ones);
  if (params.on("backward")) specs.push_back(along(kMatrix, {"grad", Role::input, &dtype, shape, edges}));
  if (params.on("noop")) specs.push_back({"noop", Role::input, &formats::f32, Shape::of(1), {fill_flag}});
  if (!params.is("axis", "cols")) add_axis(params, true, specs);
  if (!params.is("axis", "rows")) add_axis(params, false, specs);
  if (params.on("dbias"))
    specs.push_back(along({"cols"}, {"dbias", Role::output, &formats::f32, Shape::of(shape.cols)}));
  if (params.on("amax")) specs.push_back({"amax", Role::in_out, &formats::f32, Shape::of(1)});
  return specs;
}

std::string describe_span(int64_t first, int64_t last) {
  return first == last ? text("{}", first) : text("{}..{}", first, last);
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  if (element.tensor == "dbias")
    return {{"input", text("the {} of column {}", counted(call.params["rows"], "row"), element.col)}};
  if (element.tensor == "amax")
    return {{"input", "before the call, " + describe_element(call.inputs, element)}};
  const std::optional<MxSite> block = mx_site_of(call, element);
  if (!block) return {{"input", "none: this byte is padding. If the caller zeroes it, say padding=any"}};

  const Format& dtype = call["x"].format();
  const auto as_input = [&](double value) {
    return describe_code(dtype, encode(dtype, value, Overflow::special));
  };
  const auto [row, col] = block->decisive;
  std::string input = describe_element(call.inputs, {"x", row, col});
  if (call.params.on("backward")) input += ", " + describe_element(call.inputs, {"grad", row, col});
  if (call.params.on("backward") || !call.params.is("act", "none")) input += ", giving " + as_input(block->w);
  std::vector<Fact> facts{
      {"input", input},
      {"block", text("x[{}, {}], amax {}, scale {}", describe_span(block->first.row, block->last.row),
                     describe_span(block->first.col, block->last.col), as_input(block->amax),
                     describe_code(formats::e8m0, block->scale))}};
  if (element.tensor.starts_with("q") && block->scale != ref::kPoisonedScale) {
    facts.push_back(
        {"scaled", describe_value(block->w * ref::mx_multiplier(block->scale, mx_recipe(call.params)))});
  }
  return facts;
}

// Zeros add nothing to dbias, and 32 blocks of them leave each later block in its accumulator.
Axes axes(const Params& params) {
  Axes cuts = mx_axes(params);
  for (Axis& axis : cuts) {
    if (axis.extent == "rows" && params.on("dbias")) axis.step = 32 * kBlock;
  }
  return cuts;
}

}  // namespace

Op mx_quantize_op() {
  Op op{
      .name = "mx_quantize",
      .help = "Quantizes blocks of 32 elements, each under one power-of-two scale.",
      .params =
          {
              extent("rows", {2, 32, 32, 128}, "rows of x"),
              extent("cols", {8, 32, 32, 128, 256}, "columns of x"),
              choice("dtype", kWideFormats, "the format of x"),
              choice("to", kElementFormats, "the format of the elements"),
              choice("axis", {"rows", "cols", "both"},
                     "the way that blocks run; cols gives q_cols and scales_cols"),
              choice("rule", {"rceil", "floor", "ceil", "even"},
                     "how a block's largest magnitude sets its scale"),
              real("amax_floor", {0, 0, 0, 0, 1e-4F, 1e-10F, 1.5F, 448, 1e-40F}, 0, ref::kLargestF32,
                   "the least amax")
                  .added(),
              ties_param(),
              choice("nonfinite", {"poison", "skip"}, "whether a NaN or Inf makes its whole block NaN"),
              choice("zero_scale", {"exact", "one"}, "the multiplier under scale byte 0: 2^127, or 1"),
              choice("scale_layout", {"plain", "padded", "swizzled"},
                     "padded to 128 by 4, and then in cuBLAS's tiles"),
              choice("padding", {"zero", "any"}, "whether the kernel must zero the scales' padding"),
              choice("act", {"none", "gelu", "qgelu", "silu", "relu", "srelu"}, "applied to x first"),
              on_off("backward", "quantize grad * act'(x), with the input grad"),
              on_off("dbias", "also give the column sums"),
              on_off("amax", "also raise amax to the largest magnitude"),
              on_off("noop", "take the input noop, which cancels a plain call if it is 1"),
              choice("math", {"exact", "fast"},
                     "one set of bits, or a range; fast for other people's kernels")
                  .for_user_kernels("fast"),
          },
      .presets = mx_quantize_presets(),
      .conventions = {{"to", kFp8Formats},
                      {"rule"},
                      {"amax_floor", kUsualFloors},
                      {"ties"},
                      {"nonfinite"},
                      {"zero_scale"},
                      {"padding", {}, "any"},
                      {"math", {}, "fast"}},
      .tensors = tensors,
      .axes = axes,
      .expect = expect_mx_quantize,
      .explain = explain,
  };
  return with_batches(std::move(op), {"noop"});
}

}  // namespace lastbit
