// What an honest f32 softmax may return (docs/ops/softmax.md, "The fast ranges", derives each term).
#pragma once

#include <optional>

#include "reference/softmax.h"

namespace lastbit::ref {

// Holds the f32 result, before it is rounded to the output's format.
struct ResultRange {
  double low;
  double high;
};

struct SoftmaxRanges {
  std::vector<ResultRange> p;  // With room for dropout's rescaling.
  ResultRange lse;
};

// For an ordinary row. Nothing if the budget allows anything.
std::optional<SoftmaxRanges> softmax_ranges(std::span<const float> scores, float scale);

struct GradientRange {
  enum class Kind { range, range_or_nan, range_or_not_finite, nan, not_finite, anything };
  Kind kind;
  ResultRange range = {};
};

std::vector<GradientRange> softmax_backward_ranges(const GradientRow& row);

}  // namespace lastbit::ref
