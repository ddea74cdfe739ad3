#pragma once

#include <string>
#include <vector>

namespace lastbit::cli {

// If one of the `unexpected` words spells an op's parameter as an option: ". Write it as to=e4m3". Else
// empty.
std::string suggest_setting(const std::vector<std::string>& unexpected,
                            const std::vector<std::string>& words);

}  // namespace lastbit::cli
