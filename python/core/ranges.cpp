// lastbit._core.ranges: range arithmetic over whole arrays. A range travels as an int64 that holds a
// PackedInterval, so that NumPy and PyTorch move, index and broadcast it as one element.
#include <numeric>

#include "harness/base/parallel.h"
#include "properties/on_ranges.h"
#include "python/core/bindings.h"
#include "python/core/ranges_strided.h"
#include "reference/interval_arrays.h"

namespace lastbit::python {
namespace {

using ref::PackedInterval;

constexpr std::int64_t kChunk = 512;  // The operands and results of a step stay in the first cache.

template <class T>
using Chunk = std::array<T, kChunk>;

template <class T, class Array>
Strided typed(const Array& array, const Sizes& sizes, std::string_view type) {
  if (array.dtype() != nb::dtype<T>()) fail("expected an array of {}", type);
  return {array, sizes};
}

template <class Array>
Strided ranges_in(const Array& array, const Sizes& sizes) {
  return typed<std::int64_t>(array, sizes, "ranges, as int64");
}

// Calls work(first, count) on parts of `count` things, on every core if that pays. Taking Python's lock back
// can cost more than a little work does, so that keeps it.
template <class Work>
void in_parts(std::int64_t count, std::int64_t part, std::int64_t elements_each, const Work& work) {
  std::optional<nb::gil_scoped_release> unlocked;
  if (count * elements_each > 8 * kChunk) unlocked.emplace();
  parallel_for((count + part - 1) / part, part * elements_each,
               [&](std::int64_t i) { work(i * part, std::min(part, count - i * part)); });
}

// Sets `out` chunk by chunk, by fill(first, results).
template <class Fill>
void fill_ranges(const WriteArray& out, const Fill& fill) {
  const Sizes sizes = sizes_of(out);
  const Strided results = ranges_in(out, sizes);
  in_parts(product_of(sizes), kChunk, 1, [&](std::int64_t first, std::int64_t count) {
    Chunk<PackedInterval> chunk;
    fill(first, std::span(chunk).first(count));
    results.write(first, count, chunk.data());
  });
}

const Format& format_named(const std::string& name) {
  const Format* format = find_format(name);
  if (format == nullptr) fail("there is no format {}", name);
  return *format;
}

std::int64_t constant(double value) { return std::bit_cast<std::int64_t>(ref::pack(ref::enclose(value))); }

template <class T>
bool try_from_values(const WriteArray& out, const ReadArray& array) {
  if (array.dtype() != nb::dtype<T>()) return false;
  const Strided values(array, sizes_of(out));
  fill_ranges(out, [&](std::int64_t first, std::span<PackedInterval> results) {
    Chunk<T> room;
    ref::enclose_each(values.read(first, std::ssize(results), room.data()), results);
  });
  return true;
}

void from_values(const WriteArray& out, const ReadArray& values) {
  if (!try_from_values<float>(out, values) && !try_from_values<double>(out, values) &&
      !try_from_values<std::int64_t>(out, values) && !try_from_values<bool>(out, values))
    fail("expected an array of float32, float64, int64 or bool");
}

template <class T>
bool try_from_codes(const WriteArray& out, const ReadArray& array, const Format& format) {
  if (array.itemsize() != sizeof(T)) return false;
  const Strided codes(array, sizes_of(out));
  fill_ranges(out, [&](std::int64_t first, std::span<PackedInterval> results) {
    Chunk<T> room;
    ref::decode_each(format, codes.read(first, std::ssize(results), room.data()), results);
  });
  return true;
}

void from_codes(const WriteArray& out, const ReadArray& codes, const std::string& name) {
  const Format& format = format_named(name);
  if (!try_from_codes<std::uint8_t>(out, codes, format) &&
      !try_from_codes<std::uint16_t>(out, codes, format) &&
      !try_from_codes<std::uint32_t>(out, codes, format))
    fail("expected codes of 1, 2 or 4 bytes");
}

// The ends of ranges, and whether each may be NaN, as three arrays.
struct EndArrays {
  Strided lows;
  Strided highs;
  Strided nans;

