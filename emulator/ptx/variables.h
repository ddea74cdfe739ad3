// The memory of a module's __device__ and __constant__ variables.
#pragma once

#include <cstdlib>

#include "emulator/ptx/parse/syntax.h"

namespace lb::ptx {

class Variables {
 public:
  explicit Variables(const Syntax& syntax);

  // These lack a variable that is in another module, or that points to a function.
  std::vector<Variable> all;
  std::map<std::string_view, u64> addresses;

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  std::unique_ptr<void, Free> memory_;
};

}  // namespace lb::ptx
