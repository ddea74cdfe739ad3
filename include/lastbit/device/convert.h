// Conversions between f32 and the narrower formats. Each hardware instruction has a portable twin here;
// `lastbit sweep` holds whichever was built to the reference on every input.
#pragma once

#include "lastbit/device/fp8_instructions.h"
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

// Reaches any one-byte format, saturating or not, through two saturating conversions to a carrier: whichever
// of E4M3 and E5M2 has the same fraction bits. Scaled by `scale`, the target's subnormals fall on the
// carrier's, so the codes agree until the carrier saturates. At a quarter of it they are two binades short,
// and go on past the target's M. The rest is done on four codes at a time.
struct Carrier {
  lb_format id;
  float scale;
  uint32_t sign_shift;
  // Each of these is a byte, four times over. Adding a `to_` sets the top bit of the codes that it names.
  uint32_t two_binades;
  uint32_t to_overflow;
  uint32_t to_nan;
  uint32_t limit;
  uint32_t nan;
  uint32_t signed_zero;

  static constexpr uint32_t kEachByte = 0x01010101U;

  LB_HOST_DEVICE constexpr Carrier(const Minifloat& to, uint32_t limit_code)
      : id(to.fraction_bits == 3 ? LB_E4M3 : LB_E5M2),
        scale(static_cast<float>(1U << to.bias) * (id == LB_E4M3 ? 0x1p-7F : 0x1p-15F)),
        sign_shift(7 - to.sign_position),
        two_binades(2 * kEachByte << to.fraction_bits),
        to_overflow((0x7F - limit_code) * kEachByte + two_binades),
        to_nan((0x7F - minifloat(id).max_code) * kEachByte),
        limit(limit_code * kEachByte),
        nan(to.nan_code * kEachByte),
        signed_zero(to.is_fnuz() ? 0 : ~0U) {}

  LB_DEVICE uint32_t combine(uint32_t at_scale, uint32_t at_quarter_scale) const {
    const auto where_top_bit = [](uint32_t test, uint32_t then, uint32_t otherwise) {
      const uint32_t mask = spread_top_bits(test);
      return (then & mask) | (otherwise & ~mask);
    };
    constexpr uint32_t kMagnitudes = 0x7F * kEachByte;
    const uint32_t quartered = at_quarter_scale & kMagnitudes;
    const uint32_t unbounded = where_top_bit(quartered * 2, quartered + two_binades, at_scale & kMagnitudes);
    const uint32_t codes = where_top_bit(quartered + to_overflow, limit, unbounded);
    const uint32_t signs = at_scale & ~kMagnitudes & ((codes + kMagnitudes) | signed_zero);
    return where_top_bit(quartered + to_nan, nan, codes | signs >> sign_shift);
  }
};

// After this, rounding to nearest even, into any format at least two bits shorter than f32, takes ties away
// from zero: the last bit lifts a tie, and takes nothing else across one.
template <int Count>
LB_DEVICE void lift_ties(float (&values)[Count]) {
#pragma unroll
  for (float& value : values) {
#if LB_PTX_ARCH > 0
    value = float_of(bits_of(value) | (~bits_of(value * 0) & 1));  // Inf * 0 gives kNanBits, which are odd.
#else
    if (fabsf(value) < float_of(kInfBits)) value = float_of(bits_of(value) | 1);
#endif
  }
}

// Rounds f32 to a Minifloat, to nearest with ties to even.
struct Encoder {
  Minifloat format;
  uint32_t limit;  // Magnitudes are clamped to these f32 bits first.
  bool saturate;
  Carrier carrier;

  // In every format that has a NaN, the code after M is the one that an overflow must give (Inf, else NaN).
  // So saturating or not is only a matter of where to clamp.
  LB_HOST_DEVICE constexpr Encoder(lb_format to, bool saturating)
      : format(minifloat(to)),
        limit(format.f32_bits(limit_code(format, saturating))),
        saturate(saturating),
        carrier(format, limit_code(format, saturating)) {}

