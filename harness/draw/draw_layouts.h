// Where the tensors of a drawn case lie.
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

// A usual call is dense, or has one tensor that is not.
std::map<std::string, Layout> draw_layouts(const Space& space, const TensorSpecs& specs, bool is_usual,
                                           Choices& choices);

// Makes every tensor dense but one, which is not aligned. Does nothing if the space restricts a layout.
void misalign_one(const Space& space, Case& test, Choices& choices);

// Likewise, lays the tensors out as the first columns of dense ones that are a whole number of tiles wide.
void pad_rows_to_tiles(const Space& space, Case& test, Choices& choices);

// Once the inputs are drawn: puts outputs in place, and repeats the data where a stride is 0.
void share_memory(const Space& space, Case& test);

// The simplest of these layouts.
Layout simplest_layout(Layouts layouts);

// Gives each tensor the simplest layout that the space allows. Throws if an output cannot be in place.
void lay_out_simply(const Space& space, Case& test);

}  // namespace lastbit
