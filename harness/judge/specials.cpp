#include "harness/judge/specials.h"

#include <cmath>

namespace lastbit {

void Specials::add_input(const Tensor& input) {
  if (input.format().is_integer()) return;
  input.for_each([&](int64_t line, int64_t col) {
    const double value = input.value(line, col);
    has_nan |= std::isnan(value);
    has_plus_inf |= value == HUGE_VAL;
    has_minus_inf |= value == -HUGE_VAL;
  });
}

void Specials::add_expected(const Tensor& output) {
  Specials found;
  found.add_input(output);
  expects_nan |= found.has_nan;
  expects_inf |= found.has_inf();
}

bool Specials::is_within(const Specials& other) const {
  return expects_nan <= other.expects_nan && expects_inf <= other.expects_inf && has_nan <= other.has_nan &&
         has_inf() <= other.has_inf();
}

}  // namespace lastbit
