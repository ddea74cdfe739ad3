// How a step's true result becomes the ends of an interval, and the steps whose loops must vectorize. It is
// for the files that implement steps. Nothing here branches.
#pragma once

#include "reference/interval.h"

namespace lastbit::ref::outward {

// In units of u. A product gets twice its rounding, since kernels regroup products. An approximate reciprocal
// errs by 2 ulp, which is 4u.
inline constexpr double kSumError = 1;
inline constexpr double kProductError = 2;
inline constexpr double kQuotientError = 6;

inline double to_f32(double value) { return static_cast<float>(value); }
inline bool is_f32(double value) { return to_f32(value) == value; }

// An f32 value at or under the finite `value`, and under every f32 value within `error` u of it. Half an ulp
// is at most u, so from a little further than that, rounding to nearest does not come back past `value`. What
// is too small may be flushed. What is too large need not overflow: a fused step may take it whole.
inline double below(double value, double error, bool is_exact) {
  const double slack = std::fabs(value) * ((error + 0x1p-20) * kUnitRoundoff) + 0x1p-149;
  const double lowered = value - (is_exact ? 0 : slack);
  const double end = to_f32(std::min(lowered, kLargestF32));
  return (value > 0) & (end < kLeastNormalF32) ? 0 : end;
}
inline double above(double value, double error, bool is_exact) { return -below(-value, error, is_exact); }

// An operand as a kernel that flushes subnormals may also see it.
inline Interval flushable(Interval x) {
  x.low = (x.low > 0) & (x.low < kLeastNormalF32) ? 0.0 : x.low;
  x.high = (x.high < 0) & (x.high > -kLeastNormalF32) ? -0.0 : x.high;
  return x;
}

template <class Test>
bool holds_for_all(Intervals values, Test test) {
  int all = 1;  // With no early exit, the loop vectorizes.
  for (const PackedInterval& value : values) all &= test(value.first, value.second);
  return all != 0;
}

// None may be NaN, or be larger than `largest`.
inline bool are_ordinary(Intervals values, float largest = kLargestF32) {
  return holds_for_all(values, [=](float low, float high) -> int {
    return (-largest <= low) & (low <= high) & (high <= largest);
  });
}

// flushable(), before the ends are widened to doubles: a vector holds twice as many.
inline Interval ordinary_operand(PackedInterval x) {
  constexpr float kLeast = kLeastNormalF32;
  return {(x.first > 0) & (x.first < kLeast) ? 0.0F : x.first,
          (x.second < 0) & (x.second > -kLeast) ? -0.0F : x.second};
}

// The operands of all that follow are finite and flushable, and are not NaN.

inline double sum_below(double a, double b) {
  const double sum = a + b;
  // The last two tests are for a double that has itself lost the smaller term.
  return below(sum, kSumError, is_f32(sum) & (sum - a == b) & (sum - b == a));
}

inline Interval add(const Interval& a, const Interval& b) {
  return {sum_below(a.low, b.low), -sum_below(-a.high, -b.high)};
}

inline Interval subtract(const Interval& a, const Interval& b) {
  return {sum_below(a.low, -b.high), -sum_below(-a.high, b.low)};
}

inline Interval span_of(double a, double b, double c, double d) {
  return {std::min(std::min(a, b), std::min(c, d)), std::max(std::max(a, b), std::max(c, d))};
}

// A double holds the product of two f32 values.
inline Interval true_product(const Interval& a, const Interval& b) {
  return span_of(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high);
}

inline Interval round_product(const Interval& product) {
  return {below(product.low, kProductError, is_f32(product.low)),
          above(product.high, kProductError, is_f32(product.high))};
}

inline Interval multiply(const Interval& a, const Interval& b) { return round_product(true_product(a, b)); }

inline Interval square(const Interval& x) {
  return round_product({x.least_magnitude() * x.least_magnitude(), x.magnitude() * x.magnitude()});
}

inline Interval widen(const Interval& x, const Interval& relative, const Interval& absolute) {
  const auto error = [&](double end) { return std::fabs(end) * relative.high + absolute.high; };
  const double at_low = error(x.low);
  const double at_high = error(x.high);
  // Past a relative error of 1, either end may reach furthest.
  const double least = std::min(x.low - at_low, x.high - at_high);
  const double most = std::max(x.low + at_low, x.high + at_high);
  return {below(least, 1, (at_low == 0) & (least == x.low)),
          above(most, 1, (at_high == 0) & (most == x.high))};
}

inline Interval negate(const Interval& x) { return {-x.high, -x.low}; }
inline Interval abs(const Interval& x) { return {std::fabs(x.least_magnitude()), std::fabs(x.magnitude())}; }
inline Interval maximum(const Interval& a, const Interval& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}
inline Interval minimum(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::min(a.high, b.high)};
}

// 2^floor(log2 |value|), or 0.
inline double binade(double value) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & 0x7FF0'0000'0000'0000);
}

// An approximate reciprocal is exact only for a power of two.
inline Interval round_quotient(const Interval& quotient, const Interval& divisor) {
  const bool is_scaling = (divisor.low == divisor.high) & (binade(divisor.low) == std::fabs(divisor.low));
  return {below(quotient.low, kQuotientError, (quotient.low == 0) | (is_scaling & is_f32(quotient.low))),
          above(quotient.high, kQuotientError, (quotient.high == 0) | (is_scaling & is_f32(quotient.high)))};
}

inline Interval true_quotient(const Interval& a, const Interval& b) {
  return span_of(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
}

// Past this divisor, an approximate reciprocal may be subnormal, and be flushed.
inline constexpr double kLargestSafeDivisor = 0x1.FFFFp125;

// The divisor does not hold 0, and is safe.
inline Interval divide(const Interval& a, const Interval& b) {
  return round_quotient(true_quotient(a, b), b);
}

}  // namespace lastbit::ref::outward
