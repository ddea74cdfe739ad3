// Reductions, scans, scatters and matrix products of ranges.
#include <numeric>

#include "python/core/ranges.h"
#include "reference/interval_reducer.h"

namespace lastbit::python {
namespace {

using ref::PackedInterval;

ref::IntervalReducer reducer_of(const std::string& kind, const std::string& accumulator) {
  static const std::map<std::string, ref::Accumulator> kAccumulators{{"f32", ref::kF32Accumulator},
                                                                     {"fp8", ref::kFp8Accumulator},
                                                                     {"bf16", ref::kBf16Accumulator},
                                                                     {"f16", ref::kF16Accumulator}};
  if (!ref::IntervalReducer::knows(kind)) fail("there is no reduction {}", kind);
  if (!kAccumulators.contains(accumulator)) fail("there is no accumulator {}", accumulator);
  return {kind, kAccumulators.at(accumulator)};
}

// How many lines of that length make a part that is worth setting up.
std::int64_t lines_a_part(std::int64_t length) {
  return std::max<std::int64_t>(1, 64 * kChunk / (length + 1));
}

std::int64_t last_size(const ReadArray& array, std::size_t from_end = 1) {
  if (array.ndim() < from_end) fail("expected an array of at least {} dimensions", from_end);
  return static_cast<std::int64_t>(array.shape(array.ndim() - from_end));
}

void reduce_lines(const std::string& kind, const WriteArray& out, const ReadArray& x,
                  const std::string& accumulator) {
  const ref::IntervalReducer prototype = reducer_of(kind, accumulator);
  const std::int64_t length = last_size(x);
  Sizes sizes = sizes_of(out);
  const std::int64_t lines = product_of(sizes);
  if (lines > 0 && length == 0 && ref::IntervalReducer::needs_an_element(kind))
    fail("the {} of nothing is not defined", kind);
  const Strided results = ranges_in(out, sizes);
  sizes.push_back(length);
  const Strided terms = ranges_in(x, sizes);
  in_parts(lines, lines_a_part(length), length + 1, [&](std::int64_t first, std::int64_t count) {
    ref::IntervalReducer reducer = prototype;
    std::vector<PackedInterval> room(length);
    std::vector<PackedInterval> totals(count);
    for (std::int64_t i = 0; i < count; ++i)
      totals[i] = reducer.reduce({terms.read((first + i) * length, length, room.data()), room.size()});
    results.write(first, count, totals.data());
  });
}

void scan_lines(const std::string& kind, const WriteArray& out, const ReadArray& x,
                const std::string& accumulator) {
  const ref::IntervalReducer prototype = reducer_of(kind, accumulator);
  const std::int64_t length = last_size(x);
  const Sizes sizes = sizes_of(x);
  if (sizes_of(out) != sizes) fail("a scan's result has the shape of its operand");
  const Strided results = ranges_in(out, sizes);
  const Strided terms = ranges_in(x, sizes);
  if (length == 0) return;
  in_parts(product_of(sizes) / length, lines_a_part(length), length,
           [&](std::int64_t first, std::int64_t count) {
             ref::IntervalReducer reducer = prototype;
             std::vector<PackedInterval> room(length);
             std::vector<PackedInterval> totals(length);
             for (std::int64_t line = first; line < first + count; ++line) {
               reducer.scan({terms.read(line * length, length, room.data()), room.size()}, totals);
               results.write(line * length, length, totals.data());
             }
           });
}

void scatter_ranges(const std::string& kind, const WriteArray& out, const ReadArray& index,
                    const ReadArray& x, bool include_self, const std::string& accumulator) {
  const ref::IntervalReducer prototype = reducer_of(kind, accumulator);
  if (out.ndim() != 1 || index.ndim() != 1) fail("a scatter takes arrays of one dimension");
  const auto slots = static_cast<std::int64_t>(out.size());
  const std::int64_t count = last_size(index);
  const Strided results = ranges_in(out, {slots});
  std::vector<std::int64_t> index_room(count);
  std::vector<PackedInterval> room(count);
  const std::span targets(typed<std::int64_t>(index, {count}, "int64").read(0, count, index_room.data()),
                          count);
  const PackedInterval* values = ranges_in(x, {count}).read(0, count, room.data());

  // A counting sort by slot. It leaves slot s with the terms from starts[s] up to starts[s + 1].
  std::vector<std::int64_t> starts(slots + 1);
  for (const std::int64_t slot : targets) {
    if (slot < 0 || slot >= slots) fail("index {} is outside an array of {} elements", slot, slots);
    ++starts[slot];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<PackedInterval> sorted(count);
  for (std::int64_t i = 0; i < count; ++i) sorted[--starts[targets[i]]] = values[i];

  const std::int64_t mean = count / std::max<std::int64_t>(slots, 1);
  in_parts(slots, lines_a_part(mean), mean + 1, [&](std::int64_t first, std::int64_t some) {
    ref::IntervalReducer reducer = prototype;
    std::vector<PackedInterval> terms;
    for (std::int64_t slot = first; slot < first + some; ++slot) {
      if (starts[slot] == starts[slot + 1]) continue;
      PackedInterval element{};
      terms.assign(sorted.begin() + starts[slot], sorted.begin() + starts[slot + 1]);
      if (include_self) terms.push_back(*results.read(slot, 1, &element));
      element = reducer.reduce(terms);
      results.write(slot, 1, &element);
    }
  });
}

void multiply_matrices(const WriteArray& out, const ReadArray& a, const ReadArray& b, nb::handle addend,
                       const std::string& accumulator, const std::string& factors) {
  const std::string kind = "sum";
  const ref::IntervalReducer prototype = reducer_of(kind, accumulator);
  const Format& format = known_format(factors);
  const Sizes sizes = sizes_of(out);
  const std::int64_t m = last_size(a, 2);
  const std::int64_t n = last_size(b, 2);
  const std::int64_t k = last_size(a);
  if (last_size(b) != k || sizes.size() < 2 || sizes.end()[-2] != m || sizes.back() != n)
    fail("a matrix product takes [..., m, k] and [..., n, k], and gives [..., m, n]");
  const auto lines_of = [&](const ReadArray& matrix, std::int64_t lines) {
    Sizes whole = sizes;
    whole.end()[-2] = lines;
    whole.back() = k;
    return ranges_in(matrix, whole);
  };
  const Strided left = lines_of(a, m);
  const Strided right = lines_of(b, n);
  const RangeOperand held = addend.is_none() ? RangeOperand() : range_operand(addend);
  const Strided addends = held.over(sizes);
  const Strided results = ranges_in(out, sizes);

  // A part goes down the columns of the result. It reads a line of b once, which is often strided.
  in_parts(product_of(sizes), 8 * lines_a_part(k), k + 1, [&](std::int64_t first, std::int64_t count) {
    ref::IntervalReducer reducer = prototype;
    std::vector<PackedInterval> left_room(k);
    std::vector<PackedInterval> right_room(k);
    ref::Intervals column;
    for (std::int64_t i = first; i < first + count; ++i) {
      if (i == first || i % m == 0) column = {right.read(i / m * k, k, right_room.data()), right_room.size()};
      const std::int64_t row = i / (m * n) * m + i % m;
      const std::int64_t at = row * n + i / m % n;
      PackedInterval element{};
      element = reducer.dot({left.read(row * k, k, left_room.data()), left_room.size()}, column,
                            *addends.read(at, 1, &element), format);
      results.write(at, 1, &element);
    }
  });
}

}  // namespace

void bind_range_reductions(nb::module_& ranges) {
  using nb::literals::operator""_a;
  const auto out = "out"_a.noconvert();
  const auto accumulator = "accumulator"_a = "f32";
  ranges.def("reduce", reduce_lines, "kind"_a, out, "x"_a, accumulator)
      .def("scan", scan_lines, "kind"_a, out, "x"_a, accumulator)
      .def("scatter", scatter_ranges, "kind"_a, out, "index"_a, "x"_a, "include_self"_a = true, accumulator)
      .def("matmul", multiply_matrices, out, "a"_a, "b"_a, "addend"_a = nb::none(), accumulator,
           "factors"_a = "f32");
}

}  // namespace lastbit::python
