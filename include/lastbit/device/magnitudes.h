// Maxima of magnitudes, taken on packed f32, bf16 or f16 codes: magnitudes order as their bits do, with NaN
// on top, and two 16-bit codes then take one instruction.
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

// The larger of each pair of codes.
template <int Bits>
LB_DEVICE uint32_t max_codes(uint32_t a, uint32_t b) {
  if constexpr (Bits == 32) return greater(a, b);
#if LB_PTX_ARCH >= 900
  return __vmaxu2(a, b);
#else
  return greater(a & 0xFFFF0000U, b & 0xFFFF0000U) | greater(a & 0xFFFFU, b & 0xFFFFU);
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
struct Magnitudes {
  static constexpr int kBits = Wide::kBits;
  Packed<kBits> codes;

  static LB_DEVICE Magnitudes of(Packed<kBits> chunk) {
#pragma unroll
    for (uint32_t& word : chunk.word) word &= kBits == 32 ? 0x7FFFFFFFU : 0x7FFF7FFFU;
    return {chunk};
  }

  // Slower, so take it only once largest() has shown a NaN.
  static LB_DEVICE Magnitudes ignoring_nan(const Packed<kBits>& chunk) {
    Floats values;
    Wide{}.unpack(chunk, values);
#pragma unroll
    for (float& value : values) value = magnitude_bits(value) > kInfBits ? 0 : value;
    return of(Wide{}.pack(values));
  }

  // Element by element.
  LB_DEVICE void raise(const Magnitudes& other) {
#pragma unroll
    for (int i = 0; i < Packed<kBits>::kWords; ++i)
      codes.word[i] = max_codes<kBits>(codes.word[i], other.codes.word[i]);
  }

  // As f32 bits.
  LB_DEVICE uint32_t largest() const {
    uint32_t word = codes.word[0];
#pragma unroll
    for (int i = 1; i < Packed<kBits>::kWords; ++i) word = max_codes<kBits>(word, codes.word[i]);
    return widened_bits<Wide>(kBits == 32 ? word : max_codes<kBits>(word, word >> 16));
  }
};

// As f32 bits.
LB_DEVICE uint32_t largest_magnitude(const Floats& values, bool skip_nan) {
  float amax = 0;
  if (skip_nan) {
#pragma unroll
    for (const float value : values) amax = at_least(fabsf(value), amax);
  } else {
#pragma unroll
    for (const float value : values) amax = max_magnitude(amax, value);
  }
  return magnitude_bits(amax);
}

namespace detail {

// Of each pair of 16-bit codes, the larger magnitude, with any sign. Only from sm_86.
template <class Wide, bool SkipNan>
LB_DEVICE uint32_t larger_magnitudes(uint32_t a, [[maybe_unused]] uint32_t b) {
#if LB_PTX_ARCH >= 860
#define LB_MAX(nan, type) asm("max" nan ".xorsign.abs." type " %0, %0, %1;" : "+r"(a) : "r"(b))
  constexpr bool kBf16 = Wide::kMaxBits == Bf16::kMaxBits;
  if constexpr (kBf16 && SkipNan) LB_MAX("", "bf16x2");
  if constexpr (kBf16 && !SkipNan) LB_MAX(".NaN", "bf16x2");
  if constexpr (!kBf16 && SkipNan) LB_MAX("", "f16x2");
  if constexpr (!kBf16 && !SkipNan) LB_MAX(".NaN", "f16x2");
#undef LB_MAX
#endif
  return a;
}

template <class Wide, bool SkipNan, int Chunks>
LB_DEVICE uint32_t largest_magnitude(const Packed<Wide::kBits> (&chunks)[Chunks]) {
  uint32_t largest = 0;
  if constexpr (Wide::kBits == 16 && LB_PTX_ARCH >= 860) {
    const auto larger = [](uint32_t a, uint32_t b) { return larger_magnitudes<Wide, SkipNan>(a, b); };
#pragma unroll
    for (const auto& [word] : chunks)
      largest = larger(largest, larger(larger(word[0], word[1]), larger(word[2], word[3])));
    largest = widened_bits<Wide>(larger(largest, largest >> 16) & 0x7FFFU);
  } else if constexpr (Wide::kBits == 16 && !SkipNan) {
    Magnitudes<Wide> maxima{};
#pragma unroll
    for (const auto& chunk : chunks) maxima.raise(Magnitudes<Wide>::of(chunk));
    largest = maxima.largest();
  } else {
#pragma unroll
    for (const auto& chunk : chunks) {
      Floats values;
      Wide{}.unpack(chunk, values);
      largest = greater(largest, lb::largest_magnitude(values, SkipNan));
    }
  }
  return largest;
}

}  // namespace detail

// The same for packed values.
template <class Wide, int Chunks>
LB_DEVICE uint32_t largest_magnitude(const Packed<Wide::kBits> (&chunks)[Chunks], bool skip_nan) {
  return skip_nan ? detail::largest_magnitude<Wide, true>(chunks)
                  : detail::largest_magnitude<Wide, false>(chunks);
}

}  // namespace lb
