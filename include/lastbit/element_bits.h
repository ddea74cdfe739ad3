// The width of an element in memory, by the name that an lb_tensor gives its format.
#pragma once

#include <string_view>

namespace lb {

constexpr int element_bits(std::string_view format) {
  if (format == "e2m1") return 4;
  const std::string_view digits = format.substr(format.size() - 2);
  return digits == "64" ? 64 : digits == "32" ? 32 : digits == "16" ? 16 : 8;
}

}  // namespace lb
