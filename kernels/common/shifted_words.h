// Shifts an array of words by a count that is known only at run time, and keeps it in registers.
#pragma once

#include "lastbit/device/simt.h"

namespace lb {

// By value: Clang turns a choice between two array elements into an index, which puts the array in memory.
LB_DEVICE uint32_t either(bool first, uint32_t a, uint32_t b) { return first ? a : b; }

// Moves word `count` to the front, for a count below `Limit`.
template <int Limit, int Words>
LB_DEVICE void drop_words(uint32_t (&words)[Words], uint32_t count) {
  // Not a loop over steps: nvcc leaves an inner loop rolled if the outer one sets its bound.
  constexpr int kStep = Limit / 2;
#pragma unroll
  for (int i = 0; i < Words - kStep; ++i) words[i] = either((count & kStep) != 0, words[i + kStep], words[i]);
  if constexpr (kStep > 1) drop_words<kStep>(words, count);
}

}  // namespace lb
