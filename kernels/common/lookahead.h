// Threads that compute have no load in flight, so once its own loads are back, each block asks the cache for
// what a later block will read. One instruction does it from sm_90, and elsewhere it is left out. It is a
// hint, and touches no memory.
#pragma once

#include "lastbit/device/chunk.h"

namespace lb {

class Lookahead {
 public:
  Lookahead() = default;  // Asks for nothing.

  // For `blocks` blocks that take equal parts of x in order, and ask `distance` bytes ahead. It would also
  // fetch what lies between rows, so it asks for nothing if they are far apart.
  Lookahead(const InputRows& x, int64_t rows, int64_t row_bytes, int64_t blocks, int64_t distance) {
    const int64_t bytes = (rows - 1) * x.pitch - distance;
    if (x.pitch > row_bytes + 16 || bytes <= 0 || blocks == 0) return;
    from_ = x.data + distance;
    sixteenths_ = static_cast<uint32_t>(16 * rows * x.pitch / blocks);
    blocks_ = static_cast<uint32_t>(16 * bytes / sixteenths_);
  }

  LB_DEVICE void ask() const {
#if LB_PTX_ARCH >= 900
    if (threadIdx.x != 0 || blockIdx.x >= blocks_) return;
    const auto part = reinterpret_cast<std::uintptr_t>(from_ + uint64_t{blockIdx.x} * sixteenths_ / 16);
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                 :
                 : "l"(part & ~15ULL), "r"(sixteenths_ / 16 & ~15U));
#endif
  }

 private:
  const uint8_t* from_ = nullptr;  // For block 0.
  uint32_t sixteenths_ = 0;        // Of a byte, from one block's part to the next.
  uint32_t blocks_ = 0;            // Those that ask.
};

}  // namespace lb
