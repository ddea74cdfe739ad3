// Judges outputs that were recorded elsewhere, with no kernel at hand (docs/guides/dumps.md).
#pragma once

#include "harness/campaign/campaign.h"
#include "harness/identify/identify_guess.h"

namespace lastbit {

struct Dump {
  Observation recorded;  // The outputs that were not given are `omitted`.
  std::string label;
  std::vector<std::string> notes = {};  // What was taken from the files unasked, and what was not used.
};

// Both lists are of [NAME=]FILE[:TENSOR]. Whatever recorded them counts as somebody else's kernel.
Dump load_dump(Space space, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);

// Adds one run to the campaign's report, and a finding if an output is wrong.
void check_dump(const Dump& dump, const Space& space, Campaign& campaign);

}  // namespace lastbit
