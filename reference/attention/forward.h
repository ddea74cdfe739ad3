// The true results of a few queries, and how far an honest kernel's may be from them
// (docs/reference/ops/attention.md, "The ranges").
#pragma once

#include "reference/attention/operands.h"

namespace lastbit::ref::attention {

// Of one key-value head in one sequence.
struct KeysAndValues {
  Vectors k;
  Vectors v;
  std::vector<double> quanta = {};  // Of each key, for FP8 scores.
};

struct QueryResult {
  enum class Kind {
    ordinary,
    empty,
    poisoned,   // A visible score is NaN.
    unbounded,  // A score may overflow, or its error leaves nothing to say.
  };

  Kind kind = Kind::ordinary;
  double lse = -kInfinity;
  double lse_error = 0;
  double visible = 0;

  // A kernel may multiply a NaN or an Inf by a weight of 0, or add it to a mask's -Inf.
  bool may_not_be_finite = false;
  bool sees_odd_value = false;  // One that is not finite. It counts as 0 in `o`.
};

struct Forward {
  Forward(const Recipe& recipe, const Vectors& q, std::span<const Sight> sights, const KeysAndValues& keys);

  // Column 0 of the next three is this key. They reach only as far as some query sees.
  int64_t first_key = 0;
  Matrix scores;
  Matrix exponent_errors;  // Of each weight's logarithm, before it is normalised.
  Matrix weights;          // P, before dropout. 0 for a hidden key.

  std::vector<QueryResult> queries;
  Matrix o;
  Matrix o_errors;
};

// The score of a query and a key, from their product.
double score_of(const Recipe& recipe, double product);

// At least exp(error) - 1, and quicker.
inline double growth(double error) {
  return error < 0.5 ? error * (1 + error) : std::expm1(std::min(error, 250.0));
}

// The relative error of a sum of so many products, of which `nonzero` count, in f32 with any rounding.
inline double sum_error(double nonzero, double terms) {
  return (2 * nonzero + 6 * std::ceil(terms / 16) + 40) * kUnitRoundoff;
}

}  // namespace lastbit::ref::attention
