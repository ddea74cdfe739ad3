// Tensors that are larger in a call than in its arena: those with a huge pitch, and those of a stretched
// case.
#pragma once

#include "harness/model/case.h"
#include "harness/worker/subject.h"

namespace lastbit {

// The pitch at which the arena holds a tensor: the layout's own, or for a huge one a small one that is
// equally aligned.
int64_t arena_pitch(const Layout& layout, const Format& format, int64_t cols);

// One for each tensor that needs it, given where the arena holds them.
std::vector<LargeTensor> plan_large_tensors(const Case& test, const std::vector<Placement>& places);

// The member of Shape in which two shapes of a tensor differ. Null if they are equal.
int64_t Shape::* differing_dimension(const Shape& one, const Shape& other);

}  // namespace lastbit
