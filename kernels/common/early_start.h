// Programmatic dependent launch, on NVIDIA's GPUs from sm_90: a kernel's blocks may be placed before the
// kernel ahead of it in the stream has retired, and then wait for it. That hides part of the gap between the
// two.
#pragma once

#include "kernels/common/runtime.h"

// Whether launches may ask for that, and for clusters. Before 12.1, nvcc lacks what clusters need.
#if defined(__NVCC__) && !defined(LB_PORTABLE) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
#define LB_LAUNCH_ATTRIBUTES 1
#else
#define LB_LAUNCH_ATTRIBUTES 0
#endif

namespace lb {

// Every kernel calls it before it touches global memory. After it, the stream's earlier work is all visible.
LB_DEVICE void await_earlier_kernels() {
#if LB_LAUNCH_ATTRIBUTES && LB_PTX_ARCH >= 900
  asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
}

// Lets the next kernel be placed now, and not when this one's blocks have ended. Only for a launch of which
// admits_next_kernel() holds.
LB_DEVICE void admit_next_kernel() {
#if LB_LAUNCH_ATTRIBUTES && LB_PTX_ARCH >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace lb
