// What the scale packers share.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/common/load_tile.h"
#include "kernels/common/store_tile.h"
#include "kernels/common/tuning.h"

namespace lb {

inline constexpr int kWordScales = 4;
inline constexpr int kPackThreads = 128;

// Bits 30..23 of each scale, the first in the low byte. Picking whole bytes leaves sign and fraction behind.
LB_DEVICE uint32_t exponent_word(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return __byte_perm(__byte_perm(a >> 23, b >> 23, 0x40), __byte_perm(c >> 23, d >> 23, 0x40), 0x5410);
}

// Four adjacent elements: what a thread loads from each of four rows, and what it stores.
using Quad = Piece<32, kWordScales>;

// Up to four rows of a quad of x, on their way. What lies past them is zero.
template <bool Whole>
class Patch {
 public:
  LB_DEVICE Patch(InputTensor x, const ChunkPlace& first, int rows) {
    x.data = x.at<32>(first.row, first.col);
#pragma unroll
    for (int i = 0; i < kWordScales; ++i) rows_[i] = {x, {i, 0, i < rows ? first.count : 0}};
  }

  // A word for each column if `down`, and otherwise for each row.
  LB_DEVICE Quad words(bool down) const {
    const Quad in[] = {rows_[0].piece(), rows_[1].piece(), rows_[2].piece(), rows_[3].piece()};
    Quad out;
#pragma unroll
    for (int i = 0; i < kWordScales; ++i) {
      const auto scale = [&](int byte) { return down ? in[byte].word(i) : in[i].word(byte); };
      out.word(i) = exponent_word(scale(0), scale(1), scale(2), scale(3));
    }
    return out;
  }

 private:
  Fetch<32, kWordScales, Whole> rows_[kWordScales];
};

// How many of a quad's elements exist, when `left` do from its first on.
LB_DEVICE int quad_count(int64_t left) {
  return static_cast<int>(greater<int64_t>(lesser<int64_t>(left, kWordScales), 0));
}

}  // namespace lb
