// Inputs that aim at the roundings of nvfp4_quantize.
#pragma once

#include "harness/model/op.h"
#include "reference/nvfp4.h"

namespace lastbit {

// Each input is filled without sight of the others. So these two choose among the same few tensor scales,
// and x chooses anew for each block: whichever one a call gets, a share of its blocks is aimed at it.
TensorSpec nvfp4_tensor_scale_input(const Params& params);
Fill nvfp4_block_edges(const ref::Nvfp4Recipe& recipe, double budget);

}  // namespace lastbit
