// The NaN and Inf in a dump, which are usually why it was made. A right kernel passes them on.
#pragma once

#include "harness/identify/identify_guess.h"

namespace lastbit {

// A line for the inputs, and one for each cause of NaN or Inf in each output. Empty if there are none.
std::vector<std::string> describe_nonfinite(const Observation& recorded, const Expectations& want);

}  // namespace lastbit
