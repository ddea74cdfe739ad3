// The values that an honest kernel may hold at one step of its work (docs/reference/ranges.md).
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/format.h"

namespace lastbit::ref {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kUnitRoundoff = 0x1p-24;  // u: what one rounding to f32 may lose, relatively.
inline constexpr double kLeastNormalF32 = 0x1p-126;
inline constexpr double kLargestF32 = std::numeric_limits<float>::max();

// Every number from `low` to `high`. An end of 0 stands for either zero. NaN at both ends means no number.
struct Interval {
  double low = 0;
  double high = 0;
  bool may_be_nan = false;  // Besides.
  bool open = false;        // An op's budget sets no bound, so the ends are those of the function itself.

  bool must_be_nan() const { return std::isnan(low); }
  bool holds_nan() const { return may_be_nan || must_be_nan(); }
  bool holds(double value) const { return std::isnan(value) ? holds_nan() : low <= value && value <= high; }
  bool holds_inf() const { return std::isinf(low) || std::isinf(high); }
  bool must_be_inf() const { return std::isinf(low) && low == high; }  // NaN aside.
  bool is(double value) const { return low == value && high == value && !may_be_nan; }

  double least_magnitude() const { return std::max(std::max(low, -high), 0.0); }
  double magnitude() const { return std::max(-low, high); }
};

inline constexpr Interval kMustBeNan{NAN, NAN, true};
inline constexpr Interval kAnyValue{-kInfinity, kInfinity, true};

inline Interval or_nan(Interval x, bool may_be_nan = true) {
  x.may_be_nan |= may_be_nan;
  return x;
}

// The f32 values on both sides of a number: one value if f32 holds it.
Interval enclose(double value);

// What either may be.
Interval hull(const Interval& a, const Interval& b);
// What two bounds on one value leave. If they leave nothing, their hull.
Interval intersect(const Interval& a, const Interval& b);

// Each value, cast to the format. `direction` matters to e8m0 alone.
Interval rounded(const Interval& x, const Format& format, Overflow overflow,
                 Round direction = Round::nearest);

// Each value, as it is or cast to a wide format: kernels differ in which steps they round.
inline Interval perhaps_rounded(const Interval& x, const Format& format) {
  return hull(x, rounded(x, format, Overflow::special));
}

// An interval whose ends are f32 values, as one element of an array. The order of the ends carries the flag:
// they are swapped if it may be NaN, and a single number that may be NaN is followed by NaN.
struct PackedInterval {
  float first;
  float second;
};

using Intervals = std::span<const PackedInterval>;

inline Interval unpack(PackedInterval x) {
  return {x.second < x.first ? x.second : x.first, x.second > x.first ? x.second : x.first,
          !(x.first <= x.second)};
}

inline PackedInterval pack(const Interval& x) {
  const auto low = static_cast<float>(x.low);
  const auto high = static_cast<float>(x.high);
  if (!x.may_be_nan) return {low, high};
  return {high, low < high ? low : NAN};
}

}  // namespace lastbit::ref
