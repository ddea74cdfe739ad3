// f64 on its bits. Unlike f32, it passes a NaN operand on.
#pragma once

#include <bit>
#include <cmath>
#include <initializer_list>

#include "emulator/ptx/types.h"

namespace lb::ptx {

inline constexpr u64 kWideSign = u64{1} << 63;
inline constexpr u64 kWideNan = 0xFFF8000000000000;

inline double quieted(double x) { return std::bit_cast<double>(std::bit_cast<u64>(x) | u64{1} << 51); }

// The host's result, or the NaN that the GPU gives in its place: that of the first operand that is one.
inline double with_gpu_nan(double result, std::initializer_list<double> operands) {
  if (!std::isnan(result)) return result;
  for (const double operand : operands)
    if (std::isnan(operand)) return quieted(operand);
  return std::bit_cast<double>(kWideNan);
}

}  // namespace lb::ptx
