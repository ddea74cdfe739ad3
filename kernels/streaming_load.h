// Loads of an input that is read once, by a kernel at the limit of memory.
#pragma once

#include "lastbit/device/chunk.h"

namespace lb {

// detail::load_vectors, which from sm_80 asks the L2 cache to evict those lines last. Against expectation, on
// an H200 that gains about a point of copy, and the next kernel runs as fast as before. Evicting them first
// loses 10. The gain is not from lines that outlive a call: it is the same over 4 GB of inputs as over 1.
template <int Bits>
LB_DEVICE Packed<Bits> load_streaming(const uint8_t* from) {
#if LB_PTX_ARCH >= 800
  if constexpr (Bits == 8 || Bits == 16) {
    // What createpolicy gives for evict_last, and CUDA's own headers spell out. That instruction would be
    // repeated for each load, behind a branch.
    constexpr uint64_t kPolicy = 0x14F0'0000'0000'0000;
    Packed<Bits> chunk;
    uint32_t* word = chunk.word;
    // Volatile keeps them behind await_earlier_kernels().
    if constexpr (Bits == 8) {
      asm volatile("ld.global.L2::cache_hint.v2.u32 {%0, %1}, [%2], %3;"
                   : "=r"(word[0]), "=r"(word[1])
                   : "l"(from), "l"(kPolicy));
    } else {
      asm volatile("ld.global.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                   : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                   : "l"(from), "l"(kPolicy));
    }
    return chunk;
  } else
#endif
  {
    return detail::load_vectors<Bits>(from);
  }
}

}  // namespace lb
