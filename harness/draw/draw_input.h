// The data of a drawn case.
#pragma once

#include "harness/model/space.h"

namespace lastbit {

// One of the op's fills or a generic one, with a few special values and runs of zeros in it.
Tensor draw_input(const TensorSpec& spec, Values values, Choices& choices);

// One of the op's fills alone, for a case too dear to be spoilt by a stray NaN.
Tensor draw_aimed_input(const TensorSpec& spec, Values values, Choices& choices);

// By the op's `draw_inputs`. Nothing if it has none, or leaves this case to the fills.
std::optional<Tensors> inputs_drawn_together(const Params& params, Rng& rng);

// What a model would give the op, for every input.
Tensors typical_inputs(const TensorSpecs& specs, Rng& rng);

// Moves an input into what the op is defined on, and what the kernel takes.
void confine(const TensorSpec& spec, Values values, Tensor& input);

}  // namespace lastbit
