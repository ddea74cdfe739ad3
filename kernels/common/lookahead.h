// Threads that compute have no load in flight, so once its own loads are back, each block asks the cache for
// what a later block will read. One instruction does it from sm_90, and elsewhere it is left out. It is a
// hint, and touches no memory.
#pragma once

#include "kernels/common/tuning.h"
#include "lastbit/device/chunk.h"

namespace lb {

// Asks the L2 cache for the line at `address`.
LB_DEVICE void prefetch_line([[maybe_unused]] const uint8_t* address) {
#if LB_PTX_ARCH >= 800
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

// Asks it for about `bytes` from `address`, in one instruction of one thread. Nothing happens before sm_90.
LB_DEVICE void prefetch_run([[maybe_unused]] const uint8_t* address, [[maybe_unused]] uint32_t bytes) {
#if LB_PTX_ARCH >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
               :
               : "l"(reinterpret_cast<std::uintptr_t>(address) & ~15ULL), "r"(bytes & ~15U));
#endif
}

class Lookahead {
 public:
  Lookahead() = default;  // Asks for nothing.

  // For `blocks` blocks that take equal parts of x in order, and ask `distance` bytes ahead. It would also
  // fetch what lies between rows, so it asks for nothing if they are far apart.
  Lookahead(const InputRows& x, int64_t rows, int64_t row_bytes, int64_t blocks,
            int64_t distance = Tuning::kLookaheadBytes) {
    if (blocks == 0 || (rows > 1 && x.pitch > row_bytes + greater<int64_t>(16, row_bytes / 8))) return;
    const int64_t bytes = (rows - 1) * x.pitch + row_bytes;
    if (bytes <= distance) return;
    from_ = x.data + distance;
    sixteenths_ = static_cast<uint32_t>(16 * bytes / blocks);
    blocks_ = static_cast<uint32_t>(16 * (bytes - distance) / sixteenths_);
  }

  LB_DEVICE void ask() const {
    if (threadIdx.x == 0 && blockIdx.x < blocks_)
      prefetch_run(from_ + uint64_t{blockIdx.x} * sixteenths_ / 16, sixteenths_ / 16);
  }

 private:
  const uint8_t* from_ = nullptr;  // For block 0.
  uint32_t sixteenths_ = 0;        // Of a byte, from one block's part to the next.
  uint32_t blocks_ = 0;            // Those that ask.
};

}  // namespace lb
