// A case under other parameters, with as much of its data as fits.
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

// Each input keeps its start, or its end, in each dimension. What is new is zero.
Case with_params(const Case& from, const Params& params, const PerTensor<Values>& values, bool keep_end);

// As with_params, but an input whose size stays or is multiplied keeps all its elements, in order and evenly
// spaced.
Case folded(const Case& from, const Params& params, const PerTensor<Values>& values);

}  // namespace lastbit
