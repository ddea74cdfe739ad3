// What a finding shows of the inputs, for an op of which only the shapes are known.
#pragma once

#include "harness/model/formula.h"
#include "harness/model/op.h"

namespace lastbit {

struct TensorDims {
  std::string name;
  std::vector<Formula> dims;
};

// The inputs at the wrong element's index, and the rows that lead to it.
std::vector<Fact> explain_by_position(const std::vector<TensorDims>& tensors, const Call& call,
                                      const Element& element);

}  // namespace lastbit
