// MX recipes and blocks for the laws.
#pragma once

#include "properties/laws/generators.h"
#include "reference/mx.h"

namespace lastbit::laws {

inline ref::MxRecipe any_recipe() {
  return {&any_format(kElementFormats), static_cast<ref::ScaleRule>(any_between(0, 3)),
          static_cast<ref::Nonfinite>(any_between(0, 1)), static_cast<ref::ZeroScale>(any_between(0, 1))};
}

// Up to 32 finite f32 values, with their maximum beside a boundary between scales.
inline std::vector<double> any_block(const Format& element) {
  Tensor tensor(formats::f32, Shape::of(1, any_between(1, ref::kMxBlockLength)));
  Rng rng = any_rng();
  scale_edges(element, 1, ref::kMxBlockLength)(tensor, rng);
  std::vector<double> values;
  tensor.for_each([&](int64_t line, int64_t col) { values.push_back(tensor.value(line, col)); });
  return values;
}

}  // namespace lastbit::laws
