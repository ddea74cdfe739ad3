// Inputs that aim at the roundings of nvfp4_quantize.
#pragma once

#include "harness/model/op.h"
#include "reference/nvfp4.h"

namespace lastbit {

// Each input is filled without sight of the others. So these two choose among the same few tensor scales,
// and x chooses anew for each block: whichever one a call gets, a share of its blocks is aimed at it.
Fill nvfp4_tensor_scales(const ref::Nvfp4Recipe& recipe);
Fill nvfp4_block_edges(const ref::Nvfp4Recipe& recipe, double budget);

// The tensor scale of standard normal values.
Fill nvfp4_typical_tensor_scale(const ref::Nvfp4Recipe& recipe);

}  // namespace lastbit
