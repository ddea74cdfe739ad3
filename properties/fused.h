// Ops that end in a quantizer (docs/reference/ops/fused.md).
#pragma once

#include "harness/model/op.h"
#include "reference/interval.h"

namespace lastbit {

// What an op computes in one row, before the quantizer.
struct FusedValues {
  std::vector<float> (*exact)(const Call&, int64_t row);
  std::vector<ref::Interval> (*fast)(const Call&, int64_t row);
};

// `op`, with `scheme`, the quantizers' parameters, and their outputs ahead of its own. Its `expect` covers
// only its own outputs, and its `explain` only says which inputs an element comes from.
Op ending_in_quantizer(Op op, FusedValues values);

// Values of `dtype`, as many as x has, on the edges of the call's quantizer.
Tensor quantizer_edges(const Params& params, Rng& rng);

// The steps along each extent at which the quantizer's outputs can be cut.
Axes quantizer_axes(const Params& params);

std::vector<Preset> norm_quantize_presets();
std::vector<Preset> glu_quantize_presets();

// Standard normal values, as a Fill.
void fill_usual(Tensor& tensor, Rng& rng);

}  // namespace lastbit
