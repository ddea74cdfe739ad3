// What a run checks, and says, about the preconditions that the user stated for tensors.
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"
#include "harness/worker/subject.h"

namespace lastbit {

// Gives each space the preconditions that concern its op's tensors. Throws if one concerns no tensor of any,
// or if no call of an op can be in place as asked.
void state_preconditions(std::span<Space> spaces, const PerTensor<Values>& values,
                         const PerTensor<Layouts>& layouts, const InPlace& in_place);

// For a saved case, whose path the error names.
void put_in_place(const std::string& path, const InPlace& in_place, Case& test);

// Throws if the space asks for strides, and the subject takes none.
void require_takes_layouts(const Space& space, const SubjectInfo& subject);

// "Layouts not drawn: strided, column_major. To draw all, " and `how`. Empty if all are drawn.
std::string describe_layouts_not_drawn(const Space& space, std::string_view how);

}  // namespace lastbit
