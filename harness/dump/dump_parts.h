// Smaller dumps from a large one. No kernel can be asked about a part, so a part counts only if it stands
// alone: given just its inputs, the reference computes what it computed there as part of the whole.
#pragma once

#include "harness/identify/identify_guess.h"

namespace lastbit {

// A small part that `shows` what the whole does. Nothing if no half does.
std::optional<Observation> cut(const Observation& whole,
                               const std::function<bool(const Observation&)>& shows);

// Parts that together are the whole: about `count`, if it can be cut so often.
std::vector<Observation> parts_of(const Observation& whole, int64_t count);

}  // namespace lastbit
