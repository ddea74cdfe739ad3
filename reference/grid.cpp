#include "reference/grid.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lastbit::ref {
namespace {

Pair pair_at(std::span<const double> values, std::size_t at) {
  Pair pair{values[at], 0};
  if (at + 1 < values.size()) std::memcpy(&pair, &values[at], sizeof pair);
  return pair;
}

struct Totals {
  double low, high;
  double bound;  // The larger of the positive and the negative total.
};

template <class Down, class Up>
Totals totals_of(std::span<const double> lows, std::span<const double> highs, Down down, Up up) {
  constexpr Pair kZero{};
  Pair low{}, high{}, negative{}, positive{};  // NOLINT(readability-isolate-declaration)
  for (std::size_t i = 0; i < lows.size(); i += 2) {
    const Pair least = down(pair_at(lows, i));
    const Pair most = up(pair_at(highs, i));
    low += least;
    high += most;
    negative += least < kZero ? least : kZero;
    positive += most > kZero ? most : kZero;
  }
  return {low[0] + low[1], high[0] + high[1],
          std::max(positive[0] + positive[1], -(negative[0] + negative[1]))};
}

template <class Down, class Up>
double bound_of(std::span<const double> lows, std::span<const double> highs, SumOrder order, Down down,
                Up up) {
  constexpr std::size_t kTile = 64;
  const double in_any_order = totals_of(lows, highs, down, up).bound;
  if (order == SumOrder::any || lows.size() <= kTile) return in_any_order;
  double least_run = 0;  // Of the runs of tiles that end here.
  double most_run = 0;
  double largest_run = 0;
  double largest_tile = 0;
  for (std::size_t first = 0; first < lows.size(); first += kTile) {
    const std::size_t count = std::min(kTile, lows.size() - first);
    const Totals tile = totals_of(lows.subspan(first, count), highs.subspan(first, count), down, up);
    least_run = std::min(least_run + tile.low, 0.0);
    most_run = std::max(most_run + tile.high, 0.0);
    largest_run = std::max({largest_run, -least_run, most_run});
    largest_tile = std::max(largest_tile, tile.bound);
  }
  return std::min(in_any_order, largest_run + 2 * largest_tile);
}

template <class Round>
void round_each(std::span<double> values, Round round) {
  std::size_t at = 0;
  for (; at + 1 < values.size(); at += 2) {
    const Pair rounded = round(pair_at(values, at));
    std::memcpy(&values[at], &rounded, sizeof rounded);
  }
  if (at < values.size()) values[at] = round(pair_at(values, at))[0];
}

}  // namespace

double partial_sum_bound(std::span<const double> lows, std::span<const double> highs, SumOrder order) {
  const auto as_it_is = [](Pair value) { return value; };
  return bound_of(lows, highs, order, as_it_is, as_it_is);
}

double snap_to_grid(std::span<double> lows, std::span<double> highs, const Accumulator& accumulator,
                    double largest_term, SumOrder order) {
  const double bound = partial_sum_bound(lows, highs, order);
  if (bound == 0) return 0;
  double wider = 0;
  const std::optional<Grid> grid =
      finest_grid(std::max(bound, largest_term), accumulator, [&](const Grid& tried) {
        return wider = bound_of(
                   lows, highs, order, [&](Pair value) { return tried.down(value); },
                   [&](Pair value) { return tried.up(value); });
      });
  if (!grid) return HUGE_VAL;
  round_each(lows, [&](Pair value) { return grid->down(value); });
  round_each(highs, [&](Pair value) { return grid->up(value); });
  return wider;
}

}  // namespace lastbit::ref
