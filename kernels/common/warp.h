// What the lanes of a warp do together, beyond lastbit/device/simt.h. The whole warp must call each of these.
#pragma once

#include "lastbit/device/simt.h"

#if defined(__HIP__)
#define LB_WARP(name, ...) __##name(__VA_ARGS__)
#elif defined(LB_EMULATOR)
#define LB_WARP(name, ...) __##name##_sync(~uint64_t{0}, __VA_ARGS__)
#else
#define LB_WARP(name, ...) __##name##_sync(~0U, __VA_ARGS__)
#endif

namespace lb {

LB_DEVICE uint32_t lane_index() { return threadIdx.x % warp_size(); }

template <class T>
LB_DEVICE T shuffle_from(T value, int lane) {
  return LB_WARP(shfl, value, lane);
}

// The first lane gets its own.
template <class T>
LB_DEVICE T shuffle_from_previous(T value) {
  return LB_WARP(shfl_up, value, 1);
}

// A bit for each lane.
LB_DEVICE auto lanes_where(bool holds) { return LB_WARP(ballot, holds); }
LB_DEVICE bool any_lane(bool holds) { return lanes_where(holds) != 0; }

// False in a block's last warp if that lacks lanes, as when 96 threads run on AMD's 64.
LB_DEVICE bool all_lanes(bool holds) { return lanes_where(holds) == ~uint64_t{0} >> (64 - warp_size()); }

LB_DEVICE uint32_t warp_max(uint32_t value) {
#if LB_PTX_ARCH >= 800
  return __reduce_max_sync(~0U, value);
#else
  for (int lanes = 1; lanes < warp_size(); lanes *= 2) value = greater(value, shuffle_xor(value, lanes));
  return value;
#endif
}

LB_DEVICE uint32_t warp_sum(uint32_t value) {
#if LB_PTX_ARCH >= 800
  return __reduce_add_sync(~0U, value);
#else
  for (int lanes = 1; lanes < warp_size(); lanes *= 2) value += shuffle_xor(value, lanes);
  return value;
#endif
}

// Orders the lanes' accesses to shared memory.
LB_DEVICE void sync_warp() {
#if defined(__HIP__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#else
  __syncwarp();
#endif
}

}  // namespace lb

#undef LB_WARP
