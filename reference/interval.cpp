#include "reference/interval.h"

namespace lastbit::ref {

Interval enclose(double value) {
  if (std::isnan(value)) return kMustBeNan;
  const auto nearest = static_cast<float>(value);
  return {nearest > value ? std::nextafter(nearest, -INFINITY) : nearest,
          nearest < value ? std::nextafter(nearest, INFINITY) : nearest};
}

Interval hull(const Interval& a, const Interval& b) {
  if (a.must_be_nan()) return or_nan(b);
  if (b.must_be_nan()) return or_nan(a);
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.may_be_nan || b.may_be_nan};
}

Interval intersect(const Interval& a, const Interval& b) {
  const bool may_be_nan = a.holds_nan() && b.holds_nan();
  if (a.low <= b.high && b.low <= a.high)
    return {std::max(a.low, b.low), std::min(a.high, b.high), may_be_nan};
  return may_be_nan ? kMustBeNan : hull(a, b);
}

Interval rounded(const Interval& x, const Format& format, Overflow overflow, Round direction) {
  // Rounding is monotonic, so the ends decide. E8M0 drops the sign first.
  const bool is_unsigned = format.kind == Format::Kind::power_of_two;
  const auto round = [&](double value, Overflow how) {
    return decode(format, is_unsigned ? encode_e8m0(value, direction, how) : encode(format, value, how));
  };
  const double low = is_unsigned ? x.least_magnitude() : x.low;
  const double high = is_unsigned ? x.magnitude() : x.high;
  Interval result{round(low, overflow), round(high, overflow), x.may_be_nan, x.open};
  if (!format.has_nan() && x.may_be_nan) {
    const double stand_in = round(NAN, overflow);
    return {std::min(result.low, stand_in), std::max(result.high, stand_in), false, x.open};
  }
  if (!std::isnan(result.low) && !std::isnan(result.high)) return result;
  // The format has no Inf, and what overflows it becomes NaN.
  if (std::isnan(round(x.least_magnitude(), overflow))) return kMustBeNan;
  return {round(low, Overflow::saturate), round(high, Overflow::saturate), true, x.open};
}

}  // namespace lastbit::ref
