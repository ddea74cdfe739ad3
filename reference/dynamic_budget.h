// What math=fast allows dynamic_quantize: the error budget of docs/reference/ops/dynamic_quantize.md.
#pragma once

#include <optional>

#include "reference/dynamic_quantize.h"
#include "reference/interval.h"

namespace lastbit::ref {

// Relative errors, with room for the rounding of the doubles that carry them.
inline constexpr double kScaleError = 8 * pow2(-24);
inline constexpr double kElementError = 16 * pow2(-24);

// A quantity as IEEE arithmetic has it, and as arithmetic that flushes f32 subnormals does.
struct Flushable {
  double kept = 0;
  double flushed = 0;
};

// v. Without `smooth`, the factor is 1.
Flushable flushable_value(double x, double factor);

// The f32 scales that a group may get. Nothing where the budget sets no bound. Takes a group that is not
// poisoned.
std::optional<Interval> fast_scales(Flushable amax, const DynamicRecipe& recipe);

struct CodeRange {
  Code low;
  Code high;
};

// The codes that a finite value may get, if its group's f32 scale is one of `scales`.
CodeRange fast_codes(Flushable value, Flushable amax, Interval scales, const DynamicRecipe& recipe);

}  // namespace lastbit::ref
