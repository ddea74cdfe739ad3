// The ops that lastbit knows: one for each file in properties/ops/, which defines `Op <name>_op()`.
#pragma once

#include "harness/model/op.h"

namespace lastbit {

Ops all_ops();

// The other ops only judge other people's kernels.
bool has_our_kernel(const Op& op);

}  // namespace lastbit
