// The large tier: offsets and sizes that do not fit in 32 bits (docs/reference/checks.md).
#pragma once

#include "harness/campaign/campaign.h"

namespace lastbit {

struct LargeOptions {
  std::uint64_t seed = 0;
  int64_t cases = 400;  // With huge pitches, on the host. The other parts have fewer, in proportion.
};

// Adds a run for each part of the tier that applies to the subject, and notes those that do not.
void run_large(Campaign& campaign, const Space& space, Subject& subject, const LargeOptions& options = {});

}  // namespace lastbit
