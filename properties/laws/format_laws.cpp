// What must hold of any correct rounding.
#include "properties/laws/generators.h"
#include "reference/cast.h"

namespace lastbit::laws {
namespace {

double saturated(const Format& format, double value) {
  return decode(format, encode(format, value, Overflow::saturate));
}

RC_GTEST_PROP(FormatLaws, RoundingIsMonotonic, ()) {
  const Format& format = any_format(floating_formats());
  const double a = any_finite_near(format);
  const double b =
      *rc::gen::arbitrary<bool>() ? any_finite_near(format) : std::nextafter(static_cast<float>(a), 0.0F);
  RC_ASSERT(saturated(format, std::min(a, b)) <= saturated(format, std::max(a, b)));
}

RC_GTEST_PROP(FormatLaws, RoundingIsSignSymmetric, ()) {
  const Format& format = any_format(floating_formats());
  const double value = any_finite_near(format);
  RC_ASSERT(saturated(format, -value) == -saturated(format, value));
  if (format.has_minus_zero()) RC_ASSERT(std::signbit(saturated(format, value)) == std::signbit(value));
}

RC_GTEST_PROP(FormatLaws, TheErrorIsWithinHalfAStep, ()) {
  const Format& format = any_format(floating_formats());
  const double value = std::clamp(any_finite_near(format), -max_finite(format), max_finite(format));
  const int exponent = std::max(value == 0 ? format.emin() : std::ilogb(value), format.emin());
  RC_ASSERT(std::fabs(saturated(format, value) - value) <= std::ldexp(0.5, exponent - format.fraction_bits));
}

RC_GTEST_PROP(FormatLaws, E8m0BracketsItsInput, ()) {
  const double value = std::clamp(std::fabs(any_finite_near(formats::e8m0)), 0x1p-127, 0x1p127);
  const auto rounded = [&](Round round) {
    return decode(formats::e8m0, encode_e8m0(value, round, Overflow::saturate));
  };
  RC_ASSERT(rounded(Round::down) <= value && value < 2 * rounded(Round::down));
  RC_ASSERT(rounded(Round::up) >= value && value > rounded(Round::up) / 2);
  RC_ASSERT(rounded(Round::nearest) == rounded(Round::up) || rounded(Round::nearest) == rounded(Round::down));
}

TEST(FormatLaws, EveryCodeSurvivesARoundTripThroughF32) {
  for (const Format* format : all_formats()) {
    if (format->storage_bits > 16) continue;
    for (Code code = 0; code <= (format->magnitude_mask() | format->sign_bit()); ++code) {
      const Code wide = ref::cast(*format, code, formats::f32, Overflow::special, Round::up);
      const Code back = ref::cast(formats::f32, wide, *format, Overflow::special, Round::up);
      ASSERT_TRUE(is_nan(*format, code) ? is_nan(*format, back) : back == code)
          << format->name << " " << code;
    }
  }
}

TEST(FormatLaws, IntegersRoundToEvenAndSaturate) {
  for (const auto& [input, result] : std::vector<std::pair<double, double>>{
           {0.5, 0}, {1.5, 2}, {-2.5, -2}, {127.5, 127}, {-1e30, -128}, {std::nan(""), 0}}) {
    EXPECT_EQ(saturated(formats::int8, input), result) << input;
  }
}

}  // namespace
}  // namespace lastbit::laws
