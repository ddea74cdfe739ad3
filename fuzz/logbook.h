// Keeps the log of one invocation of `lastbit fuzz` in its corpus.
#pragma once

#include <random>

#include "fuzz/corpus.h"
#include "fuzz/record.h"
#include "harness/base/text.h"

namespace lastbit::fuzz {

class Logbook {
 public:
  Logbook(const Corpus& corpus, int shard, int shards)
      : corpus_(corpus), log_{.runs = {}, .shard = shard, .shards = shards, .started = milliseconds_now()} {
    std::random_device entropy;
    name_ = text("shard-{}-of-{}-{:08x}{:08x}", shard, shards, entropy(), entropy());
  }

  void store(std::vector<Run> runs, std::vector<std::string> not_run) {
    log_.runs = std::move(runs);
    log_.not_run = std::move(not_run);
    log_.updated = std::max(milliseconds_now(), log_.updated + 1);
    corpus_.store_log(name_, log_);
  }

  // This works on a full disk too.
  void withdraw() const { corpus_.remove_log(name_); }

 private:
  const Corpus& corpus_;
  RunLog log_;
  std::string name_;
};

}  // namespace lastbit::fuzz
