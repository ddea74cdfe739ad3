#include "harness/draw/draw_extents.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

namespace lastbit {
namespace {

// The elements that a case may have. Small cases find most bugs soonest, and the rest span many blocks.
constexpr std::array<int64_t, 16> kBudgets{64,   64,   200,  200,  600,    600,    2000,   2000,
                                           6000, 6000, 6000, 6000, 20'000, 20'000, 50'000, 150'000};

// Stated ranges get this many budgets, so that most cases can have a model's widest rows.
constexpr double kRoomForLimits = 4;
constexpr double kLeastRoom = 3;

// Past what gridDim.y and a 16-bit index can hold.
constexpr int64_t kLongExtent = 65'536;

// Enough for more partial results than a block has threads, even if each covers thousands of elements.
constexpr int64_t kVastElements = 1'500'000;

// From 1 to about `limit`: a small size, a multiple of a tile or its neighbour, or most of the room.
int64_t draw_extent(const Param& param, int64_t limit, bool last, Choices& choices) {
  const int64_t style = choices.below(8);
  if (style < 2 || limit < 8) return 1 + choices.below(std::min<int64_t>(limit, style == 0 ? 4 : 72));
  const int64_t room = last || choices.one_in(4) ? limit : std::max<int64_t>(limit >> choices.below(10), 8);
  const int64_t size = room / 2 + choices.below(room / 2) + 1;
  // The first tile is a vector. Rows of whole vectors that fill no larger tile take paths of their own.
  if (style == 2 && !param.edges.empty()) return std::max(size / param.edges[0], int64_t{1}) * param.edges[0];
  const int64_t tile = param.edges.empty() ? 1 : choices.pick(param.edges);
  if (style == 7 || tile > limit) return size;
  return std::max<int64_t>(std::max(size / tile * tile, tile) + choices.pick({0, 0, 1, -1}), 1);
}

// One long extent, in the binade that starts at `least`. Kernels change strategy with the length of a row and
// with a shortage of rows, and the few lines of these cases make them the cheapest way to reach each.
void draw_thin(const Space& space, const std::vector<std::size_t>& free, int64_t least, Params& params,
               Choices& choices) {
  for (const std::size_t i : free) params.set(i, 1);
  const int64_t lines = 1 + choices.below(least < kLongExtent / 4 ? 4 : 2);
  params.set(choices.pick(free), lines);
  const std::size_t longest = choices.one_in(3) ? choices.pick(free) : free.front();
  // Mostly early in the binade: that is just past a likely limit, and cheaper.
  const int64_t span = std::min(least, kLongExtent / 2);
  const int64_t step = choices.below(span);
  const int64_t size = least + step * step / span * step / span;
  const std::vector<Value>& tiles = space.op->params[longest].edges;
  const int64_t tile = tiles.empty() || choices.one_in(3) ? 1 : std::min(choices.pick(tiles), least);
  params.set(longest, size / tile * tile + choices.pick({0, 0, 1, -1}));
}

// A short list names sizes, each of which is wanted. A longer one only limits them.
bool is_a_limit(const ValueSet& given) { return given.size() > 8; }

int64_t least_of(const ValueSet& given) { return given.at_or_above(1).value_or(1); }

// Sets the extents that the user has stated, and returns their product.
double draw_given_extents(const Space& space, int64_t budget, Params& params, Choices& choices) {
  std::vector<std::size_t> limited;
  double elements = 1;
  double room = kRoomForLimits * static_cast<double>(budget);
  for (const std::size_t i : space.op->extents()) {
    const ValueSet& given = space.constraints[i];
    if (given.empty()) continue;
    // Half the time among the first values only, which keeps a wide range cheap.
    params.set(i,
               given[choices.below(choices.one_in(2) ? given.size() : std::min<int64_t>(given.size(), 16))]);
    if (is_a_limit(given)) limited.push_back(i);
    if (!is_a_limit(given)) elements *= static_cast<double>(params.at(i));
    room /= static_cast<double>(is_a_limit(given) ? least_of(given) : std::max<Value>(params.at(i), 1));
  }
  // Whichever goes first has the most room, and at least enough to leave its least value.
  std::ranges::reverse(limited);
  if (limited.size() > 1 && choices.one_in(3))
    std::swap(limited.front(), limited[choices.below(std::ssize(limited))]);
  room = std::max(room, kLeastRoom);
  for (const std::size_t i : limited) {
    const ValueSet& given = space.constraints[i];
    const auto least = static_cast<double>(least_of(given));
    if (const auto limit = static_cast<int64_t>(std::max(room, 1.0) * least); params.at(i) > limit) {
      const int64_t size = draw_extent(space.op->params[i], limit, i == limited.back(), choices);
      params.set(i, given.at_or_below(std::max(size, least_of(given))));
    }
    room /= std::max(static_cast<double>(params.at(i)) / least, 1.0);
    elements *= static_cast<double>(params.at(i));
  }
  return elements;
}

void draw_apart(const Space& space, Params& params, Choices& choices) {
  int64_t budget = choices.pick(kBudgets);
  const double given_elements = draw_given_extents(space, budget, params, choices);
  if (given_elements > 1)
    budget = std::max<int64_t>(static_cast<int64_t>(static_cast<double>(budget) / given_elements), 3);
  std::vector<std::size_t> free = space.op->extents();
  std::erase_if(free, [&](std::size_t i) { return !space.constraints[i].empty(); });
  if (free.empty()) return;
  // Whichever extent goes first has the most room. Mostly that is the innermost.
  std::ranges::reverse(free);
  if (const int64_t style = choices.below(24); style >= 18 && given_elements <= 4) {
    const int64_t shift =
        style >= 21 ? choices.pick({6, 5, 4, 3, 2, 2, 1, 1, 1, 0, 0}) : 7 + choices.below(5);
    return draw_thin(space, free, kLongExtent >> shift, params, choices);
  }
  if (choices.one_in(3)) std::swap(free.front(), free[choices.below(std::ssize(free))]);

  // A shared budget mostly goes to one extent, so some cases split it evenly between the first two.
  const bool square = free.size() > 1 && choices.one_in(4);
  for (const std::size_t i : free) {
    const bool last = i == free.back() || square;
    // Leaves room for a second row: a tail bug often shows only in the row after it.
    const int64_t limit =
        square && i == free.front() ? std::llround(1.3 * std::sqrt(budget)) : budget / (last ? 1 : 2);
    const int64_t size = draw_extent(space.op->params[i], std::max<int64_t>(limit, 2), last, choices);
    params.set(i, size);
    budget /= size;
  }
  if (choices.one_in(32)) params.set(choices.pick(free), 0);
}

// Extents that are equal share what the others leave of a budget.
void draw_tied(const Space& space, std::size_t leader, Params& params, Choices& choices) {
  const ValueSet& given = space.constraints[leader];
  if (given.empty() ? params.at(leader) == 0 : !is_a_limit(given)) return;
  double room = kRoomForLimits * static_cast<double>(choices.pick(kBudgets));
  int equal = 0;
  for (const std::size_t i : space.op->extents()) {
    if (i == leader || (space.ties.contains(i) && space.ties.at(i) == leader)) {
      ++equal;
    } else {
      room /= static_cast<double>(std::max<Value>(params.at(i), 1));
    }
  }
  const auto limit = static_cast<int64_t>(std::max(std::pow(room, 1.0 / equal), kLeastRoom));
  const int64_t size = draw_extent(space.op->params[leader], limit, true, choices);
  params.set(leader, given.empty() ? size : given.at_or_below(std::max(size, least_of(given))));
}

// Where what was given makes an op's own draw much dearer, the other extents pay for it.
void move_into_space(const Space& space, Params& params, Choices& choices) {
  const int64_t most = std::max(2 * cost_of(params), kBudgets.back());
  std::vector<std::size_t> free;
  for (const std::size_t i : space.op->extents()) {
    const ValueSet& given = space.constraints[i];
    if (space.is_free(i)) free.push_back(i);
    if (given.empty() || given.contains(params.at(i))) continue;
    params.set(i, is_a_limit(given) ? given.at_or_below(std::max(params.at(i), least_of(given)))
                                    : given[choices.below(given.size())]);
  }
  while (!free.empty() && cost_of(space.fitted(params)) > most) {
    const std::size_t largest = std::ranges::max(free, {}, [&](std::size_t i) { return params.at(i); });
    if (params.at(largest) <= kLeastRoom) return;
    params.set(largest, ceil_div(params.at(largest), 2));
  }
}

}  // namespace

void draw_extents(const Space& space, Params& params, Choices& choices) {
  if (!space.op->draw_extents) return draw_budgeted_extents(space, params, choices);
  space.op->draw_extents(space, params, choices);
  move_into_space(space, params, choices);
}

void draw_budgeted_extents(const Space& space, Params& params, Choices& choices) {
  draw_apart(space, params, choices);
  for (const auto& [follower, leader] : space.ties) draw_tied(space, leader, params, choices);
  for (const auto& [follower, leader] : space.ties) params.set(follower, params.at(leader));
}

void draw_round_extents(const Space& space, Params& params, Choices& choices) {
  const std::vector<std::size_t> extents = space.op->extents();
  if (space.op->draw_extents ||
      !std::ranges::all_of(extents, [&](std::size_t i) { return space.is_free(i); }))
    return draw_extents(space, params, choices);
  int64_t room = 1 << 15;
  const int64_t unit = choices.pick({16, 16, 128, 512});
  for (const std::size_t i : std::views::reverse(extents)) {
    const bool is_rows = i != extents.back() && i == extents.end()[-2];
    int64_t size = i == extents.back() ? unit * (1 + choices.below(16))
                   : is_rows           ? int64_t{1} << choices.below(8)
                                       : 1 + choices.below(2);
    size = std::min(size, room);
    // Rows are often tokens, of which there may be any number.
    if (is_rows && choices.one_in(2)) size += size / 2 + 1;
    params.set(i, size);
    room = std::max<int64_t>(std::bit_floor<std::uint64_t>(room / size), 2);
  }
}

bool draw_vast_extents(const Space& space, Params& params, Choices& choices) {
  const std::vector<std::size_t> extents = space.op->extents();
  // The widths of real models, few of which are a power of two.
  const int64_t binade = choices.pick({4096, 8192});
  const int64_t round_width = binade + choices.below(binade / 128) * 128;
  const int64_t width = round_width + choices.pick({0, 0, 0, 1, -1});
  int64_t room = kVastElements;
  for (const std::size_t i : std::views::reverse(extents)) {
    const int64_t size = i == extents.back() ? width : std::max<int64_t>(room, 1);
    params.set(i, space.constraints[i].empty() ? size : space.constraints[i].at_or_below(size));
    room /= std::max<Value>(params.at(i), 1);
  }
  return room <= 1;
}

Params draw_near(const Space& space, const Params& wanted, Rng& rng) {
  std::optional<Params> params;
  if (!space.examples.empty()) params = space.clamp(space.examples[rng.below(std::ssize(space.examples))]);
  if (!params) params = space.simplest();
  Params with_options = wanted;
  for (const std::size_t i : space.op->extents()) with_options.set(i, params->at(i));
  params = space.clamp(with_options).value_or(*params);
  const int64_t most = std::max(cost_of(*params), kBudgets.back());
  for (const std::size_t i : space.op->extents()) {
    if (rng.one_in(2)) continue;
    const std::optional<Params> nearer = space.resized(*params, i, std::max<Value>(wanted.at(i), 1));
    if (nearer && cost_of(*nearer) <= most) params = nearer;
  }
  return *params;
}

double largest_draw(const Space& space) {
  double elements = 1;
  for (const std::size_t i : space.op->extents()) {
    const ValueSet& given = space.constraints[space.ties.contains(i) ? space.ties.at(i) : i];
    elements *= given.empty()       ? 3
                : is_a_limit(given) ? kLeastRoom * static_cast<double>(least_of(given))
                                    : static_cast<double>(given.at_or_below(INT64_MAX));
  }
  if (!space.examples.empty())
    elements = std::max(elements, static_cast<double>(cost_of(space.examples.back())));
  return std::max<double>(
      elements, space.op->whole_reduction.empty() ? kRoomForLimits * kBudgets.back() : kVastElements);
}

}  // namespace lastbit
