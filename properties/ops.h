// The ops that lastbit knows. Each is described in the file of its name.
#pragma once

#include "harness/op.h"

namespace lastbit {

Op cast_op();
Op mx_quantize_op();

Ops all_ops();

}  // namespace lastbit
