// Holds a whole case, with its data and layouts, to a space.
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

// Whether the case meets the space's parameters and preconditions.
bool in_space(const Space& space, const Case& test);

}  // namespace lastbit