  template <class Array>
  EndArrays(const Array& low, const Array& high, const Array& nan, const Sizes& sizes)
      : lows(typed<float>(low, sizes, "float32")),
        highs(typed<float>(high, sizes, "float32")),
        nans(typed<bool>(nan, sizes, "bool")) {}
};

struct EndChunks {
  Chunk<float> lows;
  Chunk<float> highs;
  Chunk<bool> nans;
};

void from_ends(const WriteArray& out, const ReadArray& low, const ReadArray& high, const ReadArray& nan) {
  const EndArrays arrays(low, high, nan, sizes_of(out));
  fill_ranges(out, [&](std::int64_t first, std::span<PackedInterval> results) {
    EndChunks room;
    const std::int64_t count = std::ssize(results);
    const float* lows = arrays.lows.read(first, count, room.lows.data());
    const float* highs = arrays.highs.read(first, count, room.highs.data());
    const bool* nans = arrays.nans.read(first, count, room.nans.data());
    for (std::int64_t i = 0; i < count; ++i)
      results[i] = ref::pack(ref::or_nan(ref::hull({lows[i], lows[i]}, {highs[i], highs[i]}), nans[i]));
  });
}

void ends(const WriteArray& low, const WriteArray& high, const WriteArray& nan, const ReadArray& x) {
  const Sizes sizes = sizes_of(low);
  if (sizes_of(high) != sizes || sizes_of(nan) != sizes) fail("the three results differ in shape");
  const EndArrays arrays(low, high, nan, sizes);
  const Strided ranges = ranges_in(x, sizes);
  in_parts(product_of(sizes), kChunk, 1, [&](std::int64_t first, std::int64_t count) {
    Chunk<PackedInterval> room;
    EndChunks chunks;
    const PackedInterval* packed = ranges.read(first, count, room.data());
    for (std::int64_t i = 0; i < count; ++i) {
      const ref::Interval range = ref::unpack(packed[i]);
      chunks.lows[i] = static_cast<float>(range.low);
      chunks.highs[i] = static_cast<float>(range.high);
      chunks.nans[i] = range.may_be_nan;
    }
    arrays.lows.write(first, count, chunks.lows.data());
    arrays.highs.write(first, count, chunks.highs.data());
    arrays.nans.write(first, count, chunks.nans.data());
  });
}

// An array of ranges, or one range as an int.
struct RangeOperand {
  ReadArray array;
  std::int64_t single = 0;

