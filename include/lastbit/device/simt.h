// The few primitives that differ between CUDA, HIP and the emulator.
#pragma once

#include <cstdint>

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#elif defined(__CUDACC__)
#include <cuda_runtime.h>
#elif !defined(LB_EMULATOR)
#error "Compile lastbit's device headers with nvcc, a HIP compiler, or lastbit's emulator."
#endif

// Defining LB_PORTABLE replaces each conversion instruction by its twin in plain arithmetic.
#if defined(__CUDA_ARCH__) && !defined(LB_PORTABLE)
#define LB_PTX_ARCH __CUDA_ARCH__
#else
#define LB_PTX_ARCH 0
#endif

#if defined(__gfx950__) && !defined(LB_PORTABLE)
#define LB_CDNA_ARCH 950
#elif defined(__gfx942__) && !defined(LB_PORTABLE)
#define LB_CDNA_ARCH 942
#else
#define LB_CDNA_ARCH 0
#endif

#define LB_DEVICE __device__ __forceinline__
#define LB_HOST_DEVICE __host__ __device__ __forceinline__

namespace lb {

using std::int64_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

// Size shared arrays by this, and loops by warp_size(): one emulator build runs both widths.
inline constexpr int kMinWarpSize = 32;

LB_DEVICE int warp_size() {
#if defined(__CUDACC__) && !defined(__HIP__)
  return 32;
#elif defined(__GFX9__)
  return 64;
#else
  return warpSize;
#endif
}

// The value of the lane whose index differs in the bits of `lanes`. The whole warp must call it.
template <class T>
LB_DEVICE T shuffle_xor(T value, int lanes) {
#if defined(__HIP__)
  return __shfl_xor(value, lanes);
#elif defined(LB_EMULATOR)
  return __shfl_xor_sync(~uint64_t{0}, value, lanes);
#else
  return __shfl_xor_sync(~0U, value, lanes);
#endif
}

inline constexpr uint32_t kSignBit = 0x80000000U;
inline constexpr uint32_t kInfBits = 0x7F800000U;
inline constexpr uint32_t kNanBits = 0x7FFFFFFFU;

LB_DEVICE uint32_t bits_of(float value) { return __float_as_uint(value); }
LB_DEVICE float float_of(uint32_t bits) { return __uint_as_float(bits); }

// Magnitudes order as their bits do, with every NaN above Inf.
LB_DEVICE uint32_t magnitude_bits(float value) { return bits_of(value) & ~kSignBit; }

template <class T>
LB_HOST_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
LB_HOST_DEVICE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

LB_HOST_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

LB_DEVICE float minus_inf() { return float_of(kSignBit | kInfBits); }

// The larger, or a positive NaN if either is a NaN.
LB_DEVICE float max_or_nan(float a, float b) {
#if LB_PTX_ARCH >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a || b != b ? float_of(kNanBits) : greater(a, b);
#endif
}

// The larger magnitude, or a NaN if either is one.
LB_DEVICE float max_magnitude(float a, float b) {
#if LB_PTX_ARCH >= 800
  return max_or_nan(fabsf(a), fabsf(b));
#else
  return float_of(greater(magnitude_bits(a), magnitude_bits(b)));
#endif
}

// Clamps a number to 0..1. On a GPU it is a flag on the instruction that computes it.
LB_DEVICE float clamp_to_unit(float value) {
#if LB_PTX_ARCH > 0
  return __saturatef(value);
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_fmed3f(value, 0, 1);
#else
  return lesser(greater(value, 0.0F), 1.0F);
#endif
}

// The lesser of the two, or `limit` if `value` is any NaN. A host's fminf lets a signalling NaN through.
LB_DEVICE float at_most(float value, float limit) {
#if LB_PTX_ARCH > 0
  return fminf(value, limit);
#else
  return value < limit ? value : limit;
#endif
}

// Sets each byte to 0xFF if its top bit is set, and to 0 if not.
LB_DEVICE uint32_t spread_top_bits(uint32_t bytes) {
#if LB_PTX_ARCH > 0
  uint32_t mask;
  asm("prmt.b32 %0, %1, 0, 0xBA98;" : "=r"(mask) : "r"(bytes));
  return mask;
#else
  return (bytes >> 7 & 0x01010101U) * 0xFFU;
#endif
}

}  // namespace lb
