// Faults that the values of a plain call do not show (docs/beyond-values.md).
#pragma once

#include "harness/judge/run_once.h"

namespace lastbit {

// A device has no use for a case's thread order, so there it picks the cases that get further calls. It
// survives shrinking and saving, which a count of cases would not.
inline constexpr std::uint32_t kThreadOrderOfExtraChecks = 3;

// For a case whose two plain calls gave `first` and `second`, both acceptable.
void run_extra_checks(const Case& test, const Expectations& want, const Tensors& first, const Tensors& second,
                      Subject& subject, const CheckOptions& options, Verdict& verdict);

}  // namespace lastbit
