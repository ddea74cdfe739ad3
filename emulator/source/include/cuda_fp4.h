#pragma once

#include "cuda_fp8.h"

using __nv_fp4_storage_t = unsigned char;
using __nv_fp4x2_storage_t = unsigned char;
using __nv_fp4x4_storage_t = unsigned short;
enum __nv_fp4_interpretation_t { __NV_E2M1 };

using __nv_fp4_e2m1 = lb::emu::Narrow1<lb::emu::kE2m1>;
using __nv_fp4x2_e2m1 = lb::emu::Narrow2<lb::emu::kE2m1, unsigned char>;
using __nv_fp4x4_e2m1 = lb::emu::Narrow4<lb::emu::kE2m1, unsigned short, unsigned char>;

inline unsigned char __nv_cvt_float_to_fp4(float a, __nv_fp4_interpretation_t /*as*/, cudaRoundMode mode) {
  return lb::emu::encode(lb::emu::kE2m1, a, mode);
}
inline unsigned char __nv_cvt_float2_to_fp4x2(float2 a, __nv_fp4_interpretation_t as, cudaRoundMode mode) {
  return __nv_cvt_float_to_fp4(a.x, as, mode) | __nv_cvt_float_to_fp4(a.y, as, mode) << 4;
}
inline __half_raw __nv_cvt_fp4_to_halfraw(unsigned char code, __nv_fp4_interpretation_t /*as*/) {
  return __half(lb::emu::decode(lb::emu::kE2m1, code));
}
inline __half2_raw __nv_cvt_fp4x2_to_halfraw2(unsigned char codes, __nv_fp4_interpretation_t as) {
  return {__nv_cvt_fp4_to_halfraw(codes & 0xF, as).x, __nv_cvt_fp4_to_halfraw(codes >> 4, as).x};
}
