// The host runtime under one name: LB_GPU(Malloc) is cudaMalloc or hipMalloc.
#pragma once

#include "lastbit/device/simt.h"

#if defined(__HIP__)
#define LB_GPU(name) hip##name
#define LB_GPU_NAME "hip"
#define LB_GPU_MAKER "AMD"
namespace lb {
using DeviceProperties = hipDeviceProp_t;
}
#else
#define LB_GPU(name) cuda##name
#define LB_GPU_NAME "cuda"
#define LB_GPU_MAKER "NVIDIA"
namespace lb {
using DeviceProperties = cudaDeviceProp;
}
#endif

// First in a kernel that reads shared memory which it has not written, and discards the values.
#if defined(LB_EMULATOR)
#define LB_DISCARDS_UNWRITTEN_READS() lb::emu::allow(lb::emu::Hazard::unwritten_read)
#else
#define LB_DISCARDS_UNWRITTEN_READS() static_cast<void>(0)
#endif

// The second bound, of blocks to a multiprocessor, is tuned for NVIDIA's registers and shared memory. HIP
// would read it as waves to a SIMD, and spill to meet it.
#if defined(__HIP__)
#undef __launch_bounds__
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#endif
