#include "trace.h"

namespace lb::ptx {

void Trace::add_launch(const std::shared_ptr<Module>& module, const Kernel& kernel) {
  launched_.emplace(module, &kernel);
}

void Trace::leave_open(const std::string& choice) {
  if (left_open_.empty()) left_open_ = choice;
}

void Trace::finish() {
  constexpr std::size_t kWays = 8;  // The values of a byte of Coverage::branches.
  for (const auto& [module, kernel] : launched_) {
    const Coverage coverage = module->coverage(*kernel);
    // Triton gives one name to all its compilations of a kernel.
    const std::size_t first =
        std::hash<std::string>()(kernel->name + std::to_string(coverage.branches.size()));
    branches_.push_back(static_cast<std::uint32_t>(first));
    for (std::size_t i = 0; i < coverage.branches.size(); ++i) {
      if (coverage.branches[i] != 0)
        branches_.push_back(static_cast<std::uint32_t>(first + kWays * i + coverage.branches[i]));
    }
    for (const bool ran : {true, false}) {
      const std::string* file = nullptr;
      for (const SourceLine& line : ran ? coverage.lines_run : coverage.lines_not_run) {
        if (file == nullptr || *file != line.file) file = &*files_.emplace(line.file).first;
        lines_.push_back({file->c_str(), line.line, ran ? 1 : 0});
      }
    }
  }
  for (const auto& [module, kernel] : launched_) module->forget_coverage();
  launched_.clear();
  trace_ = {branches_.data(), branches_.size(), lines_.data(), lines_.size(),
            left_open_.empty() ? nullptr : left_open_.c_str()};
}

}  // namespace lb::ptx
