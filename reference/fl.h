#pragma once

#include "reference/format.h"

namespace lastbit::ref {

// Rounds to f32. A product of two f32 values is exact in a double. A quotient is not, but a double has more
// than twice the bits, so rounding it again gives what one rounding would.
inline double fl(double value) { return round_to(formats::f32, value); }

}  // namespace lastbit::ref
