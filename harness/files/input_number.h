// NAME=NUMBER in place of a file, for an input of one element. It is a StoredTensor with no file.
#pragma once

#include "harness/files/tensor_file.h"

namespace lastbit {

// Nothing unless all of `word` is a number.
std::optional<StoredTensor> as_number(const std::string& word);

inline bool is_number(const StoredTensor& stored) { return stored.file == nullptr; }

// Rounds to nearest. Throws unless the input has one element, and its format can hold the number.
Tensor read_number(const StoredTensor& number, const TensorSpec& spec);

}  // namespace lastbit
