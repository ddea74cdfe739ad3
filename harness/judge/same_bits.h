// Holds a kernel to the bits of another, and not to the op's reference.
#pragma once

#include "harness/judge/check.h"

namespace lastbit {

// NaNs are equal, and elements that the op leaves open are skipped. Both kernels' guards are checked.
void require_same_bits(const Case& test, Subject& baseline, Subject& subject, const CheckOptions& options,
                       Verdict& verdict);

}  // namespace lastbit
