// The search of one op on one instrumented subject: what is covered so far, and what to try next.
#pragma once

#include <memory>
#include <unordered_map>

#include "fuzz/input.h"
#include "harness/base/child_process.h"

namespace lastbit::fuzz {

class Guide {
 public:
  // Without lastbit-guide, it only tells which inputs are worth keeping.
  explicit Guide(std::uint64_t seed);

  bool can_mutate() const { return process_ != nullptr; }
  int64_t blocks_covered() const { return std::ssize(numbers_); }

  bool has_seen(const std::vector<std::uint32_t>& coverage) const;
  void learn(const Input& input, const std::vector<std::uint32_t>& coverage);

  Input mutate();

 private:
  void require(bool connected);

  std::unique_ptr<ChildProcess> process_;
  std::unordered_map<std::uint32_t, std::uint32_t> numbers_;  // libFuzzer's counter for each feature.
};

}  // namespace lastbit::fuzz
