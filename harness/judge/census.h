// What some of a run's cases have in common that the rest lack: extents, options and layouts.
#pragma once

#include <mutex>
#include <set>

#include "harness/model/case.h"

namespace lastbit {

// A case without its data.
struct Outline {
  explicit Outline(const Case& test);

  Params params;
  std::set<std::string> layouts;  // What is not plain about them, as in "x at an odd address".
};

// A sample of a run's cases. Safe to use from many threads.
class Census {
 public:
  static constexpr std::size_t kMostOutlines = 2048;

  void add(const Outline& outline);

  // "cols = 1 modulo 32 and dtype=bf16". Empty if chance explains all that `some` have in common.
  std::string common_to(const std::vector<Outline>& some) const;

 private:
  mutable std::mutex mutex_;
  std::vector<Outline> all_;
};

}  // namespace lastbit