  Strided over(const Sizes& sizes) const {
    return array.is_valid() ? ranges_in(array, sizes) : Strided(&single, sizeof single, {}, nullptr, sizes);
  }
};

RangeOperand range_operand(nb::handle object) {
  RangeOperand operand;
  if (!nb::try_cast(object, operand.array) && !nb::try_cast(object, operand.single))
    fail("an operand is an array of ranges, or one range as an int");
  return operand;
}

void apply_step(const std::string& name, const WriteArray& out, const nb::args& given, const std::string& to,
                bool optional, const std::string& overflow) {
  const std::span<const ref::IntervalStep> steps = ref::interval_steps();
  const auto step = std::ranges::find(steps, name, &ref::IntervalStep::name);
  if (step == steps.end()) fail("there is no step {}", name);
  if (std::cmp_not_equal(given.size(), step->operands))
    fail("{} takes {} operands, not {}", name, step->operands, given.size());
  if (overflow != "special" && overflow != "saturate" && overflow != "either")
    fail("overflow is special, saturate or either, not {}", overflow);
  const ref::IntervalCast cast{to.empty() ? nullptr : &format_named(to), optional, overflow != "special",
                               overflow != "saturate"};

  const Sizes sizes = sizes_of(out);
  std::array<RangeOperand, 3> held;
  std::vector<Strided> operands;
  for (int i = 0; i < step->operands; ++i)
    operands.push_back((held[i] = range_operand(given[i])).over(sizes));
  fill_ranges(out, [&](std::int64_t first, std::span<PackedInterval> results) {
    std::array<Chunk<PackedInterval>, 3> room;
    ref::IntervalStep::Operands chunks{};
    for (int i = 0; i < step->operands; ++i)
      chunks[i] = operands[i].read(first, std::ssize(results), room[i].data());
    step->run(chunks, results);
    if (cast.to != nullptr) cast.in_place(results);
  });
}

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
  const ref::IntervalReducer unused = reducer_of(kind, accumulator);
  const std::int64_t length = last_size(x);
  Sizes sizes = sizes_of(out);
  const std::int64_t lines = product_of(sizes);
  if (lines > 0 && length == 0 && ref::IntervalReducer::needs_an_element(kind))
    fail("the {} of nothing is not defined", kind);
  const Strided results = ranges_in(out, sizes);
  sizes.push_back(length);
  const Strided terms = ranges_in(x, sizes);
  in_parts(lines, lines_a_part(length), length + 1, [&](std::int64_t first, std::int64_t count) {
    ref::IntervalReducer reducer = unused;
    std::vector<PackedInterval> room(length);
    std::vector<PackedInterval> totals(count);
    for (std::int64_t i = 0; i < count; ++i)
      totals[i] = reducer.reduce({terms.read((first + i) * length, length, room.data()), room.size()});
    results.write(first, count, totals.data());
  });
}

void scan_lines(const std::string& kind, const WriteArray& out, const ReadArray& x,
                const std::string& accumulator) {
  const ref::IntervalReducer unused = reducer_of(kind, accumulator);
  const std::int64_t length = last_size(x);
  const Sizes sizes = sizes_of(x);
  if (sizes_of(out) != sizes) fail("a scan's result has the shape of its operand");
  const Strided results = ranges_in(out, sizes);
  const Strided terms = ranges_in(x, sizes);
  if (length == 0) return;
  in_parts(product_of(sizes) / length, lines_a_part(length), length,
           [&](std::int64_t first, std::int64_t count) {
             ref::IntervalReducer reducer = unused;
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
  const ref::IntervalReducer unused = reducer_of(kind, accumulator);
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
    ref::IntervalReducer reducer = unused;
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
  const ref::IntervalReducer unused = reducer_of(kind, accumulator);
  const Format& format = format_named(factors);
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
    ref::IntervalReducer reducer = unused;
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

template <class Element, class Array>
std::map<std::string, std::span<Element>> dense_ranges(const std::map<std::string, Array>& arrays) {
  std::map<std::string, std::span<Element>> spans;
  for (const auto& [name, array] : arrays)
    spans[name] = {reinterpret_cast<Element*>(array.data()), array.size()};
  return spans;
}

template <class Element>
using DenseArrays = std::map<std::string, nb::ndarray<Element, nb::c_contig, nb::device::cpu>>;

void apply_op(const Params& params, const DenseArrays<std::int64_t>& outputs,
              const DenseArrays<const std::int64_t>& given) {
  const nb::gil_scoped_release unlocked;
  apply_to_ranges({params, dense_ranges<const PackedInterval>(given), dense_ranges<PackedInterval>(outputs)});
}

}  // namespace

void bind_ranges(nb::module_& module) {
  using nb::literals::operator""_a;
  const auto out = "out"_a.noconvert();
  const auto accumulator = "accumulator"_a = "f32";
  module.def_submodule("ranges")
      .def("constant", constant)
      .def("ops", ops_on_ranges)
      .def("apply_op", apply_op, "call"_a, "outputs"_a.noconvert(), "given"_a)
      .def("from_values", from_values)
      .def("from_codes", from_codes)
      .def("from_ends", from_ends)
      .def("ends", ends)
      .def("apply", apply_step, "step"_a, out, "operands"_a, "to"_a = "", "optional"_a = false,
           "overflow"_a = "special")
      .def("reduce", reduce_lines, "kind"_a, out, "x"_a, accumulator)
      .def("scan", scan_lines, "kind"_a, out, "x"_a, accumulator)
      .def("scatter", scatter_ranges, "kind"_a, out, "index"_a, "x"_a, "include_self"_a = true, accumulator)
      .def("matmul", multiply_matrices, out, "a"_a, "b"_a, "addend"_a = nb::none(), accumulator,
           "factors"_a = "f32");
}

}  // namespace lastbit::python
