// The parts of the description that attention, attention_backward and paged_attention share
// (docs/reference/ops/attention.md).
#pragma once

#include "properties/attention/geometry.h"

namespace lastbit::attention {

enum class Variant { forward, backward, paged };

// All but the name and the help.
Op describe(Variant variant);

void expect_forward(const Call& call, Expectations& want);
void expect_backward(const Call& call, Expectations& want);
std::vector<Fact> explain(const Call& call, const Element& element);

int64_t cost(const Params& params);
void draw_extents(const Space& space, Params& params, Choices& choices);
bool draw_inputs(const Params& params, Tensors& inputs, Rng& rng);
void spoil_unused(const Params& params, Tensors& inputs);

// The inputs page_table, offsets, lengths and the caches' scales.
TensorSpecs paging_specs(const Params& params);
void draw_paging(const Params& params, Tensors& inputs, Rng& rng);

}  // namespace lastbit::attention
