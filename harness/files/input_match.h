// Whether a tensor in a file can be read as one of a call's, and what to tell the user if not.
#pragma once

#include "harness/files/tensor_file.h"

namespace lastbit {

// Integers are how files hold a format that they have no name for: unsigned ones, or int8 and int16, which
// are what PyTorch users view FP8 and bf16 as.
bool can_hold(const Format& stored, const Format& wanted);

Shape folded_shape(const StoredTensor& stored, const Format& format, int rank);

bool matches(const StoredTensor& stored, const TensorSpec& spec);

// Whether `stored` is an input of flags, such as a mask, that NumPy's rule stretches to the main input's
// shape.
bool broadcasts(const StoredTensor& stored, const TensorSpec& spec, const StoredTensor& main);
Tensor read_broadcast(const StoredTensor& stored, const TensorSpec& spec, const StoredTensor& main);

void require_type(const StoredTensor& stored, const TensorSpec& spec);

// Throws unless `stored` can be read as this tensor of a call whose main input is `main`. The error names
// the settings under which it could.
void require_match(const StoredTensor& stored, const TensorSpec& spec, const Params& params,
                   const StoredTensor& main);

}  // namespace lastbit
