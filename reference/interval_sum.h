// What a sum may be, in any order and grouping (docs/reference/ranges.md, "Sums").
#pragma once

#include <span>

#include "reference/grid.h"
#include "reference/interval.h"

namespace lastbit::ref {

inline constexpr Accumulator kBf16Accumulator{7, kLeastNormalF32, 0x1.FEp127};
inline constexpr Accumulator kF16Accumulator{10, 0x1p-24, 65504};

// Term i is from lows[i] to highs[i], which may be infinite, or both NaN. A result's ends are f32 values.

// The grid range. It holds for any direction of rounding, and for a tensor core, which cuts its terms. That
// aligns them to the exponent of `largest_term`, if no term or partial sum has a greater one.
Interval grid_sum(std::span<const double> lows, std::span<const double> highs, const Accumulator& accumulator,
                  double largest_term = 0);

// The same, or tighter, for additions that round to nearest.
Interval nearest_sum(std::span<const double> lows, std::span<const double> highs,
                     const Accumulator& accumulator);

// nearest_sum() of the first term, of the first two, and so on.
void nearest_prefix_sums(std::span<const double> lows, std::span<const double> highs,
                         const Accumulator& accumulator, std::span<PackedInterval> sums);

// How far a sum may be from the true one, relative to the sum of its terms' magnitudes, if no term passes
// through more than so many roundings to f32.
inline double rounding_error(double roundings) { return std::expm1(roundings * kUnitRoundoff); }

// An f32 sum whose terms and partial sums may also be multiplied on the way, as in a running mean. It is
// never exact.
Interval rescaled_sum(std::span<const double> lows, std::span<const double> highs);
void rescaled_prefix_sums(std::span<const double> lows, std::span<const double> highs,
                          std::span<PackedInterval> sums);

}  // namespace lastbit::ref
