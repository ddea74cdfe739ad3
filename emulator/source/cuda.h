// The core of CUDA C++ on the emulator. It is included ahead of each kernel source, as nvcc
// includes its own. compile.py rewrites __global__, __shared__, __launch_bounds__ and <<<...>>>.
// This is what lastbit's own kernels need. The headers in include/ add the rest.
#pragma once

#include <math.h>

#include <cstring>

#include "atomics.h"
#include "emulator.h"
#include "marks.h"
#include "vectors.h"

#define LB_EMULATOR 1

#define __host__
#ifdef LB_EMULATOR_SMALL_CODE  // For builds in which compile time matters more than speed.
#define __forceinline__ inline
#else
#define __forceinline__ inline __attribute__((always_inline))
#endif
#define __align__(bytes) __attribute__((aligned(bytes)))

// These stay for compile.py to find. A kernel is neither inlined nor cloned, so that it keeps its address.
#ifdef LB_EMULATOR_REWRITES
#define __device__ __device__
#if __has_attribute(noipa)
#define __global__ __global__ __attribute__((noipa))
#else
#define __global__ __global__ __attribute__((noinline))
#endif
#else  // Tools that read the source without compile.py, such as linters, get the nearest plain C++.
#define __device__
#define __global__
#define __shared__ thread_local
#define __launch_bounds__(...)
#endif

// No thread sees these change. As constants they are read once, and without instrumentation.
extern const uint3 threadIdx asm("lb_emu_thread_index");
extern const uint3 blockIdx asm("lb_emu_block_index");
extern const uint3 blockDim asm("lb_emu_block_shape");
extern const uint3 gridDim asm("lb_emu_grid_shape");

using cudaStream_t = struct CUstream_st*;
struct cudaDeviceProp;
enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorLaunchFailure = 719
};

inline cudaError_t cudaGetLastError() {
  return lb::emu::fault() == nullptr ? cudaSuccess : cudaErrorLaunchFailure;
}
inline const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorLaunchFailure && lb::emu::fault() != nullptr) return lb::emu::fault();
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorInvalidValue ? "invalid argument" : "no error";
}

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline int __clz(int value) { return value == 0 ? 32 : __builtin_clz(value); }
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(std::uint64_t{a} * b >> 32); }
inline std::uint64_t __umul64hi(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((std::uint64_t{high} << 32 | low) >> (shift & 31));
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= static_cast<unsigned>(bytes >> (selector >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return result;
}

namespace lb::emu {
// What a vote returns. HIP's has 64 bits at any width.
#if defined(LB_EMULATOR_CUDA) && !defined(LB_EMULATOR_64_LANES)
using LaneMask = unsigned;
#else
using LaneMask = unsigned long long;
#endif
}  // namespace lb::emu

inline void __syncthreads(LB_EMULATOR_CALLER) { lb::emu::block_barrier(site, false); }
inline int __syncthreads_or(int vote, LB_EMULATOR_CALLER) {
  return lb::emu::block_barrier(site, vote != 0) != 0;
}
inline void __syncwarp(std::uint64_t mask = ~std::uint64_t{0}, LB_EMULATOR_CALLER) {
#if defined(LB_EMULATOR_64_LANES)  // A wavefront in lockstep has nobody to wait for.
  if (warpSize == 64) return static_cast<void>(lb::emu::ballot(site, {}, false));
#endif
  lb::emu::ballot(site, mask, false);
}
inline lb::emu::LaneMask __ballot_sync(lb::emu::Mask mask, int vote, LB_EMULATOR_CALLER) {
  return static_cast<lb::emu::LaneMask>(lb::emu::ballot(site, mask, vote != 0));
}
inline void __threadfence() { lb::emu::note_fence(); }

namespace lb::emu {
template <class T>
T shuffle(Site site, Mask mask, T value, int source) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = exchange(site, mask, bits, source, std::is_unsigned_v<T>);
  std::memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}
}  // namespace lb::emu

// A lane whose source lies beyond its segment of `width` lanes keeps its own value.
template <class T>
T __shfl_sync(lb::emu::Mask mask, T value, int source, int width = warpSize, LB_EMULATOR_CALLER) {
  return lb::emu::shuffle(site, mask, value, (lb::emu::lane() & -width) | (source & (width - 1)));
}
template <class T>
T __shfl_xor_sync(lb::emu::Mask mask, T value, int lanes, int width = warpSize, LB_EMULATOR_CALLER) {
  const int lane = lb::emu::lane();
  return lb::emu::shuffle(site, mask, value, (lane ^ lanes) > (lane | (width - 1)) ? lane : lane ^ lanes);
}
template <class T>
T __shfl_down_sync(lb::emu::Mask mask, T value, int delta, int width = warpSize, LB_EMULATOR_CALLER) {
  const int lane = lb::emu::lane();
  return lb::emu::shuffle(site, mask, value, lane + delta > (lane | (width - 1)) ? lane : lane + delta);
}
template <class T>
T __shfl_up_sync(lb::emu::Mask mask, T value, int delta, int width = warpSize, LB_EMULATOR_CALLER) {
  const int lane = lb::emu::lane();
  return lb::emu::shuffle(site, mask, value, lane - delta < (lane & -width) ? lane : lane - delta);
}
