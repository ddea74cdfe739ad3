// All that one element of a matrix product may be, before it is rounded to the output's format.
#pragma once

#include "reference/matmul/factors.h"

namespace lastbit::ref {

struct DotRange {
  double value;  // The true result. The ends equal it if it is NaN or Inf.
  double low;
  double high;
  bool may_not_be_finite = false;
  bool is_open = false;  // Wider than a typical sum of such terms, so that it shows little.
};

// Each product with its scales.
std::vector<double> scaled_terms(const Factors& a, const Factors& b);

DotRange dot_range(const Factors& a, const Factors& b, double bias, const MatmulRecipe& recipe);

}  // namespace lastbit::ref
