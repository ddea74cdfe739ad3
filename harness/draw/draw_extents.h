// The sizes of a drawn case.
#pragma once

#include "harness/model/space.h"

namespace lastbit {

void draw_extents(const Space& space, Params& params, Choices& choices);

// Multiples of a vector or a tile, as a model's are. With any extent given, it is `draw_extents`.
void draw_round_extents(const Space& space, Params& params, Choices& choices);

// Over a million elements. False if the space has no room for them.
bool draw_vast_extents(const Space& space, Params& params, Choices& choices);

// An upper estimate of the elements in a drawn main input.
double largest_draw(const Space& space);

}  // namespace lastbit
