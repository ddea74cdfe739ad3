// What ran of the kernels, as told by a subject that executes them itself (lastbit/trace.h).
#pragma once

#include <map>
#include <set>
#include <string>

namespace lastbit {

using SourceLines = std::map<std::string, std::set<int>>;  // By file.

struct KernelTrace {
  bool is_kept = false;
  SourceLines lines;  // Those that have code in a kernel which was launched.
  SourceLines lines_run;
  std::string left_open;  // A choice that changed a value, and that only the GPU's assembler makes.

  KernelTrace& operator+=(const KernelTrace& other);

  // "a.cu:3, 7-9; b.h:12". Empty if every line ran.
  std::string describe_lines_not_run() const;
};

}  // namespace lastbit
