// The GPUs' own FP8 conversions, made to agree: to nearest with ties to even, overflow and Inf to +-M, NaN to
// NaN. Use them through convert.h, which has their portable twins.
#pragma once

#include "lastbit/device/simt.h"
#include "lastbit/kernels/cast.h"

#define LB_FP8_INSTRUCTIONS (LB_PTX_ARCH >= 890 || LB_CDNA_ARCH > 0)

namespace lb::native {

inline constexpr lb_format kE4m3 = LB_CDNA_ARCH == 942 ? LB_E4M3FNUZ : LB_E4M3;
inline constexpr lb_format kE5m2 = LB_CDNA_ARCH == 942 ? LB_E5M2FNUZ : LB_E5M2;

#if LB_PTX_ARCH >= 890

// The first code goes in the low byte.
template <lb_format Id>
LB_DEVICE uint32_t encode_four(const float* values) {
  uint32_t word;
#define LB_CVT_FOUR(type)                                                      \
  asm("{ .reg .b16 low, high; cvt.rn.satfinite." type                          \
      ".f32 low, %2, %1;"                                                      \
      "cvt.rn.satfinite." type ".f32 high, %4, %3; mov.b32 %0, {low, high}; }" \
      : "=r"(word)                                                             \
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]))
  if constexpr (Id == kE4m3) LB_CVT_FOUR("e4m3x2");
  if constexpr (Id == kE5m2) LB_CVT_FOUR("e5m2x2");
#undef LB_CVT_FOUR
  return word;
}

#elif LB_CDNA_ARCH > 0

// What AMD's instructions make of an overflow depends on a mode bit, FP16_OVFL, so none may reach them.
// The median alone would turn a NaN into a number.
template <lb_format Id>
LB_DEVICE float within_range(float value) {
  constexpr float kMax = Id == LB_E4M3 ? 448 : Id == LB_E4M3FNUZ ? 240 : 57344;
  return __builtin_isnan(value) ? value : __builtin_amdgcn_fmed3f(value, -kMax, kMax);
}

// Replaces one half of `word`.
template <lb_format Id, bool High>
LB_DEVICE uint32_t encode_two(const float* values, uint32_t word) {
  const float first = within_range<Id>(values[0]);
  const float second = within_range<Id>(values[1]);
#if LB_CDNA_ARCH == 950
  using Halves = short __attribute__((ext_vector_type(2)));
  const auto old = __builtin_bit_cast(Halves, word);
  return __builtin_bit_cast(
      uint32_t, Id == kE4m3 ? __builtin_amdgcn_cvt_scalef32_pk_fp8_f32(old, first, second, 1, High)
                            : __builtin_amdgcn_cvt_scalef32_pk_bf8_f32(old, first, second, 1, High));
#else
  return Id == kE4m3 ? __builtin_amdgcn_cvt_pk_fp8_f32(first, second, word, High)
                     : __builtin_amdgcn_cvt_pk_bf8_f32(first, second, word, High);
#endif
}

template <lb_format Id>
LB_DEVICE uint32_t encode_four(const float* values) {
  return encode_two<Id, true>(values + 2, encode_two<Id, false>(values, 0));
}

template <lb_format Id>
LB_DEVICE void decode_four(uint32_t word, float* values) {
  const auto low = Id == kE4m3 ? __builtin_amdgcn_cvt_pk_f32_fp8(word, false)
                               : __builtin_amdgcn_cvt_pk_f32_bf8(word, false);
  const auto high =
      Id == kE4m3 ? __builtin_amdgcn_cvt_pk_f32_fp8(word, true) : __builtin_amdgcn_cvt_pk_f32_bf8(word, true);
  values[0] = low[0];
  values[1] = low[1];
  values[2] = high[0];
  values[3] = high[1];
}

#endif

}  // namespace lb::native
