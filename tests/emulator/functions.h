// Calls of CUDA's headers, written once and compiled against the real headers and against the emulator's.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#include <cstring>

#include "tests/emulator/sides.h"

#if HAS_BLACKWELL_TYPES
#include <cuda_fp4.h>
#endif

namespace {

template <class To, class From>
__host__ __device__ To bits_as(From from) {
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

// A NaN's sign and payload are nobody's promise.
__host__ __device__ uint64_t code(uint64_t bits, uint64_t sign, uint64_t largest) {
  return (bits & (sign - 1)) > largest ? sign - 1 : bits;
}
__host__ __device__ uint64_t code(float a) { return code(bits_as<uint32_t>(a), 1U << 31, 0x7F800000); }
__host__ __device__ uint64_t code(__half a) { return code(bits_as<uint16_t>(a), 0x8000, 0x7C00); }
__host__ __device__ uint64_t code(__nv_bfloat16 a) { return code(bits_as<uint16_t>(a), 0x8000, 0x7F80); }
__host__ __device__ uint64_t e4m3(unsigned bits) { return code(bits & 0xFF, 0x80, 0x7E); }
__host__ __device__ uint64_t e5m2(unsigned bits) { return code(bits & 0xFF, 0x80, 0x7C); }

template <class T>
__host__ __device__ uint64_t four(T a, T b, T c, T d) {
  return code(a) | code(b) << 16 | code(c) << 32 | code(d) << 48;
}
__host__ __device__ uint64_t two(float a, float b) { return code(a) | code(b) << 32; }
__host__ __device__ uint64_t two(int a, unsigned b) { return static_cast<unsigned>(a) | uint64_t{b} << 32; }

#define ROUNDINGS(name, ...) \
  four(name##_rn(__VA_ARGS__), name##_rz(__VA_ARGS__), name##_ru(__VA_ARGS__), name##_rd(__VA_ARGS__))
#define FLOAT_ROUNDINGS(name, ...)                           \
  (two(name##_rn(__VA_ARGS__), name##_rz(__VA_ARGS__)) * 3 + \
   two(name##_ru(__VA_ARGS__), name##_rd(__VA_ARGS__)))

// Operands often lie close together, or have few bits, so that ties and cancellations are common.
__host__ __device__ uint32_t mix(uint32_t seed) {
  const uint64_t product = (seed ^ seed >> 15) * 0x9E3779B97F4A7C15ULL;
  const auto bits = static_cast<uint32_t>(product >> 32);
  return product >> 8 & 1 ? bits : product >> 9 & 1 ? seed ^ (bits & 0x80018003) : bits & 0xFFC0FE00;
}

template <class T>
__host__ __device__ uint64_t sixteen_bits(Group group, uint32_t input) {
  const T a = bits_as<T>(static_cast<uint16_t>(input >> 16));
  const T b = bits_as<T>(static_cast<uint16_t>(mix(input) >> 16));
  const T c = bits_as<T>(static_cast<uint16_t>(mix(mix(input)) >> 16));
  if (group == Group::arithmetic_16) return four<T>(a + b, a - b, a * b, -a);
  if (group == Group::extremes_16) return four(__hmax(a, b), __hmin(a, b), __hmax_nan(a, b), __habs(a));
#if defined(__CUDA_ARCH__) || defined(LB_EMULATOR)
  if (group == Group::fma_16) return four(__hfma(a, b, c), hrint(a), hfloor(a), hceil(a));
#endif
  const bool truths[] = {__heq(a, b), __hne(a, b), __hneu(a, b), __hlt(a, b),
                         __hge(a, b), __hisnan(c), a < b};
  uint64_t result = __hisinf(a) + 1;
  for (const bool truth : truths) result = result * 2 + truth;
  return result;
}

__host__ __device__ uint64_t evaluate(Group group, uint32_t input) {
  const float a = bits_as<float>(input);
  const auto half = bits_as<__half>(static_cast<uint16_t>(input >> 16));
  const auto brain = bits_as<__nv_bfloat16>(static_cast<uint16_t>(input >> 16));
  switch (group) {
    case Group::narrowing:
      return code(__float2half(a)) | code(__float2bfloat16(a)) << 16 | e4m3(__nv_fp8_e4m3(a).__x) << 32 |
             e5m2(__nv_fp8_e5m2(a).__x) << 40 | e4m3(__nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E4M3)) << 48 |
             e5m2(__nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E5M2)) << 56;
    case Group::to_half: return ROUNDINGS(__float2half, a);
    case Group::to_bfloat16: return ROUNDINGS(__float2bfloat16, a);
    case Group::from_integers:
      return ROUNDINGS(__int2half, static_cast<int>(input) >> input % 32) * 3 +
             code(__uint2bfloat16_rn(input));
    case Group::widening: return two(__half2float(half), __bfloat162float(brain));
    case Group::from_fp8: {
      __nv_fp8x2_e4m3 pair;
      pair.__x = input >> 16;
      const auto wide = static_cast<float2>(pair);
      return two(wide.x, wide.y) * 3 + code(__half(__nv_cvt_fp8_to_halfraw(input >> 24, __NV_E5M2)));
    }
    case Group::packed_fp8: {
      const unsigned packed = __nv_fp8x4_e4m3(make_float4(a, 1, -a, 2)).__x;
      return e4m3(packed) | e4m3(packed >> 16) << 8 | uint64_t{packed & 0xFF00FF00} << 16 |
             e5m2(__nv_fp8_e5m2(half).__x) << 48 | e4m3(__nv_fp8_e4m3(brain).__x) << 56;
    }
    case Group::to_integers: return two(__half2int_rz(half), __bfloat162uint_rz(brain));
    case Group::scales_and_fp4: {
      uint64_t result = 0;
#if HAS_BLACKWELL_TYPES
      for (int i = 0; i < 4; ++i) {
        result = result << 8 | __nv_cvt_float_to_e8m0(a, i % 2 ? __NV_SATFINITE : __NV_NOSAT,
                                                      i / 2 ? cudaRoundZero : cudaRoundPosInf);
      }
      result = result << 8 | __nv_fp8_e8m0(a).__x;
      result = result << 8 | __nv_cvt_float2_to_fp4x2(make_float2(a, 1), __NV_E2M1, cudaRoundNearest);
      result = result << 16 | code(__half(__nv_cvt_fp4_to_halfraw(input >> 28, __NV_E2M1)));
#endif
      return result;
    }
    case Group::arithmetic_16:
    case Group::extremes_16:
    case Group::comparisons_16:
    case Group::fma_16:
      return sixteen_bits<__half>(group, input) * 3 + sixteen_bits<__nv_bfloat16>(group, input);
    default: break;
  }
#if defined(__CUDA_ARCH__) || defined(LB_EMULATOR)
  const float b = bits_as<float>(mix(input));
  const float c = bits_as<float>(mix(mix(input)));
  switch (group) {
    case Group::sums: return FLOAT_ROUNDINGS(__fadd, a, b);
    case Group::products: return FLOAT_ROUNDINGS(__fmul, a, b);
    case Group::quotients: return FLOAT_ROUNDINGS(__fdiv, a, b);
    case Group::roots: return FLOAT_ROUNDINGS(__fsqrt, a);
    case Group::fma: return FLOAT_ROUNDINGS(__fmaf, a, b, c);
    case Group::extremes: return two(fmaxf(a, b), min(a, b)) * 3 + code(__saturatef(a));
    case Group::rounding_to_integers:
      return two(__float2int_rn(a), __float2uint_ru(a)) * 3 + two(__half2int_rd(half), __float2uint_rz(a)) +
             __float2ll_rd(a);
    case Group::integers:
      return two(__mulhi(input, mix(input)), __brev(input)) * 3 +
             two(__ffs(input) + __clzll(input), __funnelshift_l(input, mix(input), input >> 7));
    default: break;
  }
#endif
  return 0;
}

}  // namespace
