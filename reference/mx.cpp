#include "reference/mx.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace lastbit::ref {
namespace {

int ceil_log2(double value) { return floor_log2(value) + (value > pow2(floor_log2(value)) ? 1 : 0); }

// Zero and the f32 subnormals need no care: their exponents lie far below the caller's clamp.
int scale_exponent(double amax, ScaleRule rule, const Format& element) {
  switch (rule) {
    case ScaleRule::rceil: {
      // A product of two f32 values is exact in a double, so this rounds once, as f32 hardware does.
      const double reciprocal = round_to(formats::f32, 1 / max_finite(element));
      return ceil_log2(round_to(formats::f32, amax * reciprocal));
    }
    case ScaleRule::ceil: return ceil_log2(amax) - element.emax();
    case ScaleRule::even: {
      // Rounds amax to the element's precision first. Despite the name, ties go up.
      const bool carries =
          amax > 0 && amax >= (2 - pow2(-element.fraction_bits - 1)) * pow2(floor_log2(amax));
      return floor_log2(amax) + (carries ? 1 : 0) - element.emax();
    }
    case ScaleRule::floor: break;
  }
  return floor_log2(amax) - element.emax();
}

// The sum of each run of `length` terms, taken in order from +0.
std::vector<float> sums_of_runs(std::span<const float> terms, std::size_t length) {
  std::vector<float> sums((terms.size() + length - 1) / length);
  for (std::size_t i = 0; i < terms.size(); ++i) sums[i / length] += terms[i];
  return sums;
}

}  // namespace

double max_magnitude(std::span<const double> values, Nonfinite nonfinite) {
  double amax = 0;
  for (const double value : values) {
    if (!std::isnan(value)) {
      amax = std::max(amax, std::fabs(value));
    } else if (nonfinite == Nonfinite::poison) {
      return value;
    }
  }
  return amax;
}

Code mx_scale(double amax, const MxRecipe& recipe) {
  if (!std::isfinite(amax)) return recipe.nonfinite == Nonfinite::poison ? kPoisonedScale : 254;
  const int exponent = scale_exponent(std::max(amax, recipe.amax_floor), recipe.rule, *recipe.element);
  return static_cast<Code>(std::clamp(exponent + 127, 0, 254));
}

double mx_multiplier(Code scale, const MxRecipe& recipe) {
  return scale == 0 && recipe.zero_scale == ZeroScale::one ? 1 : pow2(127 - static_cast<int>(scale));
}

MxBlock mx_quantize(std::span<const double> values, const MxRecipe& recipe) {
  const Format& element = *recipe.element;
  MxBlock block{.scale = mx_scale(max_magnitude(values, recipe.nonfinite), recipe)};
  if (block.scale == kPoisonedScale) {
    block.codes.fill(element.has_nan() ? element.nan_code() : 0);
    return block;
  }
  const double multiplier = mx_multiplier(block.scale, recipe);
  // Scaling by a power of two is exact in a double, so encode is the only rounding.
  std::array<double, kMxBlockLength> scaled;
  for (std::size_t i = 0; i < values.size(); ++i) scaled[i] = break_tie(values[i] * multiplier, recipe.ties);
  encode(element, std::span(scaled).first(values.size()), Overflow::saturate, block.codes);
  return block;
}

Code mx_dequantize(const Format& element, Code code, Code scale, const Format& to) {
  return encode(to, decode(element, code) * decode(formats::e8m0, scale), Overflow::special);
}

float column_sum(std::span<const float> column) {
  const std::vector<float> blocks = sums_of_runs(sums_of_runs(column, 4), 8);
  std::array<float, 32> dealt{};
  for (std::size_t i = 0; i < blocks.size(); ++i) dealt[i % dealt.size()] += blocks[i];
  return sums_of_runs(dealt, dealt.size()).front();
}

}  // namespace lastbit::ref
