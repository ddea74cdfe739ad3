// The steps of interval_arithmetic.h, over arrays and by name.
#pragma once

#include <array>

#include "reference/interval.h"

namespace lastbit::ref {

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

}  // namespace lastbit::ref
