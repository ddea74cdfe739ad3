// Turns the failures of a fuzz run into saved, shrunk and grouped findings. Safe to call from many threads.
#pragma once

#include <mutex>

#include "fuzz/bugs.h"
#include "harness/minimize.h"

namespace lastbit::fuzz {

// Where a failure was seen, and how long shrinking it may take.
struct Scene {
  const Space& space;
  Subject& subject;
  MinimizeOptions options;
};

class Triage {
 public:
  explicit Triage(const Campaign& campaign) : campaign_(campaign) {}

  // Saves a failure before it shrinks it, so that a kill loses nothing. True if it is a known failure.
  bool add_failure(const Case& test, const Problem& problem, const std::set<std::string>& variants,
                   const std::string& origin, const Scene& scene);

  // A finding of an earlier run that still fails. Finishes shrinking it, if that run could not.
  void add_earlier(Record record, const Scene& scene);

  int64_t entries() const;
  std::vector<Finding> findings() const;

 private:
  // Returns the entry that the failure ends up in.
  Bugs::Entry& shrink_entry(Bugs::Entry& entry, const Scene& scene, std::unique_lock<std::mutex>& lock);
  void save(Record& record, const Subject& subject) const;

  const Campaign& campaign_;
  mutable std::mutex mutex_;
  Bugs bugs_;
};

// Stores the record as its latest state.
void update(Record& record);

}  // namespace lastbit::fuzz
