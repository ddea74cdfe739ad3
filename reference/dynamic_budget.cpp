#include "reference/dynamic_budget.h"

#include <algorithm>
#include <cmath>

namespace lastbit::ref {
namespace {

// An approximate division by more than 2^126 gives 0, and the reciprocal of a little less may be flushed.
constexpr double kLargestDivisor = pow2(125);

double flush(double value) { return std::fabs(value) < kLeastNormalF32 ? std::copysign(0.0, value) : value; }

}  // namespace

Flushable flushable_value(double x, double factor) {
  if (factor == 1) return {x, flush(x)};
  const double kept = smoothed(x, factor);
  // A product that rounds up to 2^-126 may be flushed before it is rounded.
  const double product = flush(flush(x) * flush(factor));
  return {kept, std::isnormal(product) ? kept : product};
}

std::optional<Interval> fast_scales(Flushable amax, const DynamicRecipe& recipe) {
  if (recipe.qmax < kLeastNormalF32) return std::nullopt;
  DynamicRecipe flushing = recipe;
  flushing.scale_floor = flush(recipe.scale_floor);
  flushing.amax_floor = flush(recipe.amax_floor);
  const double least = flush(limit_amax(amax.flushed, flushing)) / recipe.qmax * (1 - kScaleError);
  const double most = limit_amax(amax.kept, recipe) / recipe.qmax * (1 + kScaleError);
  return Interval{raise_scale(round_to(formats::f32, flush(least)), flushing),
                  raise_scale(round_to(formats::f32, most), recipe)};
}

CodeRange fast_codes(Flushable value, Flushable amax, Interval scales, const DynamicRecipe& recipe) {
  const double magnitude = std::fabs(value.kept);
  // A scale that underflowed or overflowed no longer says what the multiplier was: only the sign is left.
  const bool lost = scales.low < kLeastNormalF32 || (std::isinf(scales.low) && std::isfinite(amax.flushed));
  const double divisor =
      recipe.apply == Apply::inverse ? std::max(scales.high, limit_amax(amax.kept, recipe)) : scales.high;
  const double least =
      lost || divisor > kLargestDivisor ? 0 : std::fabs(value.flushed) / scales.high * (1 - kElementError);
  const double most = magnitude == 0 ? 0 : lost ? recipe.qmax : magnitude / scales.low * (1 + kElementError);
  if (value.kept < 0) return {dynamic_code(-most, recipe), dynamic_code(-least, recipe)};
  return {dynamic_code(least, recipe), dynamic_code(most, recipe)};
}

}  // namespace lastbit::ref
