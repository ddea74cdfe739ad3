#pragma once

#include "../cuda_runtime.h"
#include "hip_runtime_api.h"

#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_DYNAMIC_SHARED(T, name) extern __shared__ T name[];
#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...)    \
  lb::emu::launcher(lb::emu::LaunchConfig(grid, block, shared_bytes, stream), \
                    [&](const auto&... lb_arguments) { kernel(lb_arguments...); })(__VA_ARGS__)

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
inline const bool has_amd_shared_memory = (allow_shared_bytes(std::size_t{64} << 10), true);
}

inline unsigned __lane_id() { return lb::emu::lane(); }

// With no mask, the lanes that are there take part.
inline std::uint64_t __ballot(int vote, LB_EMULATOR_CALLER) {
  return __ballot_sync(__activemask(site), vote, site);
}
inline int __any(int vote, LB_EMULATOR_CALLER) { return __any_sync(__activemask(site), vote, site); }
inline int __all(int vote, LB_EMULATOR_CALLER) { return __all_sync(__activemask(site), vote, site); }

#define LB_EMULATOR_MASKLESS(name)                                       \
  template <class T>                                                     \
  T name(T value, int which, int width = warpSize, LB_EMULATOR_CALLER) { \
    return name##_sync(__activemask(site), value, which, width, site);   \
  }

LB_EMULATOR_MASKLESS(__shfl)
LB_EMULATOR_MASKLESS(__shfl_xor)
LB_EMULATOR_MASKLESS(__shfl_up)
LB_EMULATOR_MASKLESS(__shfl_down)
#undef LB_EMULATOR_MASKLESS
