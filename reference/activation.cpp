#include "reference/activation.h"

#include <algorithm>
#include <cmath>

#include "reference/horner.h"
#include "reference/interval_arithmetic.h"

namespace lastbit::ref {
namespace {

// u(x) = x * (linear + cubic * x^2).
struct Argument {
  double linear;
  double cubic;
  float limit;  // From here on, exp(-u) rounds to 0 in f32.
};

Argument argument_of(Activation act) {
  constexpr double kGeluScale = 2 * 0.79788456;  // 0.5 + 0.5 tanh(t) is sigmoid(2t).
  if (act == Activation::gelu) return {kGeluScale, kGeluScale * 0.044715, 11};
  return act == Activation::qgelu ? Argument{1.702, 0, 66} : Argument{1, 0, 112};
}

// The steps that the function and its derivative share, on a = min(|x|, limit).
struct Sigmoid {
  float a;
  float e;  // exp(-u(a))
  float r;  // 1 / (1 + e), the sigmoid at +a. At -a it is e * r.
};

// 2^(-a q).
float decay(float a, float q) {
  const double exponent = -static_cast<double>(a) * q;  // Exact.
  const auto n = static_cast<int>(std::llrint(exponent));
  const float f = std::fma(-a, q, static_cast<float>(-n));
  const float p =
      horner({0x1.5bba14p-10F, 0x1.3cea88p-7F, 0x1.c6b752p-5F, 0x1.ebf9bcp-3F, 0x1.62e42ap-1F, 1}, f);
  return static_cast<float>(p * pow2(n));
}

Sigmoid sigmoid(const Argument& u, float x) {
  constexpr double kLog2E = 1.4426950408889634;
  const float a = std::min(std::fabs(x), u.limit);
  const float e =
      decay(a, std::fma(static_cast<float>(u.cubic * kLog2E), a * a, static_cast<float>(u.linear * kLog2E)));
  return {a, e, 1 / (1 + e)};
}

// The normal distribution function. The polynomial is a weighted minimax fit of -log2(erfc(a / sqrt 2)) / a.
float normal_cdf(float x) {
  const float a = std::min(std::fabs(x), 14.0F);
  const float e = decay(a, horner({0x1.9041b4p-23F, -0x1.bd09a6p-19F, -0x1.3f1dcep-17F, 0x1.628f1cp-11F,
                                   -0x1.01890ep-7F, 0x1.b30592p-5F, 0x1.d603bap-2F, 0x1.26b056p+0F},
                                  a));
  return x < 0 ? 0.5F * e : std::fma(-0.5F, e, 1.0F);
}

// The true sigmoid, and how far a fast one may be from it.
struct FastSigmoid {
  double value;
  double error;
  double x_times_slope;  // x * u'(x)
};

FastSigmoid fast_sigmoid(Activation act, double x) {
  const Argument u = argument_of(act);
  const double value = 1 / (1 + std::exp(-x * (u.linear + u.cubic * x * x)));
  return {value, interval::approximate_sigmoid_error(value), x * (u.linear + 3 * u.cubic * x * x)};
}

// What x may be multiplied by: a sigmoid, or (1 + erf(x / sqrt 2)) / 2. Neither is ever outside 0 to 1.
Interval fast_gate(Activation act, double x) {
  if (act != Activation::gelu_erf) {
    const FastSigmoid s = fast_sigmoid(act, x);
    return {std::max(s.value - s.error, 0.0), std::min(s.value + s.error, 1.0)};
  }
  const Interval erf = interval::erf(interval::multiply({x, x}, enclose(std::sqrt(0.5))));
  const Interval twice = interval::add(erf, {1, 1});
  return {std::max(twice.low / 2, 0.0), std::min(twice.high / 2, 1.0)};
}

// Adds the final roundings, and flushing of a subnormal input or result.
Interval around(double value, double error) {
  const double radius = error + pow2(-22) * (std::fabs(value) + error) + pow2(-125);
  return {value - radius, value + radius};
}

// No derivative of the three is outside -0.129 to 1.129.
constexpr Interval kAnySlope{-0.25, 1.25};

// What `factor` times a value within `bounds` may be.
Interval times(double factor, Interval bounds) {
  const auto [low, high] = std::minmax({factor * bounds.low, factor * bounds.high});
  return around((low + high) / 2, (high - low) / 2);
}

}  // namespace

float activate(Activation act, float x) {
  if (act == Activation::relu) return x > 0 ? x : 0;
  if (act == Activation::srelu) return x > 0 ? x * x : 0;
  if (act == Activation::none || std::isnan(x)) return x;
  if (act == Activation::gelu_erf) return x * normal_cdf(x);
  const auto [a, e, r] = sigmoid(argument_of(act), x);
  return x * (x < 0 ? e * r : r);
}

float derivative(Activation act, float x) {
  if (act == Activation::none) return 1;
  if (act == Activation::relu) return x > 0 ? 1 : 0;
  if (act == Activation::srelu) return x > 0 ? 2 * x : 0;
  if (std::isnan(x)) return x;
  const Argument u = argument_of(act);
  const auto [a, e, r] = sigmoid(u, x);
  const float slope = a * std::fma(static_cast<float>(3 * u.cubic), a * a, static_cast<float>(u.linear));
  const float lower = e * r;
  return x < 0 ? std::fma(-(slope * lower), r, lower) : std::fma(slope * lower, r, r);
}

Interval fast_activation(Activation act, float x) {
  if (std::isnan(x)) return kMustBeNan;
  // The limit, or the NaN of Inf * 0 or Inf - Inf.
  if (std::isinf(x)) return {std::max(x, 0.0F), std::max(x, 0.0F), true};
  // The result has the sign of x, and is no larger.
  const Interval v = times(x, fast_gate(act, x));
  return x < 0 ? Interval{v.low, std::min(v.high, 0.0)} : Interval{std::max(v.low, 0.0), v.high};
}

Interval fast_backward(Activation act, float x, float grad) {
  if (std::isnan(x) || std::isnan(grad)) return kMustBeNan;
  if (std::isinf(grad)) return {-INFINITY, INFINITY, true, true};
  const FastSigmoid s = fast_sigmoid(act, x);
  const double bump = s.x_times_slope * s.value * (1 - s.value);
  const double error = s.error * (1 + std::fabs(s.x_times_slope) * (std::fabs(1 - 2 * s.value) + s.error)) +
                       pow2(-20) * (s.value + std::fabs(bump));
  // fmax and fmin drop the NaN that an infinite x leaves here.
  const Interval slope{std::fmax(s.value + bump - error, kAnySlope.low),
                       std::fmin(s.value + bump + error, kAnySlope.high)};
  const Interval v = times(grad, slope);
  // Once x u' overflows, it meets an s (1 - s) of 0. The margins are for a flushed grad.
  return {v.low - pow2(-126), v.high + pow2(-126), !(std::fabs(s.x_times_slope) < pow2(120)), !(error < 1)};
}

Interval fast_gated(Activation act, float x, float up, const Format& dtype) {
  // Kernels differ in whether relu keeps a NaN.
  const Interval gate =
      act == Activation::relu ? interval::either_max({x, x}, {0, 0}) : fast_activation(act, x);
  return perhaps_rounded(interval::multiply(perhaps_rounded(gate, dtype), {up, up}), dtype);
}

}  // namespace lastbit::ref
