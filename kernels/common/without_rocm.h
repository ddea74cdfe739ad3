// Included ahead of each source when a plain Clang and a distribution's HIP headers stand in for ROCm.
// It restores what old headers expect of the compiler, and defines the few functions of ROCm's device library
// that our kernels reach. A call to any other is an error at link time. See docs/guides/amd.md.
#pragma once

#include <hip/hip_version.h>

#if !defined(__AMDGCN_WAVEFRONT_SIZE)
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__GFX9__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif

#include <hip/hip_runtime.h>

#define LB_DEVICE_LIBRARY extern "C" __device__ inline __attribute__((always_inline))
#define LB_BY_AXIS(builtin) (axis == 0 ? builtin##_x() : axis == 1 ? builtin##_y() : builtin##_z())

LB_DEVICE_LIBRARY size_t __ockl_get_local_id(unsigned axis) {
  return LB_BY_AXIS(__builtin_amdgcn_workitem_id);
}
LB_DEVICE_LIBRARY size_t __ockl_get_group_id(unsigned axis) {
  return LB_BY_AXIS(__builtin_amdgcn_workgroup_id);
}
LB_DEVICE_LIBRARY size_t __ockl_get_local_size(unsigned axis) {
  return LB_BY_AXIS(__builtin_amdgcn_workgroup_size);
}
LB_DEVICE_LIBRARY size_t __ockl_get_global_size(unsigned axis) {
  return LB_BY_AXIS(__builtin_amdgcn_grid_size);
}
LB_DEVICE_LIBRARY size_t __ockl_get_num_groups(unsigned axis) {
  return static_cast<unsigned>(__ockl_get_global_size(axis)) /
         static_cast<unsigned>(__ockl_get_local_size(axis));
}

LB_DEVICE_LIBRARY unsigned __ockl_lane_u32() {
  return __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0));
}
LB_DEVICE_LIBRARY unsigned __ockl_clz_u32(unsigned value) { return value == 0 ? 32 : __builtin_clz(value); }
LB_DEVICE_LIBRARY unsigned __ockl_mul_hi_u32(unsigned a, unsigned b) {
  return static_cast<unsigned>(uint64_t{a} * b >> 32);
}

#if HIP_VERSION_MAJOR < 6
// Behind __syncthreads and __threadfence. It orders all memory, whichever kind was asked for.
LB_DEVICE_LIBRARY void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order order,
                                                __memory_scope scope) {
  if (scope != __memory_scope_work_group) return __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  if (order == __memory_order_release) return __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  if (order == __memory_order_acquire) return __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}
#endif

// Behind __syncthreads_or.
LB_DEVICE_LIBRARY int __ockl_wgred_or_i32(int value) {
  __shared__ int any;
  if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) any = 0;
  __syncthreads();
  if (value != 0) atomicOr(&any, value);
  __syncthreads();
  const int result = any;
  __syncthreads();
  return result;
}

#undef LB_BY_AXIS
#undef LB_DEVICE_LIBRARY
