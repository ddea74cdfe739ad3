// Two bugs can fail in the same words. Were the second counted with the first, a mark on the first would hide
// it until the next run. So a failure is counted with a finding only if a mark on that would excuse it.
#pragma once

#include "harness/campaign/marks.h"

namespace lastbit::fuzz {

// For one op on one subject. Safe to call from many threads.
class Lookalikes {
 public:
  Lookalikes(const Space& space, Subject& subject, const CheckOptions& options)
      : marks_(space, subject, options) {}

  // A shrunk finding. Adding it again does nothing.
  void add(const Case& smallest, const Failure& failure);

  // Whether the failure has a cause that no finding has. `test` and `failure` then show that cause alone.
  bool has_other_cause(Case& test, Failure& failure);

  // For shrinking such a failure, which must not slide into one of the findings.
  bool has_part_in(const Case& test, const Verdict& verdict);

 private:
  std::mutex mutex_;
  Marks marks_;
  std::vector<Case> added_;
  // Of findings that fail whatever is taken away. They say nothing of other cases.
  std::set<std::string> vague_signatures_;
};

}  // namespace lastbit::fuzz
