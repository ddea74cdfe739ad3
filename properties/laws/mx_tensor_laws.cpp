// What must hold of mx_quantize and mx_dequantize on whole tensors.
#include "harness/judge/check.h"
#include "properties/laws/exact.h"
#include "properties/laws/generators.h"
#include "properties/mx_values.h"

namespace lastbit::laws {
namespace {

Case mx_case(std::vector<std::string> settings, Values values = Values::any) {
  settings.insert(settings.end(), {"rows=1..70", "cols=1..70", "noop=0"});
  return any_case("mx_quantize", settings, values);
}

Case with(Case test, const std::string& name, const std::string& value) {
  test.params.set(name, test.op().param(name).parse(value));
  return test;
}

Tensor with_axes_swapped(const Tensor& tensor) {
  Tensor result(tensor.format(), Shape::of(tensor.shape().cols, tensor.shape().rows));
  result.generate([&](int64_t row, int64_t col) { return tensor.at(col, row); });
  return result;
}

RC_GTEST_PROP(MxTensorLaws, ColumnsAreTheRowsOfTheTranspose, ()) {
  const Case test = mx_case({"axis=both", "dbias=0", "amax=0"});
  Case flipped = test;
  flipped.params.set("rows", test.params["cols"]);
  flipped.params.set("cols", test.params["rows"]);
  for (auto& [name, input] : flipped.inputs) input = with_axes_swapped(input);
  const Tensors ours = reference_outputs(test);
  const Tensors theirs = reference_outputs(with(flipped, "axis", "rows"));
  RC_ASSERT(ours.at("q_cols") == with_axes_swapped(theirs.at("q_rows")));
  const Tensor& scales = theirs.at("scales_rows");
  RC_ASSERT(ours.at("scales_cols") ==
            (test.params.is("scale_layout", "swizzled") ? scales : with_axes_swapped(scales)));
}

RC_GTEST_PROP(MxTensorLaws, AFloorActsAsOneMoreElementOfEachBlock, ()) {
  Case test = any_case("mx_quantize", {"rows=1", "cols=1..31", "dtype=f32", "axis=rows", "act=none",
                                       "backward=0", "noop=0", "amax_floor=1e-40,1e-4,1.5,448"});
  const Code scale = reference_outputs(test).at("scales_rows").at(0, 0);
  std::vector<double> block(test.params["cols"]);
  test.inputs.at("x").get_values({0, 0}, block);
  block.push_back(test.params.real("amax_floor"));
  test.params.set("amax_floor", 0);
  RC_ASSERT(ref::mx_quantize(block, mx_recipe(test.params)).scale == scale);
}

RC_GTEST_PROP(MxTensorLaws, EachScaleHasOnePlaceAndTheRestIsPadding, ()) {
  const ref::MxBlocks blocks(any_between(1, 300), any_between(1, 300), any_between(0, 1) == 1,
                             static_cast<ref::ScaleLayout>(any_between(0, 2)));
  int64_t scales = 0;
  for (int64_t row = 0; row < blocks.scales_shape().row; ++row) {
    for (int64_t col = 0; col < blocks.scales_shape().col; ++col) {
      const auto id = blocks.block_under({row, col});
      if (id && blocks.scale_of(*id).row == row && blocks.scale_of(*id).col == col) ++scales;
    }
  }
  RC_ASSERT(scales == blocks.lanes() * blocks.blocks_in_lane());
}

RC_GTEST_PROP(MxTensorLaws, DequantizingGivesBackEachValueToHalfAStepOfItsBlock, ()) {
  const Case test = mx_case({"axis=rows,cols", "rule=rceil,ceil", "amax_floor=0", "act=none", "backward=0"},
                            Values::moderate);
  const Tensors quantized = reference_outputs(with(test, "zero_scale", "exact"));
  const std::string axis = test.params.spell("axis");
  Case back{Params(find_op(all_ops(), "mx_dequantize")),
            {{"q", quantized.at("q_" + axis)}, {"scales", quantized.at("scales_" + axis)}}};
  for (const char* name : {"rows", "cols", "axis", "scale_layout"})
    back = with(back, name, test.params.spell(name));
  const Tensor y = reference_outputs(with(back, "format", test.params.spell("to"))).at("y");

  const MxValues values(test.call());
  const ref::MxBlocks blocks = mx_blocks(test.params, axis == "rows");
  double worst = 0;
  y.for_each([&](int64_t row, int64_t col) {
    std::array<double, ref::kMxBlockLength> room{};
    const double amax =
        ref::max_magnitude(values.block(blocks, blocks.block_of({row, col}), room), ref::Nonfinite::poison);
    worst = std::max(worst, std::fabs(y.value(row, col) - values.w({row, col})) / (amax + 1e-300));
  });
  RC_ASSERT(worst <= pow2(-test.params.format("to").fraction_bits - 1));
}

RC_GTEST_PROP(MxTensorLaws, DequantizingRoundsTheExactProductOnce, ()) {
  const Format& element = any_format(kElementFormats);
  const Format& to = any_format(kWideFormats);
  const auto code = static_cast<Code>(any_between(0, static_cast<int>(element.max_code())));
  const int scale = any_between(0, 254);
  const ExactFormat exact(to.name);
  const Exact rounded = exact.value(exact.nearest(ldexp(ExactFormat(element.name).value(code), scale - 127)));
  const double result = decode(to, ref::mx_dequantize(element, code, scale, to));
  RC_ASSERT(result == (rounded > exact.largest() ? INFINITY : static_cast<double>(rounded)));
}

RC_GTEST_PROP(MxTensorLaws, AColumnSumIsWithinItsBoundOfTheExactSum, ()) {
  Rng rng = any_rng();
  std::vector<float> column(rng.one_in(8) ? rng.below(5000) : rng.below(200));
  Exact sum = 0;
  double magnitudes = 0;
  const double bias = rng.pick({0.0, 10.0});
  for (float& term : column) {
    term = static_cast<float>((rng.normal() + bias) * pow2(rng.between(-4, 4)));
    sum += term;
    magnitudes += std::fabs(term);
  }
  const double roundings = 42 + std::ceil(static_cast<double>(column.size()) / 1024);
  RC_ASSERT(static_cast<double>(abs(sum - ref::column_sum(column))) <= roundings * pow2(-24) * magnitudes);
}

// A loose range would pass every test of a correct kernel, so its tightness is a law of its own.
TEST(MxTensorLaws, FastRangesAllowAtMostOneOtherCodeForMostOfNormalData) {
  const Space space(find_op(all_ops(), "mx_quantize"),
                    {"rows=64", "cols=256", "dtype=bf16", "act=gelu,qgelu,silu", "math=fast"});
  for (const Params& params : space.combinations()) {
    Case test{params, {{"x", Tensor(formats::bf16, Shape::of(64, 256))}}};
    Rng rng(1);
    fill_normal(test.inputs.at("x"), rng);
    const Expectations want = expectations(test.call());
    int64_t tight = 0;
    test.inputs.at("x").for_each([&](int64_t row, int64_t col) {
      int accepted = 0;
      for (Code code = 0; code < 256; ++code) accepted += want["q_rows"].accepts(row, col, code) ? 1 : 0;
      tight += accepted <= 2 ? 1 : 0;
    });
    EXPECT_GE(tight * 100, 99 * test.shape().elements()) << params.describe();
  }
}

}  // namespace
}  // namespace lastbit::laws
