// The helpers that every CUDA project has.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include "zoo.h"

using bf16 = __nv_bfloat16;

constexpr unsigned kFullMask = 0xffffffffu;

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

template <int Width = 32, class Op>
__device__ float warp_reduce(float value, Op op, unsigned mask = kFullMask) {
#pragma unroll
  for (int offset = Width / 2; offset > 0; offset >>= 1) {
    value = op(value, __shfl_xor_sync(mask, value, offset, Width));
  }
  return value;
}

// The lanes of this thread's aligned group of `Width`.
template <int Width>
__device__ unsigned group_mask() {
  return ((1u << Width) - 1) << (threadIdx.x % 32 / Width * Width);
}

// Every thread gets the result.
template <class Op>
__device__ float block_reduce(float value, Op op) {
  __shared__ float partial[32];
  value = warp_reduce(value, op);
  if (blockDim.x == 32) return value;
  __syncthreads();  // The last call's readers are done.
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  value = partial[0];
  for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value = op(value, partial[warp]);
  return value;
}

template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T v[N];
};

// One vector load, or at the end of a row the `left` elements that there are, and `fill` for the rest.
template <int N, class T>
__device__ void load_floats(float (&to)[N], const T* from, int64_t left, float fill = 0.f) {
  if (left >= N) {
    const auto pack = *reinterpret_cast<const Pack<T, N>*>(from);
    for (int i = 0; i < N; ++i) to[i] = static_cast<float>(pack.v[i]);
  } else {
    for (int i = 0; i < N; ++i) to[i] = i < left ? static_cast<float>(from[i]) : fill;
  }
}

__device__ inline uint8_t to_e4m3(float value) {
  return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3);
}

__device__ inline float from_fp8(uint8_t code, __nv_fp8_interpretation_t format = __NV_E4M3) {
  return __half2float(__half(__nv_cvt_fp8_to_halfraw(code, format)));
}

__device__ inline uint8_t to_e2m1_pair(float low, float high) {
  return __nv_cvt_float2_to_fp4x2(make_float2(low, high), __NV_E2M1, cudaRoundNearest);
}

// Where cuBLAS keeps a scale: in tiles of 128 rows by 4 blocks.
__device__ inline int64_t swizzled(int64_t row, int64_t block, int64_t blocks) {
  const int64_t tile = (row >> 7) * ceil_div(blocks, 4) + (block >> 2);
  return tile << 9 | (row & 31) << 4 | (row >> 5 & 3) << 2 | (block & 3);
}

inline __nv_fp8_interpretation_t fp8_format(const lb::Call& call, const char* parameter) {
  return call.text(parameter) == "e5m2" ? __NV_E5M2 : __NV_E4M3;
}
