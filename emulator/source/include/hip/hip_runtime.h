#pragma once

#include "../cuda_runtime.h"
#include "hip_runtime_api.h"

#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_DYNAMIC_SHARED(T, name) extern __shared__ T name[];
#ifdef LB_EMULATOR_REWRITES
#define hipLaunchKernelGGL(f, grid, block, bytes, stream, ...) f<<<grid, block, bytes, stream>>>(__VA_ARGS__)
#else
#define hipLaunchKernelGGL(f, grid, block, bytes, stream, ...) f(__VA_ARGS__)
#endif

#if defined(LB_EMULATOR_64_LANES) && !defined(LB_EMULATOR_32_LANES)
#define __AMDGCN_WAVEFRONT_SIZE 64
#define __AMDGCN_WAVEFRONT_SIZE__ 64
#endif

// What code that relies on lockstep puts between its steps.
#define __builtin_amdgcn_wave_barrier() static_cast<void>(__activemask())
#define __builtin_amdgcn_fence(...) __threadfence()

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

namespace lb::emu {
inline const bool has_amd_shared_memory = use_amd_shared_limit();
}

inline unsigned __lane_id() { return lb::emu::lane(); }

// With no mask, the lanes that are there take part.
inline unsigned long long __ballot(int vote, LB_EMULATOR_CALLER) { return __ballot_sync({}, vote, site); }
inline int __any(int vote, LB_EMULATOR_CALLER) { return __ballot(vote, site) != 0; }
inline int __all(int vote, LB_EMULATOR_CALLER) { return __ballot(vote == 0, site) == 0; }

#define LB_EMULATOR_MASKLESS(name)                                       \
  template <class T>                                                     \
  T name(T value, int which, int width = warpSize, LB_EMULATOR_CALLER) { \
    return name##_sync({}, value, which, width, site);                   \
  }

LB_EMULATOR_MASKLESS(__shfl)
LB_EMULATOR_MASKLESS(__shfl_xor)
LB_EMULATOR_MASKLESS(__shfl_up)
LB_EMULATOR_MASKLESS(__shfl_down)
#undef LB_EMULATOR_MASKLESS
