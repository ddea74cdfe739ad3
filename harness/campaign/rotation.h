// Lets a run's cases take a kernel's configurations in turn.
#pragma once

#include <algorithm>
#include <vector>

#include "harness/model/config.h"

namespace lastbit {

struct Rotation {
  static constexpr const char* kGiven = "configs";  // The name of the user's own list.

  std::vector<std::string> given = {};
  bool may_autotune = false;

  Config at(std::uint64_t turn) const {
    Config config{.turn = may_autotune ? static_cast<std::uint32_t>(turn) : 0};
    if (!given.empty()) config.named[kGiven] = given[turn % given.size()];
    return config;
  }

  // Whether a saved case is one that this kernel is still meant to take.
  bool allows(const Config& config) const {
    const auto saved = config.named.find(kGiven);
    return saved == config.named.end() || std::ranges::count(given, saved->second) > 0;
  }
};

}  // namespace lastbit
