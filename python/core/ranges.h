// What the files of lastbit._core.ranges share.
#pragma once

#include <optional>

#include "harness/base/parallel.h"
#include "python/core/bindings.h"
#include "python/core/ranges_strided.h"
#include "reference/interval.h"

namespace lastbit::python {

inline constexpr std::int64_t kChunk = 512;  // The operands and results of a step stay in the first cache.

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

inline const Format& known_format(const std::string& name) {
  const Format* format = find_format(name);
  if (format == nullptr) fail("there is no format {}", name);
  return *format;
}

// An array of ranges, or one range as an int.
struct RangeOperand {
  ReadArray array;
  std::int64_t single = 0;

  Strided over(const Sizes& sizes) const {
    return array.is_valid() ? ranges_in(array, sizes) : Strided(&single, sizeof single, {}, nullptr, sizes);
  }
};

inline RangeOperand range_operand(nb::handle object) {
  RangeOperand operand;
  if (!nb::try_cast(object, operand.array) && !nb::try_cast(object, operand.single))
    fail("an operand is an array of ranges, or one range as an int");
  return operand;
}

void bind_range_reductions(nb::module_& ranges);

}  // namespace lastbit::python
