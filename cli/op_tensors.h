// Every tensor that an op can have, under any one setting.
#pragma once

#include "harness/op.h"

namespace lastbit::cli {

struct PossibleTensor {
  TensorSpec spec;
  std::string format;   // "f32", or "as dtype says".
  std::string setting;  // One that adds it. Empty if the defaults have it.
};

std::vector<PossibleTensor> possible_tensors(const Op& op);

}  // namespace lastbit::cli
