// A call with other data at the same addresses, which shows a kernel that remembers an earlier call.
#pragma once

#include "harness/judge/check.h"

namespace lastbit {

// The same call, on data that meets any precondition that its own does.
Case with_other_data(Case test);

// For a case that has passed, and whose first call gave `first`. The data follows from the case, so a saved
// case has this call too.
void call_with_other_data(const Case& test, const Tensors& first, Subject& subject,
                          const CheckOptions& options, Verdict& verdict);

}  // namespace lastbit
