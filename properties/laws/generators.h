// RapidCheck generators that the laws share.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "harness/draw/draw.h"
#include "harness/draw/fill.h"
#include "properties/fills.h"
#include "properties/ops.h"

namespace lastbit::laws {

// RapidCheck's own numbers stay small for its first cases. These use every bit from the start.
inline Rng any_rng() {
  return Rng(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>())));
}

inline int any_between(int least, int most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

inline const Format& any_format(const std::vector<std::string>& names) {
  return *find_format(*rc::gen::elementOf(names));
}

// The formats that have a sign and subnormals.
inline std::vector<std::string> floating_formats() {
  std::vector<std::string> names = kElementFormats;
  names.insert(names.end(), kWideFormats.begin(), kWideFormats.end());
  return names;
}

// A finite f32 value, mostly on or beside a rounding edge of `to`.
inline double any_finite_near(const Format& to) {
  Rng rng = any_rng();
  const Code code = rng.one_in(3) ? edge_code(formats::f32, rng) : rounding_edge(formats::f32, to, 1, rng);
  return decode(formats::f32, nudge(formats::f32, code, 0));
}

inline rc::Gen<std::vector<std::uint8_t>> draw_bytes() {
  return rc::gen::noShrink(rc::gen::resize(
      100, rc::gen::container<std::vector<std::uint8_t>>(kDrawBytes, rc::gen::arbitrary<std::uint8_t>())));
}

// A case as `lastbit check OP SETTINGS...` draws it.
inline Case any_case(std::string_view op, const std::vector<std::string>& settings,
                     Values values = Values::any) {
  Space space(find_op(all_ops(), op), settings);
  space.values = values;
  return draw(space, *draw_bytes());
}

}  // namespace lastbit::laws
