#include "cli/usage.h"

#include <algorithm>

#include "harness/base/text.h"
#include "properties/ops.h"

namespace lastbit::cli {

std::string suggest_setting(const std::vector<std::string>& unexpected,
                            const std::vector<std::string>& words) {
  for (const std::string& option : unexpected) {
    if (!option.starts_with("--")) continue;
    const std::vector<std::string> parts = split(option.substr(2), '=');
    const std::string name = join(split(parts.front(), '-'), "_");
    const auto has_it = [&](const Op& op) { return op.taking({name}).find(name).has_value(); };
    if (name != "preset" && std::ranges::none_of(all_ops(), has_it)) continue;
    const auto at = std::ranges::find(words, option);
    std::string value = "VALUE";
    if (parts.size() > 1) {
      value = parts.back();
    } else if (words.end() - at > 1 && !at[1].starts_with("--")) {
      value = at[1];
    }
    return text(". An op's parameter has no dashes: write {}={}", name, value);
  }
  return "";
}

}  // namespace lastbit::cli
