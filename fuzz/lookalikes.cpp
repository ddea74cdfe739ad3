#include "fuzz/lookalikes.h"

#include <algorithm>

namespace lastbit::fuzz {

void Lookalikes::add(const Case& smallest, const Failure& failure) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(added_, smallest) > 0) return;
  added_.push_back(smallest);
  // Each try at a hang would cost a time-out.
  if (failure.kind == Failure::Kind::timeout || !marks_.add(smallest, {}, {{failure}}))
    vague_signatures_.insert(failure.signature());
}

bool Lookalikes::has_other_cause(Case& test, Failure& failure) {
  const std::scoped_lock lock(mutex_);
  Verdict verdict{{failure}};
  if (added_.empty() || vague_signatures_.contains(failure.signature()) || marks_.excuse(test, verdict))
    return false;
  failure = std::move(verdict.failures.front());
  return true;
}

bool Lookalikes::has_part_in(const Case& test, const Verdict& verdict) {
  const std::scoped_lock lock(mutex_);
  return marks_.has_part_in(test, verdict);
}

}  // namespace lastbit::fuzz
