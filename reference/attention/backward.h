// The true gradients of attention, and how far an honest kernel's may be from them
// (docs/reference/ops/attention.md, "The ranges").
#pragma once

#include "reference/attention/forward.h"

namespace lastbit::ref::attention {

// Rows of a gradient, or of a part of its sum.
struct Gradient {
  Gradient(int64_t rows, int64_t cols) : values(rows, cols), errors(rows, cols), is_unbounded(rows) {}

  Matrix values;
  Matrix errors;
  std::vector<std::uint8_t> is_unbounded;
};

// What multiplies each pair of a query and a key in a gradient's sum.
struct Factors {
  Matrix values;
  Matrix errors;
};

// How many queries share the keys.
struct Sharing {
  int64_t heads;
  int64_t rows;
};

// The part that a few queries have in the gradients.
class Backward {
 public:
  Backward(const Recipe& recipe, Vectors queries, Vectors output_gradients, std::span<const Sight> sights,
           const KeysAndValues& keys, Sharing sharing);

  // Adds it to the keys from `first` to `end`, so that threads can share the keys out.
  void add_to(Gradient& dk, Gradient& dv, int64_t first, int64_t end) const;

  Vectors q;
  Vectors d_o;
  int64_t first_key = 0;  // Column 0 of the factors.
  Factors ds;             // With the scale: dq = ds k and dk = ds^T q.
  Factors kept;           // The weights after dropout: dv = kept^T do.
  Gradient dq;
  bool has_empty_row = false;
  // Something on the way may overflow or is not finite, and a kernel may multiply it by a weight of 0.
  bool may_not_be_finite = false;

 private:
  std::vector<std::pair<int64_t, int64_t>> unbounded_keys_;  // Each from and below.
};

// What flushing and the roundings of partial sums add to the error of every element of a gradient.
double least_gradient_error(const Recipe& recipe, double terms, int64_t heads);

}  // namespace lastbit::ref::attention
