// The maximum or the sum of a word over adjacent threads, returned to each of them.
#pragma once

#include "lastbit/device/simt.h"

namespace lb {

// Over each aligned run of `lanes` lanes: a power of two, at most a warp. The whole warp must call it.
LB_DEVICE uint32_t lanes_max(uint32_t value, int lanes) {
#if LB_PTX_ARCH >= 800
  if (lanes == 32) return __reduce_max_sync(~0U, value);
#endif
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value = greater(value, shuffle_xor(value, distance));
  return value;
}

// Over each aligned run of 32 lanes. The whole warp must call it.
LB_DEVICE uint32_t sum_32_lanes(uint32_t value) {
#if LB_PTX_ARCH >= 800
  return __reduce_add_sync(~0U, value);
#else
  for (int distance = kMinWarpSize / 2; distance > 0; distance /= 2) value += shuffle_xor(value, distance);
  return value;
#endif
}

// Over the team of `threads` threads that starts at thread `first`. A team is a power of two or a multiple of
// 64. The whole block must call it, with one team size, and pass a barrier before calling it again.
LB_DEVICE uint32_t team_max(uint32_t value, uint32_t first, uint32_t threads) {
  __shared__ uint32_t of_warp[1024 / kMinWarpSize];
  const auto width = static_cast<uint32_t>(warp_size());
  if (threads <= width) return lanes_max(value, static_cast<int>(threads));
  const uint32_t lane = threadIdx.x % width;
  value = lanes_max(value, warp_size());
  if (lane == 0) of_warp[threadIdx.x / width] = value;
  __syncthreads();
  return lanes_max(of_warp[first / width + lesser(lane, threads / width - 1)], warp_size());
}

}  // namespace lb
