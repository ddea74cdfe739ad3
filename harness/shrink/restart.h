// Shrinking takes small steps, so it can end in a case that is only the smallest nearby: one whose fault
// needs a certain thread or random draw, say, which every crop loses. This starts again from elsewhere.
#pragma once

#include "harness/shrink/shrink.h"

namespace lastbit {

// As `shrink`. If that leaves over two rows or three values, it also draws cases of one or two rows with the
// same options and then with any, and shrinks those that fail.
Shrunk shrink_with_restarts(Case failing, const Space& space,
                            const std::function<bool(const Case&)>& still_fails, double seconds);

}  // namespace lastbit