  LB_HOST_DEVICE static constexpr uint32_t limit_code(const Minifloat& to, bool saturating) {
    return to.max_code + (saturating || !to.has_nan() ? 0 : 1);
  }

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
#if LB_FP8_INSTRUCTIONS
    if (saturate && format.id == native::kE4m3) {
#pragma unroll
      for (int i = 0; i < Words; ++i) words[i] = native::encode_four<native::kE4m3>(values + 4 * i);
      return;
    }
    if (saturate && format.id == native::kE5m2) {
#pragma unroll
      for (int i = 0; i < Words; ++i) words[i] = native::encode_four<native::kE5m2>(values + 4 * i);
      return;
    }
#endif
#if LB_FP8_INSTRUCTIONS && LB_CDNA_ARCH != 942
    if (carrier.id == LB_E4M3) {
      through_carrier<LB_E4M3>(values, words);
    } else {
      through_carrier<LB_E5M2>(values, words);
    }
#else
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      words[i] = 0;
#pragma unroll
      for (int j = 0; j < 4; ++j) words[i] |= portable(values[4 * i + j]) << (8 * j);
    }
#endif
  }

#if LB_FP8_INSTRUCTIONS
 private:
  template <lb_format Id, int Words>
  LB_DEVICE void through_carrier(const float* values, uint32_t (&words)[Words]) const {
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      float scaled[4];
      float quartered[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        scaled[j] = values[4 * i + j] * carrier.scale;
        quartered[j] = scaled[j] * 0.25F;
      }
      words[i] = carrier.combine(native::encode_four<Id>(scaled), native::encode_four<Id>(quartered));
    }
  }
#endif
};

// Eight E2M1 codes, the first in the low nibble. A code counts steps: four of 0.5 up to 2, two of 1 up to 4,
// and one of 2. Each range starts on an even code and its share is exact, so adding the shares to 2^23 rounds
// as the format does. That is nearly all float arithmetic, which NVIDIA's GPUs run at twice the integer rate.
LB_DEVICE uint32_t to_e2m1_eight(const float* values) {
  constexpr uint32_t kWholeNumbers = 0x4B000000U;  // 2^23
  uint32_t codes = 0;
  uint32_t excess = 0;
#pragma unroll
  for (int i = 7; i >= 0; --i) {
    const float number = at_most(values[i], 6);
    float steps = fmaf(clamp_to_unit(fabsf(number) * 0.5F), 4, float_of(kWholeNumbers));
    steps = fmaf(clamp_to_unit(fmaf(fabsf(number), 0.5F, -1)), 2, steps);
    steps += clamp_to_unit(fmaf(fabsf(number), 0.5F, -2));
    codes = __funnelshift_r(bits_of(number), codes, 31) * 8 + bits_of(steps);
    excess = excess * 16 + kWholeNumbers;
  }
  return codes - excess;
}

// The code that starts at bit `position` of `word`, as if the format had no NaN or Inf. Moved into f32's
// fields, a code is its value times 2^(bias - 127), subnormals included.
LB_DEVICE float decode_finite(const Minifloat& format, uint32_t word, uint32_t position) {
  const uint32_t spare_exponent_bits = 8 - (format.sign_position - format.fraction_bits);
  const uint32_t fields = kSignBit | ((1U << format.sign_position) - 1) << (23 - format.fraction_bits);
  const auto at_top = static_cast<int>(word << (31 - format.sign_position - position));
  return float_of(at_top >> spare_exponent_bits & fields) * float_of((254 - format.bias) << 23);
}

