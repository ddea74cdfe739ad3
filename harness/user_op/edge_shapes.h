// The extents of a user's op, of which nothing is known but the shapes that they make.
#pragma once

#include "harness/model/space.h"

namespace lastbit {

// The first `bounding` extents are in no shape, and cost nothing.
void draw_edge_shape(const Space& space, std::size_t bounding, Params& params, Choices& choices);

}  // namespace lastbit
