// Which terms of a sum of vectors, if lost, doubled or leaked, would give what a kernel gave.
#pragma once

#include <optional>

#include "reference/attention/matrix.h"

namespace lastbit::attention {

struct Terms {
  Terms(std::int64_t count, std::int64_t size) : vectors(count, size), weights(count), is_due(count) {}

  ref::attention::Matrix vectors;
  std::vector<double> weights;  // The sum is divided by the sum of these, if it is a mean.
  std::vector<bool> is_due;
  bool is_mean = false;
  std::int64_t padding = 0;  // The last terms, which stand for the zeros that fill a tile.
};

struct Suspect {
  enum class Fault { lost, doubled, leaked };

  Fault fault;
  std::int64_t first;
  std::int64_t last;
  bool has_rivals = false;  // Other terms fit as well.
};

// `precision` is the relative error of a result that is right.
std::optional<Suspect> find_suspect(const Terms& terms, std::span<const double> got, double precision);

}  // namespace lastbit::attention
