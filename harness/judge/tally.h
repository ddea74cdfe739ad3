// What a verdict takes from the outputs of a call, whether a kernel has just made them or a dump holds them.
#pragma once

#include "harness/judge/verdict.h"

namespace lastbit {

// Counts the elements that are judged, open and pinned. Outputs that the verdict lists as omitted have none.
void tally_outputs(const Expectations& want, const Tensors& outputs, Verdict& verdict);

// For an op with random choices, once each element has passed: counts them, and adds a failure if a share is
// wrong.
void tally_statistics(const Call& call, std::span<const Call> extra_calls, Verdict& verdict);

}  // namespace lastbit
