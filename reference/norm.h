// One row of norm_quantize, up to the value that is quantized (docs/reference/ops/fused.md).
#pragma once

#include <span>
#include <vector>

#include "reference/interval.h"

namespace lastbit::ref {

enum class Norm { rms, layer };

struct NormRow {
  const Format* dtype;
  Norm norm;
  double eps;
  std::vector<double> x;
  std::vector<double> weight;
  std::vector<double> bias = {};      // Empty if there is none,
  std::vector<double> residual = {};  // and so is this.
};

// S, of the terms or of their squares. It does not depend on which thread holds which run of 8.
float order_free_sum(std::span<const float> terms, bool squared);

// h, which is also `residual_out`.
double residual_sum(double x, double residual, const Format& dtype);

// v, by the exact recipe.
std::vector<float> normalized(const NormRow& row);

// What math=fast allows in its place.
std::vector<Interval> fast_normalized(const NormRow& row);

}  // namespace lastbit::ref
