#include "harness/worker/kernel_trace.h"

#include <vector>

#include "harness/base/text.h"

namespace lastbit {
namespace {

void add_lines(const SourceLines& more, SourceLines& lines) {
  for (const auto& [file, numbers] : more) lines[file].insert(numbers.begin(), numbers.end());
}

// A line with no code does not break a stretch.
std::vector<std::string> idle_stretches(const std::set<int>& lines, const std::set<int>& lines_run) {
  std::vector<std::string> stretches;
  for (auto line = lines.begin(); line != lines.end();) {
    if (lines_run.contains(*line)) {
      ++line;
      continue;
    }
    const int first = *line;
    int last = first;
    for (; line != lines.end() && !lines_run.contains(*line); ++line) last = *line;
    stretches.push_back(first == last ? text("{}", first) : text("{}-{}", first, last));
  }
  return stretches;
}

}  // namespace

KernelTrace& KernelTrace::operator+=(const KernelTrace& other) {
  is_kept |= other.is_kept;
  add_lines(other.lines, lines);
  add_lines(other.lines_run, lines_run);
  if (left_open.empty()) left_open = other.left_open;
  return *this;
}

std::string KernelTrace::describe_lines_not_run() const {
  std::vector<std::string> files;
  for (const auto& [file, numbers] : lines) {
    const auto run = lines_run.find(file);
    const auto stretches = idle_stretches(numbers, run == lines_run.end() ? std::set<int>() : run->second);
    if (!stretches.empty()) files.push_back(file.substr(file.rfind('/') + 1) + ":" + join(stretches));
  }
  return join(files, "; ");
}

}  // namespace lastbit
