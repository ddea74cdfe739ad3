// Shifts an array of words by a count that is known only at run time, and keeps it in registers.
#pragma once

#include "kernels/common/warp.h"

namespace lb {

// By value: Clang turns a choice between two array elements into an index, which puts the array in memory.
LB_DEVICE uint32_t either(bool first, uint32_t a, uint32_t b) { return first ? a : b; }

// A mask of `count` bits, or of all 32.
LB_DEVICE uint32_t low_bits(uint32_t count) {
#if LB_PTX_ARCH > 0
  return __funnelshift_lc(~0U, 0, count);
#else
  return count < 32 ? (1U << count) - 1 : ~0U;
#endif
}

// Moves word `count` to the front, for a count below `Limit`.
template <int Limit, int Words>
LB_DEVICE void drop_words(uint32_t (&words)[Words], uint32_t count) {
  // Not a loop over steps: nvcc leaves an inner loop rolled if the outer one sets its bound.
  constexpr int kStep = Limit / 2;
#pragma unroll
  for (int i = 0; i < Words - kStep; ++i) words[i] = either((count & kStep) != 0, words[i + kStep], words[i]);
  if constexpr (kStep > 1) drop_words<kStep>(words, count);
}

// The same for bytes: a multiple of `Unit`, below `Limit`. The last `Limit` bytes are left undefined.
template <int Limit, int Unit, int Words>
LB_DEVICE void drop_bytes(uint32_t (&words)[Words], uint32_t count) {
  constexpr int kKept = Words - Limit / 4;
#if LB_PTX_ARCH > 0
  // A warp mostly has one count, so branches spare a long piece the selects: up to 5 points of copy on an
  // H200. The volatile keeps them branches.
  if constexpr (kKept >= 8 && Unit < 4) {
    const auto from_word = [&](int first) {
#pragma unroll
      for (int i = 0; i < kKept; ++i) {
        asm volatile("shf.r.wrap.b32 %0, %1, %2, %3;"
                     : "=r"(words[i])
                     : "r"(words[first + i]), "r"(words[first + i + 1]), "r"(8 * count));
      }
    };
    return count < 8 ? (count < 4 ? from_word(0) : from_word(1)) : (count < 12 ? from_word(2) : from_word(3));
  } else
#endif
  {
    if constexpr (Limit > 4) drop_words<Limit / 4>(words, count / 4);
#pragma unroll
    for (int i = 0; Unit < 4 && i < kKept; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], 8 * count);
  }
}

// Puts the last `count` words of the lane before in front, for a count below `Limit`. The whole warp must
// call it. A lane gets words that make sense if the one before has the same count.
template <int Limit, int Words>
LB_DEVICE void pull_words(uint32_t (&words)[Words], uint32_t count) {
  if constexpr (Limit > 1) {
    constexpr int kStep = Limit / 2;
    pull_words<kStep>(words, count);
    uint32_t moved[Words];
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      const uint32_t word = words[(i + Words - kStep) % Words];
      moved[i] = i < kStep ? shuffle_from_previous(word) : word;
    }
#pragma unroll
    for (int i = 0; i < Words; ++i) words[i] = either((count & kStep) != 0, moved[i], words[i]);
  }
}

}  // namespace lb
