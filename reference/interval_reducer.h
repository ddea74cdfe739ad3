// Sums, products, extremes and dot products of a line of intervals.
#pragma once

#include <vector>

#include "reference/interval_sum.h"

namespace lastbit::ref {

// Combines the elements of a line in any order. It keeps room for them, so a thread needs its own.
class IntervalReducer {
 public:
  // The sums and the product have code of their own. Any other kind is a step of two operands that is exact.
  static bool knows(std::string_view kind);
  static bool needs_an_element(std::string_view kind);

  // `kind` must outlive it.
  IntervalReducer(std::string_view kind, const Accumulator& accumulator);

  PackedInterval reduce(Intervals line);
  // reduce() of the first element, of the first two, and so on.
  void scan(Intervals line, std::span<PackedInterval> results);
  // The addend plus the sum of a[i] b[i], also on a tensor core whose factors are in that format.
  PackedInterval dot(Intervals a, Intervals b, PackedInterval addend, const Format& factors);

 private:
  // Returns the index of the first that may be NaN, or the length.
  std::size_t take_terms(Intervals line);

  std::string_view kind_;
  Accumulator accumulator_;
  std::vector<double> lows_;
  std::vector<double> highs_;
};

}  // namespace lastbit::ref
