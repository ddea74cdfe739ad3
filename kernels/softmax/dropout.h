// Which of 32 adjacent columns dropout keeps, as a bit for each.
#pragma once

#include "lastbit/device/chunk.h"
#include "lastbit/device/philox.h"

namespace lb::ops::softmax {

struct Dropout {
  bool drops;
  bool uses_flash2;
  PhiloxDropout philox;
  Flash2Dropout flash2;
  float kept_factor;
  float dropped_factor;
  uint32_t changed_bits;  // The same for a 16-bit code: which bits a drop changes,
  uint32_t changed_to;    // and to what.
};

// 1 in each half of `pair` that is above the threshold, which is under 2^16.
LB_DEVICE uint32_t halves_above(uint32_t pair, uint32_t threshold) {
#if LB_PTX_ARCH >= 900
  return __viaddmin_u16x2(__vmaxu2(pair, threshold * 0x10001), (-threshold & 0xFFFF) * 0x10001, 0x10001);
#else
  return ((pair & 0xFFFF) > threshold ? 1 : 0) | (pair >> 16 > threshold ? 1 << 16 : 0);
#endif
}

// For four chunks.
LB_DEVICE uint32_t kept_bits(const PhiloxDropout& philox, uint64_t first_chunk) {
  uint32_t dropped[2] = {};  // For 16 columns each: the even ones in the low half, and the odd in the high.
#pragma unroll
  for (int chunk = 3; chunk >= 0; --chunk) {
    const PhiloxWords draws = philox.chunk(first_chunk + chunk).draws;
#pragma unroll
    for (int i = 3; i >= 0; --i)
      dropped[chunk / 2] = dropped[chunk / 2] * 4 + halves_above(draws.word[i], philox.threshold);
  }
  return ~(__byte_perm(dropped[0], dropped[1], 0x5410) + 2 * __byte_perm(dropped[0], dropped[1], 0x7632));
}

// From `col`, a multiple of 32. Each call holds two columns of each chunk.
LB_DEVICE uint32_t kept_bits(const Flash2Dropout& flash2, uint64_t batch, uint64_t row, uint64_t col) {
  constexpr uint32_t kTops = 0x80808080U;
  const uint32_t limits = flash2.threshold * 0x01010101U;
  // Older HIP headers select bytes in scratch memory unless the choice is a constant.
  const auto of_row = [&](uint32_t a, uint32_t b) {
    return (row & 8) == 0 ? __byte_perm(a, b, 0x5140) : __byte_perm(a, b, 0x7362);
  };
  uint32_t kept = 0;
#pragma unroll
  for (uint32_t i = 0; i < kChunk; i += 2) {
    const PhiloxWords call = flash2.fragment(batch, row, col | i);
    const uint32_t low = of_row(call.word[0], call.word[1]);
    const uint32_t high = of_row(call.word[2], call.word[3]);
#pragma unroll
    for (uint32_t odd = 0; odd < 2; ++odd) {
      // Four draws are compared at once: by their top bits, and where those are equal by a subtraction.
      const uint32_t draws = __byte_perm(low, high, odd == 0 ? 0x5410 : 0x7632);
      const uint32_t at_most =
          (~draws & limits) | (~(draws ^ limits) & ((limits | kTops) - (draws & ~kTops)));
      kept |= (at_most & kTops) >> (7 - i - odd);
    }
  }
  return kept;
}

}  // namespace lb::ops::softmax
