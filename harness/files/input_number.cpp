#include "harness/files/input_number.h"

#include <cmath>
#include <cstdlib>

#include "harness/base/text.h"

namespace lastbit {

std::optional<StoredTensor> as_number(const std::string& word) {
  char* end = nullptr;
  [[maybe_unused]] const double value = std::strtod(word.c_str(), &end);
  if (word.empty() || *end != '\0') return std::nullopt;
  return StoredTensor{nullptr, word, "a number"};
}

Tensor read_number(const StoredTensor& number, const TensorSpec& spec) {
  if (spec.shape.elements() != 1)
    fail("{0} must be {1} here, and {2} is one number. Give it as --input {0}=FILE", spec.name,
         spec.shape.describe(), number.name);
  const Format& format = *spec.format;
  const double value = std::strtod(number.name.c_str(), nullptr);
  const Code code = encode(format, value, Overflow::special);
  const double held = decode(format, code);
  const bool is_exact = held == value || (std::isnan(held) && std::isnan(value));
  const bool is_rounded = !format.is_integer() && held != 0 && std::fabs(value) <= max_finite(format);
  if (!is_exact && !is_rounded)
    fail("{} is of type {}, which cannot hold {}", spec.name, format.name, number.name);
  Tensor tensor(format, spec.shape);
  tensor.set(0, 0, code);
  return tensor;
}

}  // namespace lastbit
