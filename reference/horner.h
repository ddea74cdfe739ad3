// A polynomial in f32, by one fused multiply-add for each coefficient after the first.
#pragma once

#include <cmath>
#include <initializer_list>
#include <span>

namespace lastbit::ref {

inline float horner(std::initializer_list<float> highest_first, float x) {
  float value = *highest_first.begin();
  for (const float coefficient : std::span(highest_first).subspan(1)) value = std::fma(value, x, coefficient);
  return value;
}

}  // namespace lastbit::ref
