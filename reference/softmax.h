// Which elements a softmax sees, and the exact recipes (docs/reference/ops/softmax.md). Arithmetic on `float`
// is meant literally: each operation is one IEEE rounding to f32.
#pragma once

#include <span>

#include "reference/dropout.h"

namespace lastbit::ref {

enum class Align { top_left, bottom_right };

struct Visibility {
  bool causal = false;
  Align align = Align::top_left;
  std::int64_t window_left = -1;
  std::int64_t window_right = -1;

  // The visible columns, the mask aside: from the first, and below the second. `length` is the batch's, as
  // given.
  std::pair<std::int64_t, std::int64_t> span(const RowIndex& at, std::int64_t length) const;
  bool shows(const RowIndex& at, std::int64_t length, std::int64_t col) const;
};

enum class RowKind { ordinary, empty, poisoned };

// In a row of scores, a hidden element is -Inf.
RowKind kind_of_row(std::span<const float> scores);

struct SoftmaxRow {
  RowKind kind;
  std::vector<float> p;  // All 0 in an empty row, all NaN in a poisoned one.
  float lse;
};

SoftmaxRow softmax(std::span<const float> scores, float scale);

// The recipe's two approximations.
float softmax_exp2(float f);  // 2^f, for |f| <= 1/2.
float softmax_log(float s);   // ln s, for finite s >= 1.

// One row of the backward pass.
struct GradientRow {
  std::span<const float> y;  // A set sign bit means dropped.
  std::span<const float> dy;
  const float* dp_sum;  // Null if it is not given.
  float scale;
  float rescale;  // fl(1/k)
  bool has_dropout = true;

  bool passes_gradient(std::size_t j) const;
};

std::vector<float> softmax_backward(const GradientRow& row);

}  // namespace lastbit::ref
