// An array from Python, seen as one run of elements in row-major order, whatever its strides.
#pragma once

#include <nanobind/ndarray.h>

#include <cstring>
#include <span>
#include <vector>

#include "harness/base/text.h"

namespace lastbit::python {

using ReadArray = nanobind::ndarray<nanobind::ro, nanobind::device::cpu>;
using WriteArray = nanobind::ndarray<nanobind::device::cpu>;
using Sizes = std::vector<std::int64_t>;

template <class Array>
Sizes sizes_of(const Array& array) {
  return {array.shape_ptr(), array.shape_ptr() + array.ndim()};
}

std::int64_t product_of(const Sizes& sizes);

class Strided {
 public:
  // Broadcast to `sizes`, by NumPy's rule.
  template <class Array>
  Strided(const Array& array, const Sizes& sizes)
      : Strided(array.data(), array.itemsize(), sizes_of(array), array.stride_ptr(), sizes) {}
  Strided(const void* data, std::size_t element_bytes, const Sizes& own_sizes, const std::int64_t* strides,
          const Sizes& sizes);

  // The elements from `first` on: where they lie if they are adjacent, and else a copy in `room`.
  template <class T>
  const T* read(std::int64_t first, std::int64_t count, T* room) const {
    return static_cast<const T*>(read_bytes(first, count, room));
  }
  void write(std::int64_t first, std::int64_t count, const void* elements) const;

 private:
  struct Dimension {
    std::int64_t size;
    std::int64_t stride;  // In bytes.
  };

  const void* read_bytes(std::int64_t first, std::int64_t count, void* room) const;
  char* address(std::int64_t index) const;

  char* data_;
  std::int64_t element_bytes_;
  std::vector<Dimension> dimensions_;  // Innermost first, with those joined that follow each other in memory.
};

}  // namespace lastbit::python
