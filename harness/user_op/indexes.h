// Inputs that are indexes, lengths or offsets. `bound` is the rule's `below` or `total` in the call at hand.
#pragma once

#include "harness/user_op/user_op.h"

namespace lastbit {

// Why no tensor of this shape and format meets the rule, or empty.
std::string index_conflict(const InputRule& rule, std::optional<int64_t> bound, const TensorSpec& spec);

// Sets the tensor's `own_draw` and `mend`.
void draw_as_indexes(const InputRule& rule, int64_t bound, TensorSpec& spec);

}  // namespace lastbit
