#pragma once

#include "../eight_bits.h"

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

namespace lb::emu {

inline Binary format_of(__nv_fp8_interpretation_t as) { return as == __NV_E4M3 ? kE4m3 : kE5m2; }

// The sign is ignored, and nothing lies under 2^-127.
inline std::uint32_t encode_e8m0(double value, bool saturate, cudaRoundMode mode) {
  if (std::isnan(value)) return 255;
  int exponent = 0;
  const double fraction = std::frexp(std::clamp(std::fabs(value), 0x1p-127, 0x1p128), &exponent);
  const int code = exponent + 126 + (mode == cudaRoundPosInf && fraction != 0.5 ? 1 : 0);
  return saturate && code == 255 ? 254 : code;
}

inline std::uint32_t encode_e8m0_up(double value) { return encode_e8m0(value, true, cudaRoundPosInf); }
inline float decode_e8m0(std::uint32_t code) {
  return code == 255 ? NAN : std::ldexp(1.0F, static_cast<int>(code) - 127);
}

}  // namespace lb::emu

using __nv_fp8_e8m0 = lb::emu::Narrow<lb::emu::encode_e8m0_up, lb::emu::decode_e8m0>;

LB_EMULATOR_FP8_TYPES(__nv, e4m3, kE4m3)
LB_EMULATOR_FP8_TYPES(__nv, e5m2, kE5m2)
LB_EMULATOR_FP8_CONVERSIONS(__nv)

inline unsigned char __nv_cvt_double_to_e8m0(double a, __nv_saturation_t saturation, cudaRoundMode mode) {
  return lb::emu::encode_e8m0(a, saturation == __NV_SATFINITE, mode);
}
inline unsigned char __nv_cvt_float_to_e8m0(float a, __nv_saturation_t saturation, cudaRoundMode mode) {
  return __nv_cvt_double_to_e8m0(a, saturation, mode);
}
inline unsigned char __nv_cvt_bfloat16raw_to_e8m0(__nv_bfloat16_raw a, __nv_saturation_t saturation,
                                                  cudaRoundMode mode) {
  return __nv_cvt_double_to_e8m0(__nv_bfloat16(a).wide(), saturation, mode);
}
inline __nv_bfloat16_raw __nv_cvt_e8m0_to_bf16raw(unsigned char code) {
  return __nv_bfloat16(lb::emu::decode_e8m0(code));
}
