// The shapes at which any GEMM changes its course: tails of tiles, few rows, and sums long enough to split.
#include <algorithm>

#include "properties/matmul/matmul.h"

namespace lastbit::matmul {
namespace {

struct ShapeClass {
  int weight;
  std::array<int64_t, 2> rows;  // From and below, for each of m and n.
  std::array<int64_t, 2> terms;
  int64_t most_elements;  // In a and b together.
};

constexpr std::array<ShapeClass, 8> kShapeClasses{{
    {20, {1, 32}, {1, 128}, 1 << 20},         // Most faults need no size.
    {20, {1, 128}, {16, 1024}, 1 << 20},      // A few tiles.
    {12, {32, 512}, {8, 512}, 1 << 20},       // A few tiles each way.
    {64, {1, 128}, {1024, 65'536}, 1 << 20},  // Too few tiles to fill a GPU, so that k is split.
    {6, {1, 8192}, {8, 4096}, 1 << 20},       // One long side.
    {3, {256, 1024}, {16, 1024}, 1 << 20},    // Enough tiles to be taken in groups.
    {1, {1536, 3072}, {16, 512}, 2 << 20},    // More than one for each multiprocessor.
    {2, {64, 512}, {1024, 32'768}, 3 << 20},  // All three are large.
}};

const ShapeClass& draw_shape_class(Choices& choices) {
  int total = 0;
  for (const ShapeClass& one : kShapeClasses) total += one.weight;
  int64_t left = choices.below(total);
  return *std::ranges::find_if(kShapeClasses,
                               [&](const ShapeClass& one) { return (left -= one.weight) < 0; });
}

// Each binade is as likely as the next.
int64_t draw_length(std::array<int64_t, 2> range, Choices& choices) {
  const int64_t binade = range[0] << choices.below(std::bit_width<std::uint64_t>(range[1] / range[0]) - 1);
  return binade + choices.below(binade);
}

// Whole tiles in each of `splits` parts, and no tail, the shortest, the longest or any.
int64_t with_tail(int64_t length, int64_t vector, int64_t splits, Choices& choices) {
  const int64_t tile = choices.pick({16, 32, 64, 64, 128, 256});
  const int64_t body = length / (tile * splits) * tile * splits;
  const int64_t any = choices.below(tile) / vector * vector;
  const int64_t tail = choices.pick({int64_t{0}, vector, -vector, any});
  return std::max((body == 0 ? length : body + tail) / vector, int64_t{1}) * vector;
}

}  // namespace

void draw_extents(const Space& /*space*/, Params& params, Choices& choices) {
  constexpr int64_t kMostOutputs = 10'000'000;
  const ShapeClass& shape = draw_shape_class(choices);
  int64_t groups = is_grouped(params) ? draw_length({1, choices.one_in(8) ? 256 : 16}, choices) : 1;
  int64_t m = draw_length(shape.rows, choices);
  int64_t n = draw_length(shape.rows, choices);
  int64_t k = draw_length(shape.terms, choices);
  if (groups > 1 && !choices.one_in(4))
    m += std::min<int64_t>(params["group_align"], 256) * choices.below(groups + 1);
  while (m * n > kMostOutputs) (m > n ? m : n) /= 2;
  while ((m + groups * n) * k > shape.most_elements) {
    // The least sizes of the class stay, so the others give way once m and n cannot.
    int64_t& larger = m > groups * n ? m : groups > n ? groups : n;
    (larger >= 2 * shape.rows[0] ? larger : groups > 4 ? groups : k) /= 2;
  }
  // The fastest kernels want rows of whole vectors of 16 bytes. The rows of a are tokens, of any number.
  const int64_t whole_vector = 128 / element_type(params, "dtype").format->storage_bits;
  const int64_t vector = choices.pick({int64_t{1}, whole_vector, whole_vector, 2 * whole_vector});
  const int64_t splits = choices.one_in(2) ? 2 + choices.below(15) : 1;
  params.set("m", with_tail(m, choices.one_in(2) ? vector : 1, 1, choices));
  params.set("n", with_tail(n, vector, 1, choices));
  params.set("k", with_tail(k, vector, splits, choices));
  if (is_grouped(params)) params.set("groups", groups);
  if (choices.one_in(64)) params.set(choices.pick({"m", "n", "k"}), 0);
}

}  // namespace lastbit::matmul
