// The width of an element in memory, by the name that an lb_tensor gives its format, and of a whole tensor.
#pragma once

#include <string_view>

#include "lastbit/plugin.h"

namespace lb {

constexpr int element_bits(std::string_view format) {
  if (format == "e2m1") return 4;
  const std::string_view digits = format.substr(format.size() - 2);
  return digits == "64" ? 64 : digits == "32" ? 32 : digits == "16" ? 16 : 8;
}

// From the first element to the end of the last.
inline size_t bytes_spanned(const lb_tensor& tensor, const lb_view& view) {
  const int bits = element_bits(tensor.format);
  int64_t bytes = (bits + 7) / 8;
  for (int i = 0; i < view.rank; ++i) {
    const int64_t units = bits == 4 && i == view.rank - 1 ? (view.extents[i] + 1) / 2 : view.extents[i];
    if (units == 0) return 0;
    bytes += (units - 1) * view.strides[i];
  }
  return bytes;
}

}  // namespace lb
