// `lastbit fuzz`: searches for failures until its time is up, and keeps what it learns in a corpus.
#pragma once

#include <atomic>

#include "fuzz/logbook.h"
#include "harness/campaign/campaign.h"

namespace lastbit::fuzz {

struct Target {
  Space space;
  Subject* subject;
  Marks* marks = nullptr;  // If failures are known beyond those of the corpus.
};

struct FuzzOptions {
  double seconds = 0;
  int64_t new_cases = INT64_MAX;  // For each target, beyond those of the corpus.
  std::uint64_t seed = 0;
  int shard = 1;  // From 1.
  int shards = 1;
  const std::atomic<bool>* interrupted = nullptr;
};

// I/N as I and N. An error calls it `name`.
std::pair<int, int> parse_shard(const std::string& name, const std::string& word);

// Adds a run for each target, and a finding for each bug, to the campaign, whose findings folder must be the
// corpus's.
void fuzz(const std::vector<Target>& targets, const Corpus& corpus, Logbook& logbook, Ops ops,
          const FuzzOptions& options, Campaign& campaign);

}  // namespace lastbit::fuzz
