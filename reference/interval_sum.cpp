#include "reference/interval_sum.h"

#include "reference/interval_outward.h"

namespace lastbit::ref {
namespace {

// How far something reaches downward and upward: {-low, high}. One instruction treats both.
using Reach = Pair;

Reach greater_of(Reach a, Reach b) { return a > b ? a : b; }
double furthest(Reach reach) { return std::max(reach[0], reach[1]); }

struct SumTerms {
  std::span<const double> lows;
  std::span<const double> highs;

  std::size_t size() const { return lows.size(); }
  Reach operator[](std::size_t i) const { return Reach{-lows[i], highs[i]}; }
  SumTerms first(std::size_t count) const { return {lows.first(count), highs.first(count)}; }
};

struct SumTotals {
  Reach sum{};
  Reach partial{};  // The furthest that a sum of some of the terms goes.

  void add(Reach term) {
    sum += term;
    partial += greater_of(term, Reach{});
  }
};

// The terms as they are.
struct TrueTotals : SumTotals {
  Reach nearest{};  // The greatest low end, and the least high end negated, or else 0.
  std::int64_t nonzero = 0;
  bool has_nan = false;

  void include(Reach term) {
    add(term);
    nearest = greater_of(-term, nearest);
    nonzero += static_cast<int>(term[0] != 0) | static_cast<int>(term[1] != 0);
    has_nan |= std::isnan(term[0]);
  }
  bool is_finite() const { return !has_nan && std::isfinite(furthest(partial)); }
};

TrueTotals true_totals(const SumTerms& terms) {
  TrueTotals totals;
  for (std::size_t i = 0; i < terms.size(); ++i) totals.include(terms[i]);
  return totals;
}

// The terms, moved outward onto a grid.
struct GridTotals : SumTotals {
  Grid grid;

