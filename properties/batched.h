// Batches for an op on one matrix, with no change to its description.
#pragma once

#include <set>

#include "harness/model/op.h"

namespace lastbit {

// `op`, extended by `batched` and `batch`. With batched=1 each matrix is a call of its own, and every tensor
// gains a first dimension, but for the inputs that all matrices share.
Op with_batches(Op op, std::set<std::string> shared_inputs = {});

}  // namespace lastbit
