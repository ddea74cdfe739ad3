// Copies aligned vectors from global to shared memory. From sm_80 they take no register and no line of the L1
// cache on their way, so a thread can have any number in flight.
#pragma once

#include "lastbit/device/chunk.h"

namespace lb {

// Writes zeros, and reads nothing, unless `exists`.
LB_DEVICE void start_copy(uint4* to, const uint8_t* from, bool exists) {
#if LB_PTX_ARCH >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(to))), "l"(from), "r"(exists ? 16 : 0)
               : "memory");
#else
  *to = exists ? detail::read<uint4>(from) : uint4{};
#endif
}

// Waits for this thread's. Other threads see them after a barrier.
LB_DEVICE void finish_copies() {
#if LB_PTX_ARCH >= 800
  asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}

}  // namespace lb