  void include(Reach term) { add(grid.up(term)); }
};

// For finite terms whose partial sums reach `bound`.
std::optional<GridTotals> grid_totals(const SumTerms& terms, double bound, const Accumulator& accumulator) {
  SumTotals last;
  const std::optional<Grid> grid = finest_grid(bound, accumulator, [&](const Grid& tried) {
    GridTotals totals{{}, tried};
    for (std::size_t i = 0; i < terms.size(); ++i) totals.include(terms[i]);
    last = {totals.sum, totals.partial};
    return furthest(last.partial);
  });
  return grid ? std::optional(GridTotals{last, *grid}) : std::nullopt;
}

// A partial sum that overflows stays infinite, or meets the other Inf.
Interval with_overflow(Reach sum, Reach partial, const Accumulator& accumulator) {
  const auto end = [&](int side) {
    return partial[side] > accumulator.largest ? kInfinity : std::max(sum[side], -accumulator.largest);
  };
  return {0 - end(0), end(1), std::min(partial[0], partial[1]) > accumulator.largest};
}

// With no grid, only signs are left: terms of one sign, rounded to nearest, never give less than half of the
// largest.
Interval sum_of_signs(const TrueTotals& totals, const Accumulator& accumulator, bool to_nearest = true) {
  const bool has_plus_inf = totals.nearest[0] == kInfinity;
  const bool has_minus_inf = totals.nearest[1] == kInfinity;
  if (totals.has_nan || (has_plus_inf && has_minus_inf)) return kMustBeNan;
  const Reach most =
      totals.partial * (1 + rounding_error(totals.nonzero * pow2(23 - accumulator.fraction_bits)));
  if (has_plus_inf) return {kInfinity, kInfinity, most[0] > accumulator.largest};
  if (has_minus_inf) return {-kInfinity, -kInfinity, most[1] > accumulator.largest};
  const auto end = [&](int side) {
    if (totals.partial[side] > 0) return kInfinity;
    const double half = outward::binade(std::min(totals.nearest[side], accumulator.largest));
    return to_nearest && half >= accumulator.least_step ? -half : 0;
  };
  return {0 - end(0), end(1), std::min(most[0], most[1]) > accumulator.largest};
}

Reach outward_f32(Reach reach) { return Reach{enclose(reach[0]).high, enclose(reach[1]).high}; }

Interval sum_on(const std::optional<GridTotals>& on_grid, const TrueTotals& totals,
                const Accumulator& accumulator, bool to_nearest) {
  if (!totals.is_finite() || !on_grid) return sum_of_signs(totals, accumulator, to_nearest);
  Reach sum = on_grid->sum;
  if (to_nearest && accumulator.fraction_bits == kF32Accumulator.fraction_bits) {
    // An addition of two values that are not 0 errs by half a step at most, or flushes its result. The factor
    // is for the rounding of the doubles.
    const auto additions = static_cast<double>(std::max<std::int64_t>(totals.nonzero - 1, 0));
    const double error =
        additions * (on_grid->grid.step() / 2 * (1 + 0x1p-20 + additions * 0x1p-27) + accumulator.least_step);
    const Reach near = outward_f32(totals.sum + error);
    sum = -greater_of(-sum, -near);
  }
  return with_overflow(sum, on_grid->partial, accumulator);
}

Interval sum_in_any_order(const SumTerms& terms, const Accumulator& accumulator, double largest_term,
                          bool to_nearest) {
  const TrueTotals totals = true_totals(terms);
  if (!totals.is_finite()) return sum_of_signs(totals, accumulator, to_nearest);
  const double bound = std::max(furthest(totals.partial), largest_term);
  return sum_on(grid_totals(terms, bound, accumulator), totals, accumulator, to_nearest);
}

Interval rescaled_sum_of(const TrueTotals& totals, double count) {
  if (!totals.is_finite()) return sum_of_signs(totals, kF32Accumulator);
  if (totals.nonzero == 0) return {0, 0};
  const double error =
      rounding_error(count + 1) * (totals.partial[0] + totals.partial[1]) + count * kLeastNormalF32;
  // No rounding changes a sign.
  const Reach sum = totals.partial > 0 ? totals.sum + error : -greater_of(-(totals.sum + error), Reach{});
  return with_overflow(outward_f32(sum), totals.partial + error, kF32Accumulator);
}

}  // namespace

Interval grid_sum(std::span<const double> lows, std::span<const double> highs, const Accumulator& accumulator,
                  double largest_term) {
  return sum_in_any_order({lows, highs}, accumulator, largest_term, false);
}

Interval nearest_sum(std::span<const double> lows, std::span<const double> highs,
                     const Accumulator& accumulator) {
  return sum_in_any_order({lows, highs}, accumulator, 0, true);
}

void nearest_prefix_sums(std::span<const double> lows, std::span<const double> highs,
                         const Accumulator& accumulator, std::span<PackedInterval> sums) {
  const SumTerms terms{lows, highs};
  TrueTotals totals;
  std::optional on_grid = GridTotals{{}, Grid(accumulator.least_step)};
  for (std::size_t i = 0; i < terms.size(); ++i) {
    totals.include(terms[i]);
    if (on_grid && totals.is_finite()) {
      on_grid->include(terms[i]);
      // The step at least doubles each time, so this is rare.
      if (!on_grid->grid.fits(furthest(on_grid->partial), accumulator))
        on_grid = grid_totals(terms.first(i + 1), furthest(totals.partial), accumulator);
    }
    sums[i] = pack(sum_on(on_grid, totals, accumulator, true));
  }
}

Interval rescaled_sum(std::span<const double> lows, std::span<const double> highs) {
  return rescaled_sum_of(true_totals({lows, highs}), lows.size());
}

void rescaled_prefix_sums(std::span<const double> lows, std::span<const double> highs,
                          std::span<PackedInterval> sums) {
  const SumTerms terms{lows, highs};
  TrueTotals totals;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    totals.include(terms[i]);
    sums[i] = pack(rescaled_sum_of(totals, i + 1));
  }
}

}  // namespace lastbit::ref
