#pragma once

#include "../../eight_bits.h"
#include "hip_bf16.h"

using __hip_fp8_storage_t = unsigned char;
using __hip_fp8x2_storage_t = unsigned short;
using __hip_fp8x4_storage_t = unsigned;
enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };
enum __hip_fp8_interpretation_t { __HIP_E4M3, __HIP_E5M2, __HIP_E4M3_FNUZ, __HIP_E5M2_FNUZ };

namespace lb::emu {

constexpr Binary as_amd_saturates(Binary format) {
  format.saturates_infinity = false;
  return format;
}

inline constexpr Binary kAmdE4m3 = as_amd_saturates(kE4m3);
inline constexpr Binary kAmdE5m2 = as_amd_saturates(kE5m2);
inline constexpr Binary kE4m3Fnuz = as_amd_saturates({4, 3, 8, 0x7F, 0x80, 0x80});
inline constexpr Binary kE5m2Fnuz = as_amd_saturates({5, 2, 16, 0x7F, 0x80, 0x80});

inline Binary format_of(__hip_fp8_interpretation_t as) {
  const Binary formats[] = {kAmdE4m3, kAmdE5m2, kE4m3Fnuz, kE5m2Fnuz};
  return formats[as];
}

}  // namespace lb::emu

LB_EMULATOR_FP8_TYPES(__hip, e4m3, kAmdE4m3)
LB_EMULATOR_FP8_TYPES(__hip, e5m2, kAmdE5m2)
LB_EMULATOR_FP8_TYPES(__hip, e4m3_fnuz, kE4m3Fnuz)
LB_EMULATOR_FP8_TYPES(__hip, e5m2_fnuz, kE5m2Fnuz)
LB_EMULATOR_FP8_CONVERSIONS(__hip)
