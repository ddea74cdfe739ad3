// What must hold of any correct MX quantizer.
#include "properties/laws/mx_blocks.h"

namespace lastbit::laws {
namespace {

using ref::MxBlock;
using ref::MxRecipe;

RC_GTEST_PROP(MxLaws, APowerOfTwoFactorMovesOnlyTheScale, ()) {
  const MxRecipe recipe = any_recipe();
  const std::vector<double> values = any_block(*recipe.element);
  const int shift = any_between(-20, 20);
  std::vector<double> moved;
  for (const double value : values) {
    moved.push_back(std::ldexp(value, shift));
    RC_PRE(round_to(formats::f32, moved.back()) == moved.back());
  }
  const MxBlock before = ref::mx_quantize(values, recipe);
  const MxBlock after = ref::mx_quantize(moved, recipe);
  // Scale 0 is a clamp, and beside it rceil's product is an f32 subnormal, which rounds more coarsely.
  RC_PRE(before.scale > 1 && after.scale > 1);
  RC_ASSERT(static_cast<int>(after.scale) == static_cast<int>(before.scale) + shift);
  RC_ASSERT(after.codes == before.codes);
}

RC_GTEST_PROP(MxLaws, NegatingTheInputNegatesTheElements, ()) {
  const MxRecipe recipe = any_recipe();
  std::vector<double> values = any_block(*recipe.element);
  const MxBlock before = ref::mx_quantize(values, recipe);
  for (double& value : values) value = -value;
  const MxBlock after = ref::mx_quantize(values, recipe);
  RC_ASSERT(after.scale == before.scale);
  for (std::size_t i = 0; i < values.size(); ++i) {
    RC_ASSERT(decode(*recipe.element, after.codes[i]) == -decode(*recipe.element, before.codes[i]));
  }
}

RC_GTEST_PROP(MxLaws, TheScaleIsMonotonicInTheMaximum, ()) {
  const MxRecipe recipe = any_recipe();
  const double a = ref::max_magnitude(any_block(*recipe.element), recipe.nonfinite);
  const double b = *rc::gen::arbitrary<bool>()
                       ? std::nextafter(static_cast<float>(a), 0.0F)
                       : ref::max_magnitude(any_block(*recipe.element), recipe.nonfinite);
  RC_ASSERT(ref::mx_scale(std::min(a, b), recipe) <= ref::mx_scale(std::max(a, b), recipe));
}

RC_GTEST_PROP(MxLaws, TheErrorIsWithinHalfAStepAndOnlyFloorClipsFurther, ()) {
  MxRecipe recipe = any_recipe();
  recipe.zero_scale = ref::ZeroScale::exact;
  const Format& element = *recipe.element;
  const std::vector<double> values = any_block(element);
  const MxBlock block = ref::mx_quantize(values, recipe);
  // e4m3 gives its top code to NaN, so `even` can round a maximum to a value that it lacks.
  const bool may_clip = recipe.rule == ref::ScaleRule::floor ||
                        (recipe.rule == ref::ScaleRule::even && element == formats::e4m3);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double scaled = values[i] / decode(formats::e8m0, block.scale);
    const double wanted = may_clip ? std::clamp(scaled, -max_finite(element), max_finite(element)) : scaled;
    const double half_step = pow2(std::max(floor_log2(scaled), element.emin()) - element.fraction_bits - 1);
    RC_ASSERT(std::fabs(scaled) < pow2(element.emax() + 1));
    RC_ASSERT(std::fabs(decode(element, block.codes[i]) - wanted) <= half_step);
  }
}

RC_GTEST_PROP(MxLaws, QuantizingTheDequantizedBlockLosesNothingMore, ()) {
  MxRecipe recipe = any_recipe();
  recipe.zero_scale = ref::ZeroScale::exact;
  const auto round_trip = [&](std::vector<double> values) {
    const MxBlock block = ref::mx_quantize(values, recipe);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = decode(*recipe.element, block.codes[i]) * decode(formats::e8m0, block.scale);
      RC_PRE(round_to(formats::f32, values[i]) == values[i]);
    }
    return values;
  };
  const std::vector<double> once = round_trip(any_block(*recipe.element));
  RC_ASSERT(round_trip(once) == once);
}

RC_GTEST_PROP(MxLaws, ANanPoisonsItsBlockOrIsSkipped, ()) {
  const MxRecipe recipe = any_recipe();
  const Format& element = *recipe.element;
  std::vector<double> values = any_block(element);
  const auto at = static_cast<std::size_t>(any_between(0, static_cast<int>(values.size()) - 1));
  values[at] = 0;
  MxBlock wanted = ref::mx_quantize(values, recipe);
  wanted.codes[at] = encode(element, std::nan(""), Overflow::saturate);
  if (recipe.nonfinite == ref::Nonfinite::poison) {
    wanted.scale = 255;
    wanted.codes.fill(element.has_nan() ? element.nan_code() : 0);
  }
  values[at] = std::nan("");
  const MxBlock block = ref::mx_quantize(values, recipe);
  RC_ASSERT(block.scale == wanted.scale);
  RC_ASSERT(block.codes == wanted.codes);
}

TEST(MxLaws, AnInfinityPoisonsItsBlockOrGetsTheLargestScale) {
  const std::vector<double> values{-std::numeric_limits<double>::infinity(), 0x1p127, 1};
  EXPECT_EQ(ref::mx_quantize(values, {}).scale, 255);
  const MxBlock skipped = ref::mx_quantize(values, {.nonfinite = ref::Nonfinite::skip});
  EXPECT_EQ(skipped.scale, 254);
  EXPECT_EQ(decode(formats::e4m3, skipped.codes[0]), -448);
  EXPECT_EQ(decode(formats::e4m3, skipped.codes[1]), 1);
  EXPECT_EQ(decode(formats::e4m3, skipped.codes[2]), 0);
}

}  // namespace
}  // namespace lastbit::laws
