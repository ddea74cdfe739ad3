// The bytes from which a case is drawn.
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit::fuzz {

using Input = std::vector<std::uint8_t>;

// Without the bytes at its end that `test` does not depend on, where a mutation would change nothing.
Input trimmed(Input input, const Space& space, const Case& test);

// Long enough for any draw.
Input padded(Input input, Rng& rng);

}  // namespace lastbit::fuzz
