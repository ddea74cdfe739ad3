// What the tiled kernels of transpose share.
#pragma once

#include "kernels/common/launch.h"

namespace lb::ops::transpose {

using detail::misalignment;
using detail::read;
using detail::write;

constexpr int kRowsPerThread = 4;

struct Problem {
  InputRows x;
  OutputRows y;
  int64_t batch;
  int64_t rows;
  int64_t cols;
  int64_t x_bytes;  // From the first element to the end of the last.
};

// Takes one word from each of four rows, and stores each of its columns as four adjacent elements.
template <class T>
LB_DEVICE void stage_words(uint8_t* to, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  constexpr int kPitch = T::kRows * T::kBytes;
  if constexpr (T::kBytes == 4) {
    write(to, make_uint4(a, b, c, d));
  } else if constexpr (T::kBytes == 2) {
    write(to, make_uint2(__byte_perm(a, b, 0x5410), __byte_perm(c, d, 0x5410)));
    write(to + kPitch, make_uint2(__byte_perm(a, b, 0x7632), __byte_perm(c, d, 0x7632)));
  } else {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32_t upper = __byte_perm(a, b, half == 0 ? 0x5140 : 0x7362);
      const uint32_t lower = __byte_perm(c, d, half == 0 ? 0x5140 : 0x7362);
      write<uint32_t>(to + 2 * half * kPitch, __byte_perm(upper, lower, 0x5410));
      write<uint32_t>(to + (2 * half + 1) * kPitch, __byte_perm(upper, lower, 0x7632));
    }
  }
}

// Both take tensors whose rows start on vectors.
bool suits_small_tiles(const Problem& problem, int element_bytes);
lb_status launch_small_tiles(const Problem& problem, int element_bytes, lb_stream stream);

}  // namespace lb::ops::transpose
