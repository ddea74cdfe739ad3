// What an honest f32 softmax may return (docs/reference/ops/softmax.md, "The fast ranges").
#pragma once

#include "reference/interval.h"
#include "reference/softmax.h"

namespace lastbit::ref {

// Past this |scale * maximum|, the rounding of max * c in a fused x * c - max * c can overflow the
// exponential.
inline constexpr double kLargestSafeScore = 0x1p29;

// The error of exp(top + t) / exp(top), as a logarithm, where `top` is the largest scaled score.
double exponential_error(double top, double t);

// Each range holds the f32 result, before it is rounded to the output's format.
struct SoftmaxRanges {
  std::vector<Interval> p;  // With room for dropout's rescaling.
  Interval lse;
  bool is_coarse = false;     // The budget bounds only the elements that must be 0.
  bool may_overflow = false;  // Any element may also be NaN, and lse and those that need not be 0 may be Inf.
};

// For an ordinary row.
SoftmaxRanges softmax_ranges(std::span<const float> scores, float scale);

struct GradientRange {
  enum class Kind { range, range_or_nan, range_or_not_finite, nan, not_finite, anything };
  Kind kind;
  Interval range = {};
};

std::vector<GradientRange> softmax_backward_ranges(const GradientRow& row);

}  // namespace lastbit::ref
