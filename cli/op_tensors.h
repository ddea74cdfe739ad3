// Every tensor that an op can have, under any one setting, as `lastbit ops` lists it.
#pragma once

#include "harness/model/op.h"

namespace lastbit::cli {

struct ListedTensor {
  TensorSpec spec;
  std::string format;   // "f32", or "as dtype says".
  std::string setting;  // One that adds it. Empty if the defaults have it.
};

std::vector<ListedTensor> possible_tensors(const Op& op);

}  // namespace lastbit::cli
