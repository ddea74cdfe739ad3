// Faults that the values of a plain call do not show (docs/reference/checks.md).
#pragma once

#include "harness/judge/run_once.h"

namespace lastbit {

// One drawn case in eight gets further calls. The choice rides on the thread order, which survives shrinking
// and saving, as a count of cases would not. Saved cases rely on this rule.
inline bool is_picked_for_extra_checks(const Case& test) { return test.thread_order % 4 == 3; }
inline void pick_for_extra_checks(Case& test) { test.thread_order = 3; }

// For a case whose two plain calls gave `first` and `second`, both acceptable.
void run_extra_checks(const Case& test, const Expectations& want, const Tensors& first, const Tensors& second,
                      Subject& subject, const CheckOptions& options, Verdict& verdict);

}  // namespace lastbit
