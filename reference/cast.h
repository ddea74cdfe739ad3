// docs/reference/ops/cast.md.
#pragma once

#include "reference/format.h"

namespace lastbit::ref {

// Decoding is exact, so the encode is the only rounding. `round` matters to e8m0 alone.
inline Code cast(const Format& from, Code code, const Format& to, Overflow overflow, Round round) {
  const double value = decode(from, code);
  return to.kind == Format::Kind::power_of_two ? encode_e8m0(value, round, overflow)
                                               : encode(to, value, overflow);
}

}  // namespace lastbit::ref
