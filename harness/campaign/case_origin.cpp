#include "harness/campaign/case_origin.h"

#include <algorithm>

#include "harness/base/text.h"

namespace lastbit {
namespace {

constexpr std::string_view kPlugin = "the plugin ";
constexpr std::string_view kSubject = ", as ";
constexpr std::string_view kPython = "the Python function ";

}  // namespace

std::string describe_source(const SubjectInfo& info, bool is_python, const std::string& origin) {
  if (!info.plugin.empty()) return text("{}{}{}{}: {}", kPlugin, info.plugin, kSubject, info.name, origin);
  return text("{}{}: {}", is_python ? kPython : "", info.name, origin);
}

std::string user_kernel_of(const std::string& source) {
  if (source.starts_with(kPlugin) && source.find(kSubject) != std::string::npos) {
    const std::string plugin = source.substr(kPlugin.size(), source.find(kSubject) - kPlugin.size());
    return text("{}{}. Add --plugin {} to judge that one", kPlugin, plugin, shell_quote(plugin));
  }
  if (source.starts_with(kPython)) {
    return text("{}. Call lastbit.replay(PATH, FUNCTION) in Python to judge that one",
                source.substr(0, source.find(": ")));
  }
  if (source.starts_with(text("{}: ", kDumpName)))
    return "the kernel behind a dump. Add --plugin, or record it again, to judge that one";
  return "";
}

std::string take_caveat(std::string& source) {
  const std::size_t start = std::min(source.find(';'), source.size());
  std::string caveat = source.substr(start);
  source.resize(start);
  return caveat;
}

}  // namespace lastbit
