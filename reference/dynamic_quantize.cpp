#include "reference/dynamic_quantize.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/fl.h"

namespace lastbit::ref {
namespace {

double multiplier(double quotient) { return std::min(fl(quotient), max_finite(formats::f32)); }

}  // namespace

double smoothed(double x, double factor) { return fl(x * factor); }

double limit_amax(double amax, const DynamicRecipe& recipe) {
  return std::max(recipe.amax_ceiling > 0 ? std::min(amax, recipe.amax_ceiling) : amax, recipe.amax_floor);
}

double raise_scale(double ratio, const DynamicRecipe& recipe) {
  const double scale = round_to(*recipe.scale_rounding, std::max(ratio, recipe.scale_floor));
  if (!recipe.power_of_two || scale == 0 || std::isinf(scale)) return scale;
  const double below = pow2(floor_log2(scale));
  return fl(std::max(below < scale ? 2 * below : below, pow2(formats::f32.emin())));
}

DynamicScale dynamic_scale(double amax, const DynamicRecipe& recipe) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (!std::isfinite(amax) && recipe.nonfinite == Nonfinite::poison) return {kNan, kNan};
  const double a = limit_amax(amax, recipe);
  const double ratio =
      fl(recipe.scale_by == ScaleBy::divide ? a / recipe.qmax : a * multiplier(1 / recipe.qmax));
  const double scale = raise_scale(ratio, recipe);
  if (scale == 0) return {0, 0};
  return {scale, multiplier(recipe.apply == Apply::inverse && scale == ratio ? recipe.qmax / a : 1 / scale)};
}

double dynamic_scaled(double value, const DynamicScale& scale, const DynamicRecipe& recipe) {
  if (scale.scale == 0) return 0;
  return fl(recipe.apply == Apply::divide ? value / scale.scale : value * scale.multiplier);
}

Code dynamic_code(double scaled, const DynamicRecipe& recipe) {
  const double clamped = std::isnan(scaled) ? scaled : std::clamp(scaled, -recipe.qmax, recipe.qmax);
  const bool truncates = recipe.to->is_integer() && recipe.round == IntRound::truncate;
  return encode(*recipe.to, truncates ? std::trunc(clamped) : break_tie(clamped, recipe.ties),
                Overflow::saturate);
}

}  // namespace lastbit::ref
