// Intervals, and values in them, for the laws of range arithmetic.
#pragma once

#include "properties/laws/generators.h"
#include "reference/interval.h"

namespace lastbit::laws {

inline float any_f32(Rng& rng) {
  switch (rng.below(6)) {
    case 0: return rng.pick({0.0F, -0.0F, 1.0F, -1.0F, 2.0F, 0.5F, INFINITY, -INFINITY, NAN});
    case 1: return static_cast<float>(rng.between(-40, 40));
    case 2: return static_cast<float>(decode(formats::f32, edge_code(formats::f32, rng)));
    case 3: return static_cast<float>(rng.normal() * pow2(rng.between(-30, 8)));
    default: return static_cast<float>(rng.normal() * 3);
  }
}

inline ref::Interval only(float value) {
  return std::isnan(value) ? ref::kMustBeNan : ref::Interval{value, value};
}

// A point, a few values around `value`, or a span from it to any other. -0 is under +0 here.
inline ref::Interval any_interval_around(float value, Rng& rng) {
  ref::Interval range = only(value);
  for (int extra = rng.pick({0, 0, 1, 1, 2}); extra > 0; --extra) {
    const auto near = static_cast<float>(value * (1 + rng.normal() * pow2(rng.between(-24, -2))));
    const float other = rng.one_in(2) ? near : any_f32(rng);
    if (other != value) range = ref::hull(range, only(other));
  }
  return range;
}

inline float flushed_f32(float value) {
  return std::fabs(value) < 0x1p-126F ? std::copysign(0.0F, value) : value;
}

inline std::string spelled(const ref::Interval& x) {
  std::ostringstream out;
  out << std::hexfloat << '[' << x.low << ", " << x.high << (x.may_be_nan ? "] or NaN" : "]");
  return out.str();
}

inline bool is_same_interval(const ref::Interval& a, const ref::Interval& b) {
  if (a.must_be_nan() || b.must_be_nan()) return a.must_be_nan() && b.must_be_nan();
  return a.low == b.low && a.high == b.high && a.may_be_nan == b.may_be_nan;
}

}  // namespace lastbit::laws
