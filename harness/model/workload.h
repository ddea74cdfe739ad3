// What an op's description says of the calls that models make, for benchmarks.
#pragma once

#include "harness/model/op.h"

namespace lastbit {

struct Workload {
  // NAME=VALUES, each as likely as the next. Names that the op lacks, and values that it refuses, are
  // ignored.
  std::vector<std::string> settings;
  // The bytes of a tensor that a call must read or write, which may be fewer or more than it has.
  std::function<int64_t(const Params&, const TensorSpec&)> traffic;
  bool is_bound_by_memory = true;
};

inline int64_t dense_bytes(const TensorSpec& spec) {
  return spec.shape.lines() * row_bytes(*spec.format, spec.shape.cols);
}

}  // namespace lastbit
