// Maxima of magnitudes, taken on packed f32, bf16 or f16 codes, so that two 16-bit codes take one
// instruction.
#pragma once

#include "lastbit/device/codec.h"

namespace lb {

// The greater of the two, or `limit` if `value` is any NaN. A host's fmaxf lets a signalling NaN through.
LB_DEVICE float at_least(float value, float limit) {
#if LB_PTX_ARCH > 0
  return fmaxf(value, limit);
#else
  return value > limit ? value : limit;
#endif
}

// The f32 bits of the code in the low bits of `code`.
template <class Wide>
LB_DEVICE uint32_t widened_bits(uint32_t code) {
  Floats values;
  Wide{}.unpack({{code}}, values);
  return bits_of(values[0]);
}

template <class Wide>
inline constexpr uint32_t kMagnitudeMask = Wide::kBits == 32 ? 0x7FFFFFFFU : 0x7FFF7FFFU;

// Raises each code of `largest` to the magnitude of that in `word`. A maximum starts from 0, and its signs
// are arbitrary until kMagnitudeMask clears them.
template <class Wide, bool SkipNan>
LB_DEVICE uint32_t larger_magnitudes(uint32_t largest, uint32_t word) {
  constexpr bool kBf16 = Wide::kMaxBits == Bf16::kMaxBits;
  if constexpr (Wide::kBits == 32) {
    const float value = float_of(word);
    return bits_of(SkipNan ? at_least(fabsf(value), float_of(largest))
                           : max_magnitude(value, float_of(largest)));
  } else {
#if LB_PTX_ARCH >= 860
#define LB_MAX(nan, type) asm("max" nan ".xorsign.abs." type " %0, %0, %1;" : "+r"(largest) : "r"(word))
    if constexpr (kBf16 && SkipNan) LB_MAX("", "bf16x2");
    if constexpr (kBf16 && !SkipNan) LB_MAX(".NaN", "bf16x2");
    if constexpr (!kBf16 && SkipNan) LB_MAX("", "f16x2");
    if constexpr (!kBf16 && !SkipNan) LB_MAX(".NaN", "f16x2");
#undef LB_MAX
    return largest;
#else
    // Magnitudes order as their bits do, with NaN on top.
    const auto half = [&](int shift) {
      const uint32_t own = word >> shift & 0x7FFFU;
      return greater(largest >> shift & 0x7FFFU, SkipNan && own > (kBf16 ? 0x7F80U : 0x7C00U) ? 0 : own)
             << shift;
    };
    return half(0) | half(16);
#endif
  }
}

// As f32 bits.
template <class Wide, int Chunks>
LB_DEVICE uint32_t largest_magnitude(const Packed<Wide::kBits> (&chunks)[Chunks], bool skip_nan) {
  const auto find = [&]<bool SkipNan>() {
    uint32_t largest = 0;
#pragma unroll
    for (const auto& chunk : chunks) {
#pragma unroll
      for (const uint32_t word : chunk.word) largest = larger_magnitudes<Wide, SkipNan>(largest, word);
    }
    return Wide::kBits == 32 ? largest : larger_magnitudes<Wide, SkipNan>(largest, largest >> 16);
  };
  const uint32_t largest = skip_nan ? find.template operator()<true>() : find.template operator()<false>();
  return widened_bits<Wide>(largest & kMagnitudeMask<Wide>);
}

LB_DEVICE uint32_t largest_magnitude(const Floats& values, bool skip_nan) {
  const Packed<32> chunks[] = {F32{}.pack(values)};
  return largest_magnitude<F32>(chunks, skip_nan);
}

}  // namespace lb
