#pragma once

#include "fuzz/corpus.h"
#include "harness/campaign/campaign.h"

namespace lastbit::fuzz {

// Adds the sources to `into`, and reports all that it then holds. It runs no kernel, and deletes nothing.
void merge(const std::vector<Corpus>& sources, const Corpus& into, Ops ops, Campaign& campaign);

}  // namespace lastbit::fuzz
