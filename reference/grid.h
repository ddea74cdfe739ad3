// The grid range of a sum (docs/reference/ops/matmul.md). If an accumulator holds every multiple of a step
// that a partial sum can reach, no rounding carries a value past such a multiple. So the result lies between
// the sums of the terms rounded down and up to the step, in any order, grouping and direction of rounding.
#pragma once

#include <span>

#include "reference/format.h"

namespace lastbit::ref {

struct Accumulator {
  int fraction_bits;
  double least_step;  // What is smaller may be flushed.
  double largest;
};

inline constexpr Accumulator kF32Accumulator{23, 0x1p-126, 0x1.fffffep127};
// The FP8 tensor cores of Ada and Hopper.
inline constexpr Accumulator kFp8Accumulator{13, 0x1p-126, 0x1.fff8p127};

// With `runs`, each partial sum is of consecutive terms, but for any order within tiles of 64.
enum class SumOrder { any, runs };

// The largest magnitude that a partial sum of these finite terms can have.
double partial_sum_bound(std::span<const double> lows, std::span<const double> highs, SumOrder order);

// Moves the ends of finite terms outward onto the grid, and returns partial_sum_bound() of the result, which
// the caller compares with the accumulator's `largest`. It is Inf, with the terms as they were, if they are
// more than the accumulator has steps. A tensor core aligns its terms to `largest_term`, where subnormal
// factors make that more than any sum.
double snap_to_grid(std::span<double> lows, std::span<double> highs, const Accumulator& accumulator,
                    double largest_term = 0, SumOrder order = SumOrder::any);

}  // namespace lastbit::ref
