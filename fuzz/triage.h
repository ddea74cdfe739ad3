// Turns the failures of a fuzz run into saved, shrunk and grouped findings. Safe to call from many threads.
#pragma once

#include <mutex>

#include "fuzz/corpus_entries.h"
#include "fuzz/lookalikes.h"
#include "harness/shrink/minimize.h"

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

  // Saves a failure before it shrinks it, so that a kill loses nothing.
  void add_failure(Case test, Failure failure, const std::set<std::string>& variants,
                   const std::string& origin, const Scene& scene);

  // A finding of an earlier run that is still open.
  CorpusEntries::Entry& add_earlier(CorpusEntries::Entry entry);
  // For one that a kill left unshrunk, or that the user added.
  void shrink_earlier(CorpusEntries::Entry& entry, const Scene& scene);

  int64_t entries() const;
  std::vector<Finding> findings() const;

 private:
  void shrink_entry(CorpusEntries::Entry& entry, const Scene& scene, std::unique_lock<std::mutex>& lock);
  // Lets go of the lock meanwhile.
  bool has_other_cause(Case& test, Failure& failure, const Scene& scene, std::unique_lock<std::mutex>& lock);
  // Returns the entry of that file.
  CorpusEntries::Entry& save(CorpusEntries::Entry entry, const SubjectInfo& subject);

  const Campaign& campaign_;
  mutable std::mutex mutex_;
  CorpusEntries entries_;
  std::map<std::pair<const Op*, const Subject*>, Lookalikes> lookalikes_;
};

}  // namespace lastbit::fuzz
