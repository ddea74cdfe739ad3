// The grid range of a sum (docs/reference/ops/matmul.md). If an accumulator holds every multiple of a step
// that a partial sum can reach, no rounding carries a value past such a multiple. So the result lies between
// the sums of the terms rounded down and up to the step, in any order, grouping and direction of rounding.
#pragma once

#include <algorithm>
#include <optional>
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

// No compiler may reorder a sum of doubles, so loops name their two lanes.
using Pair = double __attribute__((vector_size(16)));

// Adding 1.5 * 2^52 steps rounds to a step.
class Grid {
 public:
  explicit Grid(double step) : step_{step, step}, shift_(step_ * 0x1.8p52) {}

  double step() const { return step_[0]; }
  // Whether the accumulator holds every multiple of the step up to `bound`.
  bool fits(double bound, const Accumulator& accumulator) const {
    return bound < step() * pow2(accumulator.fraction_bits + 1);
  }

  Pair down(Pair value) const {
    const Pair nearest = value + shift_ - shift_;
    return nearest - (nearest > value ? step_ : Pair{});
  }
  Pair up(Pair value) const {
    const Pair nearest = value + shift_ - shift_;
    return nearest + (nearest < value ? step_ : Pair{});
  }

 private:
  Pair step_;
  Pair shift_;
};

// The finest grid that fits, for terms whose partial sums reach `bound`, and bound_on(grid) once they are on
// it. There is none if they are more than the accumulator has steps.
template <class BoundOn>
std::optional<Grid> finest_grid(double bound, const Accumulator& accumulator, const BoundOn& bound_on) {
  // By then the terms are mostly one step each, so that a coarser grid raises the bound as fast as the room.
  constexpr int kMostDoublings = 4;
  double step = std::max(pow2(floor_log2(bound)) * pow2(-accumulator.fraction_bits), accumulator.least_step);
  for (int doublings = 0; doublings <= kMostDoublings; ++doublings, step *= 2) {
    const Grid grid(step);
    if (grid.fits(bound_on(grid), accumulator)) return grid;
  }
  return std::nullopt;
}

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
