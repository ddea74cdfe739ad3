// From what a user's reference gave on ranges, to the codes that a kernel may return.
#pragma once

#include "harness/model/expectations.h"
#include "reference/interval.h"

namespace lastbit {

// Each is in row-major order. All but `values` may be empty.
struct ReferenceOutput {
  std::span<const double> values;  // From a plain run. With no ranges, they are the only right ones.
  std::span<const ref::PackedInterval> ranges;  // Rounded to the output's format.
  std::span<const bool> unjudged;
  std::span<const bool> kept;  // Left alone, in an output that is updated in place.
};

// `before` is what such an output held. An element whose range is wider than a quarter of its row's largest
// magnitude is left open: the reference is ill-conditioned there, and other algebra may honestly leave it.
void accept_ranges(const ReferenceOutput& output, const Tensor* before, Expected& expected);

}  // namespace lastbit
