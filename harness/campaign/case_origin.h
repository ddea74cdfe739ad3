// A saved case's `source` names the kernel in which it was found, so that a pass on another is not taken for
// a fix. Version 1 has no field for that, so the words of that sentence are part of the stored format: they
// are written and read here alone, and may not change.
#pragma once

#include "harness/worker/subject.h"

namespace lastbit {

// The name of the subject that stands for whatever kernel made a dump.
inline constexpr const char* kDumpName = "a dump";

std::string describe_source(const SubjectInfo& info, bool is_python, const std::string& origin);

// For a case that was found in somebody else's kernel: which that is, and how to judge it. Else empty.
std::string user_kernel_of(const std::string& source);

// Cuts off, and returns, what a stored sentence ends with if its case was not shrunk to the end.
std::string take_caveat(std::string& source);

}  // namespace lastbit
