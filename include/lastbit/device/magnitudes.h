// Maxima of magnitudes, taken on packed f32, bf16 or f16 codes: magnitudes order as their bits do, with NaN
// on top, and two 16-bit codes then take one instruction.
#pragma once

#include "lastbit/device/codec.h"

namespace lb {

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
template <class Wide, int Chunks>
LB_DEVICE uint32_t largest_magnitude(const Packed<Wide::kBits> (&chunks)[Chunks], bool skip_nan) {
  auto maxima = Magnitudes<Wide>::of(chunks[0]);
#pragma unroll
  for (int i = 1; i < Chunks; ++i) maxima.raise(Magnitudes<Wide>::of(chunks[i]));
  if (maxima.largest() <= kInfBits || !skip_nan) return maxima.largest();
  uint32_t largest = 0;
#pragma unroll
  for (const auto& chunk : chunks)
    largest = greater(largest, Magnitudes<Wide>::ignoring_nan(chunk).largest());
  return largest;
}

// The same, for values that are unpacked already. Magnitudes<F32> would need registers for its copy of
// them.
LB_DEVICE uint32_t largest_magnitude(const Floats& values, bool skip_nan) {
  float amax = 0;
  if (skip_nan) {
#pragma unroll
    for (const float value : values) amax = fabsf(value) > amax ? fabsf(value) : amax;
  } else {
#pragma unroll
    for (const float value : values) amax = max_magnitude(amax, value);
  }
  return magnitude_bits(amax);
}

}  // namespace lb
