// The sizes of a drawn case.
#pragma once

#include "harness/model/space.h"

namespace lastbit {

// By the op's own `draw_extents`, or else by `draw_budgeted_extents`.
void draw_extents(const Space& space, Params& params, Choices& choices);

// Their product keeps to one budget of elements.
void draw_budgeted_extents(const Space& space, Params& params, Choices& choices);

// Multiples of a vector or a tile, as a model's are. With any extent given or tied, or with the op's own
// `draw_extents`, it is `draw_extents`.
void draw_round_extents(const Space& space, Params& params, Choices& choices);

// Over a million elements. False if the space has no room for them.
bool draw_vast_extents(const Space& space, Params& params, Choices& choices);

// For a space that allows few of the calls that are drawn: one of those few, moved towards `wanted`.
Params draw_near(const Space& space, const Params& wanted, Rng& rng);

// An upper estimate of the elements in a drawn main input.
double largest_draw(const Space& space);

}  // namespace lastbit
