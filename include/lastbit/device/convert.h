// Conversions between f32 and the narrower formats. Each hardware instruction has a portable twin here;
// `lastbit sweep` holds whichever was built to the reference on every input.
#pragma once

#include "lastbit/device/simt.h"
#include "lastbit/kernels/cast.h"

namespace lb {

// A sign-magnitude format of 16 bits or fewer, with subnormals.
struct Minifloat {
  lb_format id;
  uint32_t fraction_bits;
  uint32_t bias;
  uint32_t sign_position;
  uint32_t max_code;
  uint32_t nan_code;  // max_code where the format has no NaN.

  LB_HOST_DEVICE constexpr bool has_nan() const { return nan_code != max_code; }
  LB_HOST_DEVICE constexpr bool has_inf() const { return id == LB_E5M2 || id == LB_F16; }
  LB_HOST_DEVICE constexpr bool is_fnuz() const { return id == LB_E4M3FNUZ || id == LB_E5M2FNUZ; }
  LB_HOST_DEVICE constexpr uint32_t emax() const { return (max_code >> fraction_bits) - bias; }

  // The f32 bits of a normal magnitude, continuing past M as if the exponent had no limit.
  LB_HOST_DEVICE constexpr uint32_t f32_bits(uint32_t code) const {
    return (code << (23 - fraction_bits)) + ((127 - bias) << 23);
  }
};

// Takes f16, or an 8-, 6- or 4-bit element format.
LB_HOST_DEVICE constexpr Minifloat minifloat(lb_format id) {
  switch (id) {
    case LB_E4M3: return {id, 3, 7, 7, 0x7E, 0x7F};
    case LB_E5M2: return {id, 2, 15, 7, 0x7B, 0x7F};
    case LB_E4M3FNUZ: return {id, 3, 8, 7, 0x7F, 0x80};
    case LB_E5M2FNUZ: return {id, 2, 16, 7, 0x7F, 0x80};
    case LB_E2M3: return {id, 3, 1, 5, 0x1F, 0x1F};
    case LB_E3M2: return {id, 2, 3, 5, 0x1F, 0x1F};
    case LB_E2M1: return {id, 1, 1, 3, 0x7, 0x7};
    default: return {LB_F16, 10, 15, 15, 0x7BFF, 0x7FFF};
  }
}

// Rounds f32 to a Minifloat, to nearest with ties to even.
struct Encoder {
  Minifloat format;
  uint32_t limit;  // Magnitudes are clamped to these f32 bits first.
  bool saturate;

  // In every format that has a NaN, the code after M is the one that an overflow must give (Inf, else NaN).
  // So saturating or not is only a matter of where to clamp.
  LB_HOST_DEVICE constexpr Encoder(lb_format to, bool saturating)
      : format(minifloat(to)),
        limit(format.f32_bits(format.max_code + (saturating || !format.has_nan() ? 0 : 1))),
        saturate(saturating) {}

  LB_DEVICE uint32_t portable(float value) const {
    const uint32_t dropped_bits = 23 - format.fraction_bits;
    const uint32_t min_normal = (128 - format.bias) << 23;
    const uint32_t magnitude = lesser(magnitude_bits(value), limit);
    const uint32_t binade = greater(magnitude & kInfBits, min_normal);
    // The last bit of `anchor` is worth one step of the target, so the addition does the rounding.
    const uint32_t anchor = binade + (dropped_bits << 23);
    const uint32_t steps = bits_of(float_of(magnitude) + float_of(anchor)) - anchor;
    const uint32_t code = steps + ((binade - min_normal) >> dropped_bits);
    const uint32_t sign = code == 0 && format.is_fnuz() ? 0 : bits_of(value) >> 31 << format.sign_position;
    return magnitude_bits(value) > kInfBits ? format.nan_code : code | sign;
  }

