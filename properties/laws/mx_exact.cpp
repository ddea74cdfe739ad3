// The MX reference against exact arithmetic, with each rule as docs/reference/ops/mx.md words it.
#include "properties/laws/exact.h"
#include "properties/laws/mx_blocks.h"

namespace lastbit::laws {
namespace {

using ref::ScaleRule;

Code expected_scale(float amax, const ref::MxRecipe& recipe) {
  const ExactFormat element(recipe.element->name);
  if (recipe.rule == ScaleRule::rceil) {
    const ExactFormat f32("f32");
    const Exact ratio = f32.saturated(Exact(amax) * f32.saturated(1 / element.largest()));
    int scale = 0;
    while (scale < 254 && ldexp(Exact(1), scale - 127) < ratio) ++scale;
    return scale;
  }
  int emax = 0;
  while (ldexp(Exact(2), emax) <= element.largest()) ++emax;
  const std::uint32_t added = recipe.rule == ScaleRule::ceil   ? 0x7FFFFF
                              : recipe.rule == ScaleRule::even ? 1U << (22 - element.fraction_bits())
                                                               : 0;
  return std::clamp(static_cast<int>((std::bit_cast<std::uint32_t>(amax) + added) >> 23) - emax, 0, 254);
}

TEST(MxExact, EveryRuleAtEveryBoundary) {
  for (const std::string& name : kElementFormats) {
    const Format& element = *find_format(name);
    for (int exponent = -149; exponent <= 127; ++exponent) {
      for (const double significand :
           {1.0, max_finite(element) / pow2(element.emax()), 2 - pow2(-element.fraction_bits - 1)}) {
        const Code boundary = encode(formats::f32, significand * pow2(exponent), Overflow::saturate);
        for (const int beside : {-1, 0, 1, 2}) {
          const auto amax = std::bit_cast<float>(nudge(formats::f32, boundary, beside));
          for (const ScaleRule rule :
               {ScaleRule::rceil, ScaleRule::floor, ScaleRule::ceil, ScaleRule::even}) {
            ASSERT_EQ(ref::mx_scale(amax, {&element, rule}), expected_scale(amax, {&element, rule}))
                << name << " rule " << static_cast<int>(rule) << " amax " << amax;
          }
        }
      }
    }
  }
}

RC_GTEST_PROP(MxExact, AnyFiniteBlock, ()) {
  const ref::MxRecipe recipe = any_recipe();
  const std::vector<double> values = any_block(*recipe.element);
  const ref::MxBlock block = ref::mx_quantize(values, recipe);
  const double amax = std::fabs(std::ranges::max(values, {}, [](double value) { return std::fabs(value); }));
  RC_ASSERT(block.scale == expected_scale(static_cast<float>(amax), recipe));

  const ExactFormat element(recipe.element->name);
  const int shift =
      block.scale == 0 && recipe.zero_scale == ref::ZeroScale::one ? 0 : 127 - static_cast<int>(block.scale);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double result = decode(*recipe.element, block.codes[i]);
    RC_ASSERT(std::fabs(result) ==
              static_cast<double>(element.saturated(ldexp(Exact(std::fabs(values[i])), shift))));
    RC_ASSERT(std::signbit(result) ==
              (std::signbit(values[i]) && (result != 0 || recipe.element->has_minus_zero())));
  }
}

}  // namespace
}  // namespace lastbit::laws
