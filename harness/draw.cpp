#include "harness/draw.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/fill.h"

namespace lastbit {
namespace {

// The elements that a case may have. Small cases find most bugs soonest, and the rest span many blocks.
constexpr std::array<int64_t, 16> kBudgets{64,   64,   200,  200,  600,    600,    2000,   2000,
                                           6000, 6000, 6000, 6000, 20'000, 20'000, 50'000, 150'000};

// Past what gridDim.y and a 16-bit index can hold.
constexpr int64_t kLongExtent = 65'536;

// Small, of any width, or about to carry out of 32 or 64 bits.
Value draw_seed(Choices& choices) {
  const int64_t style = choices.below(8);
  if (style >= 6) return (style == 6 ? Value{1} << 32 : 0) - 1 - choices.below(32);
  const std::uint64_t bits = choices.bits(choices.pick({1, 4, 8, 8}));
  return static_cast<Value>(style >= 4 ? bits << 32 : bits);
}

// One of the op's own values, or any other of its binade.
Value draw_real(const Param& param, Choices& choices) {
  const Value edge = choices.pick(param.edges);
  if (edge == 0 || !choices.one_in(4)) return edge;
  // A short fraction makes ties.
  const int64_t zeros = choices.one_in(2) ? 17 + choices.below(5) : 0;
  const auto bits = static_cast<std::uint32_t>((edge ^ choices.bits(3) >> 1) >> zeros << zeros);
  const float value = std::bit_cast<float>(bits);
  return value >= param.least && value <= param.most ? bits : edge;
}

// With many options, independent draws would seldom give the plain call, which is the one that users make
// most, or the call with every feature on, in which features meet that were written apart.
enum class Mood { independent, plain, everything_on };

Value draw_free_value(const Param& param, Value fallback, Mood mood, Choices& choices) {
  if (mood == Mood::everything_on) {
    // What other people's kernels get by default is the more lenient, and would hide what this is looking
    // for.
    if (param.foreign_default) return fallback;
    if (param.choices.size() == 2) return choices.one_in(8) ? fallback : 1 - fallback;
  }
  // A default is one of a few choices anyway, and favouring it would starve the combinations of the others.
  const bool favoured =
      param.kind == Param::Kind::integer || (param.choices.empty() && mood == Mood::independent);
  if (choices.below(4) < (mood == Mood::plain ? 3 : favoured ? 1 : 0)) return fallback;
  switch (param.kind) {
    case Param::Kind::choice: return choices.below(std::ssize(param.choices));
    case Param::Kind::seed: return draw_seed(choices);
    case Param::Kind::integer:
      if (!choices.one_in(3)) return choices.pick(param.edges);
      return std::clamp(choices.pick(param.edges) + choices.below(81) - 40, static_cast<Value>(param.least),
                        static_cast<Value>(param.most));
    default: return draw_real(param, choices);
  }
}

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

// One long extent, in any binade up to past kLongExtent. Kernels change strategy with the length of a row,
// and the few lines of these cases make them the cheapest way to reach each.
void draw_thin(const Space& space, const std::vector<std::size_t>& free, Params& params, Choices& choices) {
  const int64_t least = kLongExtent >> choices.pick({6, 5, 4, 3, 2, 2, 1, 1, 1, 0, 0});
  for (const std::size_t i : free) params.set(i, 1);
  params.set(choices.pick(free), 1 + choices.below(least < kLongExtent / 4 ? 4 : 2));
  const std::size_t longest = choices.one_in(3) ? choices.pick(free) : free.front();
  // Mostly early in the binade: that is just past a likely limit, and cheaper.
  const int64_t span = std::min(least, kLongExtent / 2);
  const int64_t step = choices.below(span);
  const int64_t size = least + step * step / span * step / span;
  const std::vector<Value>& tiles = space.op->params[longest].edges;
  const int64_t tile = tiles.empty() || choices.one_in(3) ? 1 : std::min(choices.pick(tiles), least);
  params.set(longest, size / tile * tile + choices.pick({0, 0, 1, -1}));
}

void draw_extents(const Space& space, Params& params, Choices& choices) {
  int64_t budget = choices.pick(kBudgets);
  double given_elements = 1;
  std::vector<std::size_t> free;
  for (std::size_t i = 0; i < space.given.size(); ++i) {
    if (space.op->params[i].kind != Param::Kind::extent) continue;
    const ValueSet& given = space.given[i];
    if (given.empty()) {
      free.push_back(i);
      continue;
    }
    // Half the time among the first values only, which keeps a wide range cheap.
    params.set(i,
               given[choices.below(choices.one_in(2) ? given.size() : std::min<int64_t>(given.size(), 16))]);
    budget = std::max<int64_t>(budget / std::max<Value>(params.at(i), 1), 3);
    given_elements *= static_cast<double>(params.at(i));
  }
  if (free.empty()) return;
  // Whichever extent goes first has the most room. Mostly that is the innermost.
  std::ranges::reverse(free);
  if (choices.one_in(14) && given_elements <= 4) return draw_thin(space, free, params, choices);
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

Params draw_params(const Space& space, Choices& choices) {
  constexpr int kAttempts = 4;
  const Mood mood = space.op->params.size() > 8
                        ? choices.pick({Mood::plain, Mood::independent, Mood::everything_on})
                        : Mood::independent;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Params params(*space.op);
    for (std::size_t i = 0; i < space.given.size(); ++i) {
      const Param& param = space.op->params[i];
      const ValueSet& given = space.given[i];
      if (param.kind == Param::Kind::extent) continue;
      const Value fallback = space.default_at(params, i);
      params.set(i, !given.empty()     ? given[choices.below(given.size())]
                    : space.is_free(i) ? draw_free_value(param, fallback, mood, choices)
                                       : fallback);
    }
    if (space.op->conflict_in(params).empty()) return params;
  }
  return space.simplest();
}

enum class LayoutStyle { contiguous, aligned, one_odd, all_odd };

Layout draw_layout(const Format& format, bool odd, bool padded, Choices& choices) {
  const int64_t per_vector = 16 / unit_bytes(format);
  Layout layout{.pad_rows = padded};
  if (padded && choices.one_in(4)) layout.offset = per_vector * (1 + choices.below(3));
  // A slice of a wider tensor: the fast path, and yet its rows must not be taken for one.
  if (padded && choices.below(3) > 0) layout.gap = per_vector * (1 + choices.below(3));
  if (!odd) return layout;
  // Bit 0 moves the base and bit 1 the pitch: an aligned first row says nothing about the second.
  const int64_t what = 1 + choices.below(3);
  if ((what & 1) != 0) layout.offset = 1 + choices.below(per_vector - 1);
  if ((what & 2) != 0) layout.gap = 1 + choices.below(per_vector + 1);
  return layout;
}

std::map<std::string, Layout> draw_layouts(const Space& space, const TensorSpecs& specs, Choices& choices) {
  using enum LayoutStyle;
  const LayoutStyle style =
      space.layouts == Layouts::contiguous ? contiguous
      : space.layouts == Layouts::aligned
          ? aligned
          : choices.pick({contiguous, contiguous, aligned, aligned, one_odd, one_odd, one_odd, all_odd});
  std::map<std::string, Layout> layouts;
  if (style == contiguous) return layouts;
  const TensorSpec* chosen = &specs[choices.below(std::ssize(specs))];
  for (const TensorSpec& spec : specs) {
    const bool odd = style == all_odd || (style == one_odd && &spec == chosen);
    layouts[spec.name] = draw_layout(*spec.format, odd, style == aligned || !choices.one_in(3), choices);
  }
  return layouts;
}

int64_t draw_position(int64_t extent, Choices& choices) {
  const int64_t where = choices.below(4);
  return where == 0 ? extent - 1 : where == 1 ? 0 : choices.below(extent);
}

// A special value at an end or in any lane, or a run, row or column of zeros among normal ones.
void draw_patch(Tensor& tensor, Choices& choices) {
  const Format& format = tensor.format();
  const Shape& shape = tensor.shape();
  const int64_t line = draw_position(shape.lines(), choices);
  const int64_t col = draw_position(shape.cols, choices);
  const int64_t kind = choices.below(8);
  if (kind < 5) return tensor.set(line, col, choices.pick(special_codes(format)));
  if (kind == 5) return tensor.set(line, col, static_cast<Code>(choices.bits(4)) & format.storage_mask());
  const Code zero = format.has_minus_zero() && choices.one_in(2) ? format.sign_bit() : 0;
  const auto [height, width] = choices.pick<std::pair<int64_t, int64_t>>(
      {{1, 32}, {1, 128}, {1, shape.cols}, {1, shape.cols}, {32, 1}});
  for (int64_t i = line / height * height; i < std::min(round_up(line + 1, height), shape.lines()); ++i) {
    for (int64_t j = col / width * width; j < std::min(round_up(col + 1, width), shape.cols); ++j) {
      tensor.set(i, j, zero);
    }
  }
}

// Gives about half of the tensor to another fill, in bands of rows or of columns.
void mix_in(const Fill& fill, Tensor& tensor, Rng& rng) {
  Tensor other(tensor.format(), tensor.shape());
  fill(other, rng);
  const bool by_lines = tensor.shape().lines() > 1 && !rng.one_in(3);
  const int64_t extent = by_lines ? tensor.shape().lines() : tensor.shape().cols;
  const int64_t band = extent > 128 ? rng.pick({32, 128}) : extent > 32 ? 32 : ceil_div(extent, 2);
  const int64_t phase = rng.below(2);
  tensor.generate([&](int64_t line, int64_t col) {
    return ((by_lines ? line : col) / band % 2 == phase ? other : tensor).at(line, col);
  });
}

Tensor draw_input(const TensorSpec& spec, Values values, Choices& choices) {
  Tensor tensor(*spec.format, spec.shape);
  if (spec.shape.elements() == 0) return tensor;
  // An integer input that has fills of its own is a size or a mask, of which arbitrary bits test little.
  // Large cases are few and dear, and generic bits would turn most of their long rows into NaN.
  const bool prefers_own = spec.format->is_integer() || spec.shape.cols > 8192;
  const bool own = !spec.fills.empty() && choices.below(8) >= (prefers_own ? 1 : 4);
  const std::vector<Fill>& fills = own ? spec.fills : generic_fills();
  const Fill& fill = fills[choices.below(std::ssize(fills))];
  Rng rng(choices.bits(4));
  fill(tensor, rng);
  if (!own && !spec.fills.empty() && !spec.format->is_integer() && choices.one_in(2))
    mix_in(spec.fills[choices.below(std::ssize(spec.fills))], tensor, rng);
  if (own && spec.format->is_integer() && !choices.one_in(4)) return tensor;
  for (int patches = choices.pick({0, 0, 0, 1, 1, 2, 3, 6}); patches > 0; --patches)
    draw_patch(tensor, choices);
  restrict_values(tensor, values);
  return tensor;
}

}  // namespace

Case draw(const Space& space, std::span<const std::uint8_t> bytes) {
  Choices choices(bytes);
  Case drawn{draw_params(space, choices)};
  draw_extents(space, drawn.params, choices);
  const TensorSpecs specs = drawn.specs();
  drawn.layouts = draw_layouts(space, specs, choices);
  drawn.thread_order = static_cast<std::uint32_t>(choices.one_in(2) ? choices.bits(1) : 0);
  for (const TensorSpec& spec : specs) {
    if (spec.is_read()) drawn.inputs.emplace(spec.name, draw_input(spec, space.values, choices));
  }
  return drawn;
}

Case draw(const Space& space, std::uint64_t seed, int64_t index) {
  Rng rng(hash(hash(seed, space.op->name), index));
  std::array<std::uint8_t, kDrawBytes> bytes{};
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(rng.next());
  return draw(space, bytes);
}

double largest_draw(const Space& space) {
  double elements = 1;
  for (std::size_t i = 0; i < space.given.size(); ++i) {
    if (space.op->params[i].kind != Param::Kind::extent) continue;
    elements *= space.given[i].empty() ? 3 : static_cast<double>(space.given[i].at_or_below(INT64_MAX));
  }
  return std::max<double>(elements, 8 * kLongExtent);
}

}  // namespace lastbit
