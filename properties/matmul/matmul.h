// The parts of the description that matmul and grouped_matmul share (docs/reference/ops/matmul.md).
#pragma once

#include "harness/model/probing.h"
#include "properties/matmul/operands.h"

namespace lastbit::matmul {

// All but the name and the help.
Op describe(bool grouped);

void expect(const Call& call, Expectations& want);
std::vector<Fact> explain(const Call& call, const Element& element);

void draw_extents(const Space& space, Params& params, Choices& choices);
bool draw_inputs(const Params& params, Tensors& inputs, Rng& rng);
// Scales of a model's size, and no powers of two.
void fill_usual_scales(Tensor& scales, Rng& rng);

// The input `group`, and what stands in the rows that it marks as padding.
TensorSpec group_spec(const Params& params);
void spoil_padding(const Params& params, Tensors& inputs);

Measurements measure(const Params& call, const Probing::Ask& ask);

}  // namespace lastbit::matmul
