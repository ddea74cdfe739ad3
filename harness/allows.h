// Holds a whole case, with its data and layouts, to a space.
#pragma once

#include "harness/case.h"
#include "harness/space.h"

namespace lastbit {

// Whether the case meets the space's parameters and preconditions.
bool allows(const Space& space, const Case& test);

}  // namespace lastbit
