// What ran in one call, in the form that the harness takes.
#pragma once

#include <set>

#include "device.h"
#include "lastbit/trace.h"

namespace lb::ptx {

class Trace {
 public:
  void add_launch(const std::shared_ptr<Module>& module, const Kernel& kernel);
  void leave_open(const std::string& choice);

  // After the last launch. It takes the modules' coverage, so the next call starts with none.
  void finish();
  const lb_trace& get() const { return trace_; }

 private:
  std::set<std::pair<std::shared_ptr<Module>, const Kernel*>> launched_;
  std::vector<std::uint32_t> branches_;
  std::set<std::string> files_;
  std::vector<lb_line> lines_;
  std::string left_open_;
  lb_trace trace_{};
};

}  // namespace lb::ptx
