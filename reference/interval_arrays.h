// The steps of interval_arithmetic.h and the sums of interval_sum.h, over arrays and by name.
#pragma once

#include <array>
#include <vector>

#include "reference/interval_sum.h"

namespace lastbit::ref {

using Intervals = std::span<const PackedInterval>;

// enclose() of each value. T is float, double, std::int64_t or bool.
template <class T>
void enclose_each(const T* values, std::span<PackedInterval> results);

// The value of each code, for one of all_formats(). T is an unsigned integer of up to 32 bits.
template <class T>
void decode_each(const Format& format, const T* codes, std::span<PackedInterval> results);

// One result for each element of its operands, which are as long as `results` and do not overlap them.
struct IntervalStep {
  using Operands = std::array<const PackedInterval*, 3>;

  std::string_view name;
  int operands;
  void (*run)(const Operands& operands, std::span<PackedInterval> results);
};

std::span<const IntervalStep> interval_steps();

// A cast that a kernel makes, or may make.
struct IntervalCast {
  const Format* to;
  bool is_optional = false;
  bool may_saturate = false;
  bool may_overflow = true;  // To Inf, or to NaN where the format has no Inf.

  Interval operator()(const Interval& x) const;
  void in_place(std::span<PackedInterval> values) const;
};

// Combines the elements of a line in any order. It keeps room for them, so a thread needs its own.
class IntervalReducer {
 public:
  // The sums and the product have code of their own. Any other kind is a step of two operands that is exact.
  static bool knows(std::string_view kind);
  static bool needs_an_element(std::string_view kind);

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
