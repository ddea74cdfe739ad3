#pragma once

#include "harness/model/tensor.h"

namespace lastbit {

// The start of `whole` in each dimension, or its end. Where `shape` is the larger, zero bits follow.
Tensor cropped(const Tensor& whole, const Shape& shape, bool keep_end = false);

}  // namespace lastbit
