// docs/reference/ops/cast.md.
#pragma once

#include "reference/format.h"
#include "reference/ties.h"

namespace lastbit::ref {

// Decoding is exact, so the encode is the only rounding. `round` matters to e8m0 alone, and `ties` to the
// rest.
inline Code cast(const Format& from, Code code, const Format& to, Overflow overflow, Round round,
                 Ties ties = Ties::even) {
  const double value = decode(from, code);
  return to.kind == Format::Kind::power_of_two ? encode_e8m0(value, round, overflow)
                                               : encode(to, break_tie(value, ties), overflow);
}

}  // namespace lastbit::ref
