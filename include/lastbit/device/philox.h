// Dropout's random numbers: Philox4x32 with 7 rounds, and which draw each element of a [B, R, C] tensor gets.
#pragma once

#include "lastbit/device/simt.h"

namespace lb {

struct PhiloxWords {
  uint32_t word[4];
};

// Left to itself, nvcc multiplies in 64 bits, and spends an instruction on the high word of zeros.
LB_DEVICE uint64_t wide_product(uint32_t a, uint32_t b) {
#if LB_PTX_ARCH > 0
  uint64_t product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
#else
  return uint64_t{a} * b;
#endif
}

// The counter is (c0, c1, c2, c3) = the low and high words of `first`, then of `second`.
template <int Rounds = 7>
LB_DEVICE PhiloxWords philox4x32(uint64_t seed, uint64_t first, uint64_t second) {
  const auto low = [](uint64_t both) { return static_cast<uint32_t>(both); };
  const auto high = [](uint64_t both) { return static_cast<uint32_t>(both >> 32); };
  PhiloxWords c{{low(first), high(first), low(second), high(second)}};
#pragma unroll
  for (uint32_t round = 0; round < Rounds; ++round) {
    const uint64_t product0 = wide_product(c.word[0], 0xD2511F53U);
    const uint64_t product1 = wide_product(c.word[2], 0xCD9E8D57U);
    c = {{high(product1) ^ c.word[1] ^ (low(seed) + round * 0x9E3779B9U), low(product1),
          high(product0) ^ c.word[3] ^ (high(seed) + round * 0xBB67AE85U), low(product0)}};
  }
  return c;
}

// Which of 8 adjacent columns are kept. It holds their draws, not a mask, as that is one comparison each.
struct KeptChunk {
  PhiloxWords draws;  // 16 bits a column, the low half of word 0 first.
  uint32_t limit;     // The largest kept draw, above 16 bits of ones.

  // `column` is 0 to 7, and should be a constant, as in an unrolled loop.
  LB_DEVICE bool operator[](int column) const {
    const uint32_t pair = draws.word[column / 2];
    return (column % 2 == 0 ? pair << 16 : pair) <= limit;
  }
};

// The generator `philox`: one call for each chunk of 8 columns, and a 16-bit draw an element.
struct PhiloxDropout {
  uint64_t seed;
  uint64_t offset;
  uint32_t threshold;  // A draw is kept if it is at most this.

  // `keep` is fl(1 - p). Its product with 65535 is exact in a double.
  LB_HOST_DEVICE static constexpr PhiloxDropout keeping(float keep, uint64_t seed, uint64_t offset) {
    return {seed, offset, static_cast<uint32_t>(65535.0 * keep)};
  }

  // Columns j to j + 7 of row i in batch b, for j a multiple of 8, are chunk (b * R + i) * ceil(C / 8) + j
  // / 8.
  LB_DEVICE KeptChunk chunk(uint64_t index) const {
    return {philox4x32(seed, index, offset), threshold << 16 | 0xFFFFU};
  }
};

// The generator `flash2`, which gives FlashAttention-2's mask: an 8-bit draw an element. One call serves a
// tensor core's fragment: rows i and i + 8 of 16, and two adjacent columns in every 8 of 32.
struct Flash2Dropout {
  uint64_t seed;
  uint64_t offset;
  uint32_t threshold;  // A draw is kept if it is at most this.

  LB_HOST_DEVICE static constexpr Flash2Dropout keeping(float keep, uint64_t seed, uint64_t offset) {
    return {seed, offset, static_cast<uint32_t>(255.0 * keep)};
  }

  // The call that holds the draw of this element, in byte col % 2 + 2 * (row / 8 % 2) of word col / 8 % 4.
  LB_DEVICE PhiloxWords fragment(uint64_t batch, uint64_t row, uint64_t col) const {
    return philox4x32(seed, offset + 32 * batch + 4 * (row % 8) + col % 8 / 2,
                      static_cast<uint32_t>(row / 16) | col / 32 << 32);
  }

  // Columns `col` to `col` + 7, for `col` a multiple of 8. It takes four calls.
  LB_DEVICE KeptChunk chunk(uint64_t batch, uint64_t row, uint64_t col) const {
    KeptChunk kept{{}, limit()};
#pragma unroll
    for (uint32_t pair = 0; pair < 4; ++pair) {
      const PhiloxWords call = fragment(batch, row, (col & ~uint64_t{7}) | uint64_t{2} * pair);
      const uint32_t even = (col & 16) != 0 ? call.word[2] : call.word[0];
      const uint32_t odd = (col & 16) != 0 ? call.word[3] : call.word[1];
      kept.draws.word[pair] = spread((col & 8) != 0 ? odd : even, 0, row_half(row));
    }
    return kept;
  }

  // The same for one call and two shuffles. The whole warp must call it, and lanes 4n to 4n + 3 must hold,
  // in order, the four chunks of a row that start at a multiple of 32, even those that lie past its end.
  LB_DEVICE KeptChunk chunk_among_four_lanes(uint64_t batch, uint64_t row, uint64_t col) const {
    const auto lane = static_cast<uint32_t>(col / 8 % 4);
    const PhiloxWords call = fragment(batch, row, (col & ~uint64_t{7}) | uint64_t{2} * lane);
    // Lane n has pair n of every chunk and needs every pair of chunk n: a 4x4 transpose of 16-bit pairs.
    const uint32_t halves = row_half(row) == 0 ? 0x5410U : 0x7632U;
    const uint32_t for_even_lanes = __byte_perm(call.word[0], call.word[2], halves);
    const uint32_t for_odd_lanes = __byte_perm(call.word[1], call.word[3], halves);
    const uint32_t own = lane % 2 == 0 ? for_even_lanes : for_odd_lanes;
    const uint32_t neighbours = shuffle_xor(lane % 2 == 0 ? for_odd_lanes : for_even_lanes, 1);
    const uint32_t near = __byte_perm(own, neighbours, lane < 2 ? 0x5410U : 0x7632U);
    const uint32_t far = shuffle_xor(__byte_perm(own, neighbours, lane < 2 ? 0x7632U : 0x5410U), 2);
    KeptChunk kept{{}, limit()};
#pragma unroll
    for (uint32_t pair = 0; pair < 4; ++pair) kept.draws.word[pair] = spread(near, far, pair ^ lane);
    return kept;
  }

 private:
  LB_DEVICE static uint32_t row_half(uint64_t row) { return static_cast<uint32_t>(row / 8 % 2); }

  // Takes pair `index` of 8 bytes to the high bytes of a word's halves. limit() ignores the low bytes.
  LB_DEVICE static uint32_t spread(uint32_t low, uint32_t high, uint32_t index) {
    return __byte_perm(low, high, 0x1100U + 0x2222U * index);
  }
  LB_DEVICE uint32_t limit() const { return threshold << 24 | 0xFFFFFFU; }
};

}  // namespace lb
