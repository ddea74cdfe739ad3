#include "fuzz/subject_state.h"

#include <filesystem>

namespace lastbit::fuzz {

namespace fs = std::filesystem;

SubjectState SubjectState::on(const SubjectInfo& subject) {
  return {subject.name, subject.plugin,
          subject.plugin.empty() ? "" : fs::absolute(subject.plugin).lexically_normal().string()};
}

SubjectInfo SubjectState::subject() const {
  SubjectInfo info;
  info.name = backend;
  info.plugin = plugin;
  return info;
}

bool SubjectState::has_key_of(const SubjectState& other) const {
  return backend == other.backend && plugin == other.plugin && location == other.location;
}

bool SubjectState::is_on(const SubjectInfo& subject) const {
  if (backend.empty()) return true;
  if (backend != subject.name || plugin.empty() != subject.plugin.empty()) return false;
  std::error_code ignored;
  if (plugin.empty() || fs::equivalent(location.empty() ? plugin : location, subject.plugin, ignored))
    return true;
  // CI may check the project out in another folder each night.
  return !fs::exists(location, ignored) &&
         fs::path(plugin).lexically_normal() == fs::path(subject.plugin).lexically_normal();
}

void SubjectState::join(const SubjectState& other) {
  const int64_t latest_cleared = std::max(cleared, other.cleared);
  if (std::pair(other.failed, other.passes) > std::pair(failed, passes)) *this = other;
  cleared = latest_cleared;
}

}  // namespace lastbit::fuzz