  // Four codes of a one-byte format to each word, the first in the low byte.
  template <int Words>
  LB_DEVICE void to_bytes(const float* values, uint32_t (&words)[Words]) const {
#if LB_PTX_ARCH >= 890
#define LB_CVT_FOUR(type, word, four)                                          \
  asm("{ .reg .b16 low, high; cvt.rn.satfinite." type                          \
      ".f32 low, %2, %1;"                                                      \
      "cvt.rn.satfinite." type ".f32 high, %4, %3; mov.b32 %0, {low, high}; }" \
      : "=r"(word)                                                             \
      : "f"((four)[0]), "f"((four)[1]), "f"((four)[2]), "f"((four)[3]))
    if (saturate && format.id == LB_E4M3) {
#pragma unroll
      for (int i = 0; i < Words; ++i) LB_CVT_FOUR("e4m3x2", words[i], values + 4 * i);
      return;
    }
    if (saturate && format.id == LB_E5M2) {
#pragma unroll
      for (int i = 0; i < Words; ++i) LB_CVT_FOUR("e5m2x2", words[i], values + 4 * i);
      return;
    }
#undef LB_CVT_FOUR
#endif
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      words[i] = 0;
#pragma unroll
      for (int j = 0; j < 4; ++j) words[i] |= portable(values[4 * i + j]) << (8 * j);
    }
  }
};

// Exact. Bits above the sign are ignored.
LB_DEVICE float decode_portable(const Minifloat& format, uint32_t code) {
  const uint32_t magnitude = code & ((1U << format.sign_position) - 1);
  const uint32_t sign = code >> format.sign_position << 31;
  // Moved into f32's fields, the code is its value times 2^(bias - 127), subnormals included.
  const float finite =
      float_of(sign | magnitude << (23 - format.fraction_bits)) * float_of((254 - format.bias) << 23);
  if (format.is_fnuz()) return magnitude == 0 && sign != 0 ? float_of(kNanBits) : finite;
  if (magnitude <= format.max_code) return finite;
  return float_of(format.has_inf() && magnitude == format.max_code + 1 ? sign | kInfBits : kNanBits);
}

// Takes the code in the low half of `code`.
LB_DEVICE float from_f16(uint32_t code) {
#if LB_PTX_ARCH >= 800
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(code)));
  return value;
#else
  return decode_portable(minifloat(LB_F16), code);
#endif
}

// The inverse of Encoder::to_bytes.
template <int Words>
LB_DEVICE void from_bytes(const Minifloat& format, const uint32_t (&words)[Words], float* values) {
#if LB_PTX_ARCH >= 890
  if (format.id == LB_E4M3) {
#pragma unroll
    for (int i = 0; i < 2 * Words; ++i) {
      uint32_t pair;
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;"
          : "=r"(pair)
          : "h"(static_cast<uint16_t>(words[i / 2] >> (i % 2 * 16))));
      values[2 * i] = from_f16(pair);
      values[2 * i + 1] = from_f16(pair >> 16);
    }
    return;
  }
#endif
  if (format.id == LB_E5M2) {  // The high byte of an f16.
#pragma unroll
    for (int i = 0; i < 4 * Words; ++i) values[i] = from_f16(words[i / 4] >> (i % 4 * 8) << 8);
    return;
  }
#pragma unroll
  for (int i = 0; i < 4 * Words; ++i) values[i] = decode_portable(format, words[i / 4] >> (i % 4 * 8));
}

// Two codes, `low` in the low half. Overflow gives Inf.
LB_DEVICE uint32_t to_f16_pair(float low, float high) {
#if LB_PTX_ARCH >= 800
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
#else
  constexpr Encoder encoder(LB_F16, false);
  return encoder.portable(low) | encoder.portable(high) << 16;
#endif
}

LB_DEVICE uint32_t to_bf16_portable(float value) {
  const uint32_t bits = bits_of(value);
  return magnitude_bits(value) > kInfBits ? 0x7FFFU : (bits + 0x7FFFU + (bits >> 16 & 1)) >> 16;
}

LB_DEVICE uint32_t to_bf16_pair(float low, float high) {
#if LB_PTX_ARCH >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
#else
  return to_bf16_portable(low) | to_bf16_portable(high) << 16;
#endif
}

inline constexpr uint32_t kSmallestScaleBits = 0x00400000U;  // 2^-127, an f32 subnormal.

LB_DEVICE float from_e8m0(uint32_t code) {
  return float_of(code == 0 ? kSmallestScaleBits : code == 255 ? kNanBits : code << 23);
}

LB_DEVICE uint32_t to_e8m0(float value, lb_e8m0_round round, bool saturate) {
  const uint32_t magnitude = magnitude_bits(value);
  if (magnitude > kInfBits) return 255;
  if (magnitude <= kSmallestScaleBits) return 0;
  const uint32_t carry = round == LB_E8M0_UP ? 0x7FFFFFU : round == LB_E8M0_NEAREST ? 0x400000U : 0;
  return lesser((magnitude + carry) >> 23, saturate ? 254U : 255U);
}

}  // namespace lb
