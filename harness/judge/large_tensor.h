// Tensors that are larger in a call than in its arena: those with a huge pitch, and those of a stretched
// case.
#pragma once

#include "harness/model/case.h"
#include "harness/worker/subject.h"

namespace lastbit {

// Whether the case has any such tensor. No other case needs the rest of this file.
bool is_large(const Case& test);

// The case as the arena holds it, without its data: each huge pitch is a small one that is equally aligned.
Case held_in_arena(const Case& test);

// One for each tensor that needs it, given where the arena holds them.
std::vector<LargeTensor> plan_large_tensors(const Case& test, const std::vector<Placement>& places);

// The member of Shape in which two shapes of a tensor differ. Null if they are equal.
int64_t Shape::* differing_dimension(const Shape& one, const Shape& other);

}  // namespace lastbit
