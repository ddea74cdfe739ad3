// A saved case's `source` names the kernel in which it was found, so that a pass on another is not taken for
// a fix.
#pragma once

#include "harness/worker/subject.h"

namespace lastbit {

std::string describe_source(const SubjectInfo& info, bool is_python, const std::string& origin);

// For a case that was found in somebody else's kernel: which that is, and how to judge it. Else empty.
std::string user_kernel_of(const std::string& source);

}  // namespace lastbit
