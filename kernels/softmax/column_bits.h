// A bit for each column of a held run, in shared memory. Masks and dropout's draws come in groups from column
// 0, and a slot may start anywhere. So the members find the bits together, 32 at a time, and each looks up
// its own.
#pragma once

#include "kernels/rows/held_run.h"

namespace lb::ops::softmax {

template <class Run>
class ColumnBits {
 public:
  // Of dynamic shared memory, for each member and each set of bits.
  static constexpr int kWords = Run::kSteps / 4 + 2;

  LB_DEVICE ColumnBits(const Run& run, int set)
      : run_(run),
        words_(run.spare_words() + (set * blockDim.x + threadIdx.x - run.span().member) * kWords) {}

  // bits_from(col) gives those of 32 columns of the span. Others see them after Span::sync().
  template <class BitsFrom>
  LB_DEVICE void find(const BitsFrom& bits_from) const {
    const Span& span = run_.span();
#pragma unroll 1
    for (int col = (run_.cut().first & -32) + 32 * span.member; col < run_.cut().last;
         col += 32 * span.members)
      word(col) = bits_from(col);
  }

  LB_DEVICE uint32_t& word(int col) const { return words_[(col >> 5) - (run_.cut().first >> 5)]; }

  // Bit i is that of the slot's element i.
  template <class Slot>
  LB_DEVICE uint32_t of(const Slot& slot) const {
    // All of a member's chunks start at the same bit of a byte.
    const int start = run_.origin() - (run_.cut().first & -32) + (Slot::kWidth == 1 ? slot.col : 0);
    const uint8_t* at =
        reinterpret_cast<const uint8_t*>(words_) + (start >> 3) + (Slot::kWidth == 1 ? 0 : slot.col >> 3);
    const int skew = start & (kChunk - 1);
    return (at[0] | at[Slot::kWidth > 1 && skew > 0 ? 1 : 0] << kChunk) >> skew;
  }

 private:
  const Run& run_;
  uint32_t* words_;
};

// A bit for each byte that is not 0. The addition carries into the top bit of each byte that has a lower one
// set, and the product gathers the top bits.
LB_DEVICE uint32_t nonzero_bytes(const Piece<8, 32>& bytes) {
  const auto tops = [](uint32_t word) { return (((word & 0x7F7F7F7FU) + 0x7F7F7F7FU) | word) & 0x80808080U; };
  uint32_t bits = 0;
#pragma unroll
  for (const Packed<8>& chunk : bytes.chunk)
    bits = bits >> kChunk | ((tops(chunk.word[0]) >> 4 | tops(chunk.word[1])) * 0x00204081U & 0xFF000000U);
  return bits;
}

}  // namespace lb::ops::softmax
