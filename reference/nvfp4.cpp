#include "reference/nvfp4.h"

#include <algorithm>
#include <cmath>

#include "reference/fl.h"

namespace lastbit::ref {
namespace {

using formats::e2m1;
using formats::e4m3;
using formats::f32;

constexpr double kMaxElement = 6;
constexpr double kMaxScale = 448;

double finite_quotient(double dividend, double divisor) {
  return divisor == 0 ? max_finite(f32) : std::min(fl(dividend / divisor), max_finite(f32));
}

double unrounded_scale(double amax, TensorScale tensor, Nvfp4Recipe::ScaleBy order) {
  using enum Nvfp4Recipe::ScaleBy;
  if (order == divide) return fl(fl(amax / kMaxElement) / tensor.decode);
  if (order == multiply) return fl(fl(amax / kMaxElement) * tensor.encode);
  return fl(amax * fl(tensor.encode * fl(1 / kMaxElement)));
}

Code rounded_scale(double unrounded, Nvfp4Recipe::MinScale limit) {
  using enum Nvfp4Recipe::MinScale;
  const double least = limit == normal ? pow2(-6) : limit == subnormal ? pow2(-9) : 0;
  return encode(e4m3, std::max(unrounded, least), Overflow::saturate);
}

}  // namespace

bool is_bad_tensor_scale(double given) { return !std::isfinite(given) || given <= 0; }

TensorScale nvfp4_tensor_scale(double given, const Nvfp4Recipe& recipe) {
  using Is = Nvfp4Recipe::TensorScaleIs;
  if (is_bad_tensor_scale(given)) return {1, 1};
  if (recipe.tensor_scale_is == Is::decode) return {given, finite_quotient(1, given)};
  const double e =
      recipe.tensor_scale_is == Is::encode ? given : finite_quotient(kMaxScale * kMaxElement, given);
  return {finite_quotient(1, e), e};
}

Code nvfp4_scale(double amax, TensorScale tensor, const Nvfp4Recipe& recipe) {
  if (!std::isfinite(amax)) return recipe.nonfinite == Nonfinite::poison ? e4m3.nan_code() : e4m3.max_code();
  return rounded_scale(unrounded_scale(amax, tensor, recipe.scale_by), recipe.min_scale);
}

double nvfp4_multiplier(Code scale, TensorScale tensor, const Nvfp4Recipe& recipe) {
  const double s = decode(e4m3, scale);
  return recipe.apply == Nvfp4Recipe::Apply::ratio ? finite_quotient(tensor.encode, s)
                                                   : finite_quotient(1, fl(s * tensor.decode));
}

double nvfp4_scaled(double value, double multiplier) { return fl(value * multiplier); }

double nvfp4_dequantize(double element, double scale, TensorScale tensor) {
  return fl(element * fl(scale * tensor.decode));
}

bool nvfp4_has_budget(TensorScale tensor) {
  return tensor.decode >= pow2(-115) && tensor.decode <= pow2(115);
}

Nvfp4Range nvfp4_fast_scales(double amax, TensorScale tensor, const Nvfp4Recipe& recipe) {
  const double ideal = amax / (kMaxElement * tensor.decode);
  return {rounded_scale(ideal * (1 - kNvfp4FastError), recipe.min_scale),
          rounded_scale(ideal * (1 + kNvfp4FastError), recipe.min_scale)};
}

Nvfp4Range nvfp4_fast_codes(double value, Code scale, TensorScale tensor) {
  const auto code = [&](double magnitude) {
    return encode(e2m1, std::copysign(magnitude, value), Overflow::saturate);
  };
  const double step = decode(e4m3, scale) * tensor.decode;
  // Under a scale of 0 every code decodes to zero, and kernels multiply by 0 or by the largest f32.
  const Code inner = step == 0 ? code(0) : code(std::fabs(value) / step * (1 - kNvfp4FastError));
  const Code outer =
      step == 0 ? code(value == 0 ? 0 : kMaxElement) : code(value / step * (1 + kNvfp4FastError));
  return value < 0 ? Nvfp4Range{outer, inner} : Nvfp4Range{inner, outer};
}

}  // namespace lastbit::ref
