// lastbit._core.ranges: range arithmetic over whole arrays. A range travels as an int64 that holds a
// PackedInterval, so that NumPy and PyTorch move, index and broadcast it as one element.
#include "python/core/ranges.h"

#include "properties/on_ranges.h"
#include "reference/interval_arrays.h"

namespace lastbit::python {
namespace {

using ref::PackedInterval;

template <class T>
using Chunk = std::array<T, kChunk>;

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
  const Format& format = known_format(name);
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

void apply_step(const std::string& name, const WriteArray& out, const nb::args& given, const std::string& to,
                bool optional, const std::string& overflow) {
  const std::span<const ref::IntervalStep> steps = ref::interval_steps();
  const auto step = std::ranges::find(steps, name, &ref::IntervalStep::name);
  if (step == steps.end()) fail("there is no step {}", name);
  if (std::cmp_not_equal(given.size(), step->operands))
    fail("{} takes {} operands, not {}", name, step->operands, given.size());
  if (overflow != "special" && overflow != "saturate" && overflow != "either")
    fail("overflow is special, saturate or either, not {}", overflow);
  const ref::IntervalCast cast{to.empty() ? nullptr : &known_format(to), optional, overflow != "special",
                               overflow != "saturate"};

  const Sizes sizes = sizes_of(out);
  std::array<RangeOperand, 3> held;
  std::vector<Strided> operands;
  operands.reserve(held.size());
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
  nb::module_ ranges = module.def_submodule("ranges");
  ranges.def("constant", constant)
      .def("ops", ops_on_ranges)
      .def("apply_op", apply_op, "call"_a, "outputs"_a.noconvert(), "given"_a)
      .def("from_values", from_values)
      .def("from_codes", from_codes)
      .def("from_ends", from_ends)
      .def("ends", ends)
      .def("apply", apply_step, "step"_a, "out"_a.noconvert(), "operands"_a, "to"_a = "",
           "optional"_a = false, "overflow"_a = "special");
  bind_range_reductions(ranges);
}

}  // namespace lastbit::python