// Exact. Bits above the sign are ignored.
LB_DEVICE float decode_portable(const Minifloat& format, uint32_t code) {
  const uint32_t magnitude = code & ((1U << format.sign_position) - 1);
  const float finite = decode_finite(format, code, 0);
  const uint32_t sign = bits_of(finite) & kSignBit;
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
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_bit_cast(_Float16, static_cast<uint16_t>(code));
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
#elif LB_CDNA_ARCH > 0
  if (format.id == native::kE4m3) {
#pragma unroll
    for (int i = 0; i < Words; ++i) native::decode_four<native::kE4m3>(words[i], values + 4 * i);
    return;
  }
  if (format.id == native::kE5m2) {
#pragma unroll
    for (int i = 0; i < Words; ++i) native::decode_four<native::kE5m2>(words[i], values + 4 * i);
    return;
  }
#endif
  if (format.id == LB_E5M2) {  // The high byte of an f16.
#pragma unroll
    for (int i = 0; i < 4 * Words; ++i)
      values[i] = from_f16((words[i / 4] << (i % 2 == 0 ? 8 : 0) & 0xFF00FF00U) >> (i % 4 / 2 * 16));
    return;
  }
#pragma unroll
  for (int i = 0; i < 4 * Words; ++i) values[i] = decode_finite(format, words[i / 4], i % 4 * 8);
  if (!format.has_nan()) return;
  // FNUZ's NaN has become -0, and E4M3's the number after M.
  const bool is_fnuz = LB_PTX_ARCH >= 890 || format.is_fnuz();
#pragma unroll
  for (int i = 0; i < 4 * Words; ++i) {
    if (is_fnuz ? bits_of(values[i]) == kSignBit : fabsf(values[i]) > 448) values[i] = float_of(kNanBits);
  }
}

// The inverse of to_e2m1_eight.
LB_DEVICE void from_e2m1_eight(uint32_t codes, float* values) {
#if LB_PTX_ARCH >= 800
  // A table gives the high byte of each magnitude's f16, four at a time.
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint32_t magnitudes = __byte_perm(0x3E3C3800, 0x46444240, codes >> 16 * half & 0x7777);
    const uint32_t signs = __byte_perm(codes << 4, codes, half == 0 ? 0x5140 : 0x7362) & 0x80808080;
    from_bytes(minifloat(LB_E5M2), {magnitudes | signs}, values + 4 * half);
  }
#else
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = decode_finite(minifloat(LB_E2M1), codes, 4 * i);
#endif
}

// Two codes, `low` in the low half. Overflow gives Inf.
LB_DEVICE uint32_t to_f16_pair(float low, float high) {
#if LB_PTX_ARCH >= 800
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
#elif defined(__HIP_DEVICE_COMPILE__)
  // Or LLVM would merge the conversion with a product before it, into a v_fma_mixlo_f16 that rounds only
  // once.
  asm("" : "+v"(low), "+v"(high));
  using Pair = _Float16 __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(uint32_t, Pair{static_cast<_Float16>(low), static_cast<_Float16>(high)});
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
#elif defined(__gfx950__)
  using Pair = __bf16 __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(uint32_t, Pair{static_cast<__bf16>(low), static_cast<__bf16>(high)});
#else
  return to_bf16_portable(low) | to_bf16_portable(high) << 16;
#endif
}

inline constexpr uint32_t kSmallestScaleBits = 0x00400000U;  // 2^-127, an f32 subnormal.

LB_DEVICE float from_e8m0(uint32_t code) {
  const float power = float_of(greater(code << 23, kSmallestScaleBits));
  return fmaf(power, 0, power);  // Code 255 is Inf so far, and this makes it NaN.
}

LB_DEVICE uint32_t to_e8m0(float value, lb_e8m0_round round, bool saturate) {
  const uint32_t magnitude = magnitude_bits(value);
  if (magnitude > kInfBits) return 255;
  if (magnitude <= kSmallestScaleBits) return 0;
  const uint32_t carry = round == LB_E8M0_UP ? 0x7FFFFFU : round == LB_E8M0_NEAREST ? 0x400000U : 0;
  return lesser((magnitude + carry) >> 23, saturate ? 254U : 255U);
}

}  // namespace lb
