#include "reference/interval_arithmetic.h"

#include <functional>

#include "reference/interval_outward.h"

namespace lastbit::ref::interval {
namespace {

using outward::flushable;

bool either_must_be_nan(const Interval& a, const Interval& b) { return a.must_be_nan() || b.must_be_nan(); }

// Where the true result is infinite, so is the kernel's. `finite` has the other ends.
Interval keeping_inf(const Interval& truth, const Interval& finite) {
  return {std::isfinite(truth.low) ? finite.low : truth.low,
          std::isfinite(truth.high) ? finite.high : truth.high, truth.may_be_nan};
}

// The span of those results at the corners that are numbers. If none is, operands inside the intervals give
// `inside`.
template <class Step>
Interval corners(const Interval& a, const Interval& b, Step step, const Interval& inside) {
  Interval span = kMustBeNan;
  for (const double value :
       {step(a.low, b.low), step(a.low, b.high), step(a.high, b.low), step(a.high, b.high)}) {
    span = hull(span, {value, value});
  }
  if (span.must_be_nan()) return inside;
  return {span.low, span.high};
}

Interval true_quotient(const Interval& a, const Interval& b) {
  if (either_must_be_nan(a, b) || (a.must_be_inf() && b.must_be_inf())) return kMustBeNan;
  const bool may_be_nan =
      a.may_be_nan || b.may_be_nan || (a.holds(0) && b.holds(0)) || (a.holds_inf() && b.holds_inf());
  if (a.magnitude() == 0) return b.magnitude() == 0 ? kMustBeNan : Interval{0, 0, may_be_nan};
  // The sign of a zero is not known, so neither is that of the Inf.
  if (b.holds(0)) return {-kInfinity, kInfinity, may_be_nan};
  return or_nan(corners(a, b, std::divides<>(), {0, 0}), may_be_nan);
}

template <class Function>
Interval of_ends(const Interval& x, Function function) {
  const Interval seen = flushable(x);
  return {function(seen.low), function(seen.high), x.may_be_nan};
}

Interval truth(bool must_hold, bool may_hold) { return {must_hold ? 1.0 : 0.0, may_hold ? 1.0 : 0.0}; }

template <class Order>
Interval compare(const Interval& a, const Interval& b, Order order) {
  const Interval x = flushable(a);
  const Interval y = flushable(b);
  return truth(order(x.high, y.low) && !a.may_be_nan && !b.may_be_nan, order(x.low, y.high));
}

}  // namespace

Interval add(const Interval& a, const Interval& b) {
  if (either_must_be_nan(a, b)) return kMustBeNan;
  const bool may_be_nan =
      a.may_be_nan || b.may_be_nan || std::isnan(a.low + b.high) || std::isnan(a.high + b.low);
  if (a.must_be_inf() && b.must_be_inf() && a.low != b.low) return kMustBeNan;
  if (a.must_be_inf()) return or_nan(a, may_be_nan);
  if (b.must_be_inf()) return or_nan(b, may_be_nan);
  return keeping_inf({a.low + b.low, a.high + b.high, may_be_nan}, outward::add(flushable(a), flushable(b)));
}

Interval subtract(const Interval& a, const Interval& b) { return add(a, {-b.high, -b.low, b.may_be_nan}); }

Interval true_product(const Interval& a, const Interval& b) {
  if (either_must_be_nan(a, b)) return kMustBeNan;
  const Interval x = flushable(a);
  const Interval y = flushable(b);
  const bool may_be_nan =
      x.may_be_nan || y.may_be_nan || (x.holds(0) && y.holds_inf()) || (y.holds(0) && x.holds_inf());
  const Interval inside = x.must_be_inf() || y.must_be_inf() ? kMustBeNan : Interval{0, 0};
  return or_nan(corners(x, y, std::multiplies<>(), inside), may_be_nan);
}

Interval multiply(const Interval& a, const Interval& b) {
  const Interval product = true_product(a, b);
  return keeping_inf(product, outward::round_product(product));
}

Interval square(const Interval& x) {
  const Interval magnitude = abs(x);
  const Interval product{magnitude.low * magnitude.low, magnitude.high * magnitude.high, x.may_be_nan};
  return keeping_inf(product, outward::round_product(product));
}

Interval divide(const Interval& a, const Interval& b) {
  const Interval quotient = true_quotient(flushable(a), flushable(b));
  const Interval result = keeping_inf(quotient, outward::round_quotient(quotient, flushable(b)));
  return b.magnitude() > outward::kLargestSafeDivisor ? hull(result, true_product(a, {0, 0})) : result;
}

Interval divide_ieee(const Interval& a, const Interval& b) {
  // A quotient of f32 values that is not one is too far from any for a double to round it to one.
  const Interval quotient = true_quotient(flushable(a), flushable(b));
  return keeping_inf(quotient, {outward::below(quotient.low, 1, outward::is_f32(quotient.low)),
                                outward::above(quotient.high, 1, outward::is_f32(quotient.high))});
}

Interval reciprocal(const Interval& x) { return divide({1, 1}, x); }

Interval widen(const Interval& x, const Interval& relative, const Interval& absolute) {
  if (x.must_be_nan() || x.must_be_inf()) return x;
  if (!std::isfinite(relative.high + absolute.high)) return {-kInfinity, kInfinity, x.may_be_nan};
  const Interval finite{std::max(x.low, -kLargestF32), std::min(x.high, kLargestF32)};
  return keeping_inf(x, outward::widen(flushable(finite), flushable(relative), flushable(absolute)));
}

Interval negate(const Interval& x) { return or_nan(outward::negate(flushable(x)), x.may_be_nan); }

Interval abs(const Interval& x) {
  if (x.must_be_nan()) return kMustBeNan;
  return or_nan(outward::abs(flushable(x)), x.may_be_nan);
}

Interval floor(const Interval& x) {
  return of_ends(x, [](double end) { return std::floor(end); });
}

Interval ceil(const Interval& x) {
  return of_ends(x, [](double end) { return std::ceil(end); });
}

Interval round(const Interval& x) {
  return of_ends(x, [](double end) { return std::rint(end); });
}

Interval trunc(const Interval& x) {
  return of_ends(x, [](double end) { return std::trunc(end); });
}

Interval sign(const Interval& x) {
  const Interval signs = of_ends(x, [](double end) { return end > 0 ? 1.0 : end < 0 ? -1.0 : end; });
  return x.holds_nan() ? hull(signs, {0, 0}) : signs;
}

Interval tf32(const Interval& x) {
  if (x.must_be_nan()) return kMustBeNan;
  constexpr std::uint32_t kUnread = (1U << 13) - 1;
  const auto cut = [&](std::uint32_t carry) {
    return of_ends(x, [&](double end) -> double {
      return std::bit_cast<float>((std::bit_cast<std::uint32_t>(static_cast<float>(end)) + carry) & ~kUnread);
    });
  };
  return hull(x, hull(cut(0), cut(1U << 12)));
}

Interval maximum(const Interval& a, const Interval& b) {
  if (either_must_be_nan(a, b)) return kMustBeNan;
  return or_nan(outward::maximum(flushable(a), flushable(b)), a.may_be_nan || b.may_be_nan);
}

Interval minimum(const Interval& a, const Interval& b) { return negate(maximum(negate(a), negate(b))); }

Interval clamp(const Interval& x, const Interval& low, const Interval& high) {
  return minimum(maximum(x, low), high);
}

Interval fmax(const Interval& a, const Interval& b) {
  Interval result = maximum(a, b);
  if (a.holds_nan()) result = hull(result, flushable(b));
  if (b.holds_nan()) result = hull(result, flushable(a));
  result.may_be_nan = a.holds_nan() && b.holds_nan();
  return result;
}

Interval fmin(const Interval& a, const Interval& b) { return negate(fmax(negate(a), negate(b))); }

Interval either_max(const Interval& a, const Interval& b) {
  return or_nan(fmax(a, b), a.holds_nan() || b.holds_nan());
}

Interval either_min(const Interval& a, const Interval& b) { return negate(either_max(negate(a), negate(b))); }

Interval less(const Interval& a, const Interval& b) { return compare(a, b, std::less<>()); }

Interval less_equal(const Interval& a, const Interval& b) { return compare(a, b, std::less_equal<>()); }

Interval equal(const Interval& a, const Interval& b) { return minimum(less_equal(a, b), less_equal(b, a)); }

Interval not_equal(const Interval& a, const Interval& b) { return logical_not(equal(a, b)); }

Interval is_nan(const Interval& x) { return truth(x.must_be_nan(), x.holds_nan()); }

Interval is_inf(const Interval& x) { return truth(x.must_be_inf() && !x.may_be_nan, x.holds_inf()); }

Interval logical_not(const Interval& x) { return truth(x.is(0), flushable(x).holds(0)); }

Interval select(const Interval& condition, const Interval& a, const Interval& b) {
  if (condition.is(0)) return b;
  return flushable(condition).holds(0) ? hull(a, b) : a;
}

}  // namespace lastbit::ref::interval
