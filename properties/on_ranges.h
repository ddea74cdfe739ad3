// Built-in ops on inputs that are known only as ranges: a step of a user's reference
// (docs/reference/ranges.md).
#pragma once

#include "harness/model/op.h"
#include "reference/interval.h"

namespace lastbit {

// Tensors by name, dense, with a range for each element.
struct CallOnRanges {
  const Params& params;
  // The inputs. Under an output's name, the scales that the kernel returned, with ref::kAnyValue for those
  // that it did not: where a scale is legal, the codes must go with it.
  std::map<std::string, std::span<const ref::PackedInterval>> given;
  std::map<std::string, std::span<ref::PackedInterval>> outputs;
};

std::vector<std::string> ops_on_ranges();

// Sets the outputs to what math=fast allows for any inputs in these ranges.
void apply_to_ranges(const CallOnRanges& call);

}  // namespace lastbit
