#include "harness/user_op/edge_shapes.h"

#include <algorithm>
#include <bit>

#include "harness/draw/draw_extents.h"

namespace lastbit {
namespace {

// A tile, or one more or less, or some tiles and a ragged tail.
Value size_near_a_tile(int least_log2, int most_log2, Choices& choices) {
  const Value tile = Value{1} << (least_log2 + choices.below(most_log2 - least_log2 + 1));
  return tile + choices.pick<Value>({0, 0, 1, 1, -1, tile / 2, choices.below(tile)});
}

// With one budget, an extent or two take all of it. But a mix-up of two strides shows only if no extent is 1.
// Returns the extent that is to stay long.
std::size_t draw_all_at_edges(const std::vector<std::size_t>& free, Params& params, Choices& choices) {
  for (const std::size_t i : free)
    params.set(
        i, choices.one_in(2) ? choices.pick({1, 2, 2, 3, 3, 4, 5, 6, 7}) : size_near_a_tile(3, 7, choices));
  const std::size_t longest = choices.one_in(3) ? free.back() : choices.pick(free);
  params.set(longest, size_near_a_tile(3, choices.one_in(4) ? 13 : 9, choices));
  return longest;
}

// Keeps 129, 128 and 127 on their sides of a tile.
Value half_of_size(Value size) {
  return std::has_single_bit<std::uint64_t>(size - 1) ? (size + 1) / 2 : size / 2;
}

void cut_to_cost(const Space& space, const std::vector<std::size_t>& free, std::size_t spared, int64_t most,
                 Params& params) {
  // An extent goes under 4 only when no other can be cut.
  const auto need = [&](std::size_t i) { return std::pair(i != spared && params.at(i) > 3, params.at(i)); };
  while (cost_of(space.fitted(params)) > most) {
    const std::size_t largest = std::ranges::max(free, {}, need);
    if (params.at(largest) <= 2) return;
    params.set(largest, half_of_size(params.at(largest)));
  }
}

// Stated widths may use up any budget. Some cases must still have more rows than a tile.
int64_t room_beside_stated(const Space& space, const std::vector<std::size_t>& free, Params params,
                           Choices& choices) {
  constexpr int64_t kMost = 600'000;
  for (const std::size_t i : free) params.set(i, 1);
  const int64_t least = cost_of(space.fitted(params));
  const int64_t times = choices.pick({2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 9, 9, 18, 36, 72, 144});
  return std::max(std::min(least * times, kMost), least);
}

}  // namespace

void draw_edge_shape(const Space& space, std::size_t bounding, Params& params, Choices& choices) {
  draw_budgeted_extents(space, params, choices);
  std::vector<std::size_t> free;
  double budget = 2;  // What was drawn, had the tensors no fixed sizes in them.
  for (const std::size_t i : space.op->extents()) {
    if (space.is_free(i)) params.set(i, std::max<Value>(params.at(i), 1));
    if (i >= bounding) budget *= static_cast<double>(params.at(i));
    if (!space.is_free(i)) continue;
    if (i >= bounding) free.push_back(i);
    if (i < bounding) params.set(i, size_near_a_tile(1, 18, choices));
  }
  if (free.empty()) return;
  // Rows of one element are degenerate for most ops, and thousands of them say no more than a few.
  if (const std::size_t width = space.op->extents().back();
      free.back() == width && params.at(width) == 1 && budget > 512) {
    params.set(width, 2 + choices.below(3));
    budget *= 2;
  }
  std::size_t spared = space.constraints.size();
  const bool has_many = space.op->extents().size() - bounding > 2;
  if (choices.below(8) >= (has_many ? 3 : 7)) {
    spared = draw_all_at_edges(free, params, choices);
    budget = choices.pick({600, 2000, 6000, 6000, 20'000, 20'000, 50'000, 150'000});
  }
  const auto most = static_cast<int64_t>(std::min(budget, 400'000.0));
  cut_to_cost(space, free, spared, std::max(most, room_beside_stated(space, free, params, choices)), params);
}

}  // namespace lastbit
