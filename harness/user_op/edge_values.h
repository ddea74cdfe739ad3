// Data that aims at what norms, activations, losses and products get wrong, whichever of them an op is.
#pragma once

#include "harness/model/preconditions.h"

namespace lastbit {

// From 0 to extent - 1: an end, a side of a tile's edge, or anywhere.
int64_t edge_position(int64_t extent, Rng& rng);

std::vector<Fill> edge_fills(const Format& format, Values values);

// Ranges are tightest where all inputs are plain together, which separate draws would seldom make them.
std::vector<JointFill> joint_edge_fills(const PerTensor<Values>& values);

}  // namespace lastbit
