// Which of its configurations, such as sizes of tiles, a kernel is to run in.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lastbit {

// A configuration in its subject's own words, by the name of the list that it is from.
using NamedConfigs = std::map<std::string, std::string>;

struct Config {
  NamedConfigs named = {};
  // Picks from each other list, since only a kernel that runs knows what its autotuners have.
  std::uint32_t turn = 0;

  bool operator==(const Config&) const = default;
};

}  // namespace lastbit
