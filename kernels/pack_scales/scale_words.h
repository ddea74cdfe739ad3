// What the scale packers share. A thread turns a patch of 4 x 4 scales into four adjacent words.
//
// Where a quad is not aligned, it moves as four words, which need no shifting. On an H200 that keeps odd
// widths at 96% of a copy or more. Through load_tile.h and store_tile.h they reach 51 to 93%.
#pragma once

#include "lastbit/device/chunk.h"

namespace lb {

inline constexpr int kQuad = 4;

// How many of a quad's elements exist, when `left` do from its first on.
LB_DEVICE int quad_count(int64_t left) {
  return static_cast<int>(greater<int64_t>(lesser<int64_t>(left, kQuad), 0));
}

// Loads `count` 32-bit elements, 0 to 4. The rest are zero.
LB_DEVICE uint4 load_quad(const InputRows& from, int64_t row, int64_t col, int count) {
  if (count == 0) return make_uint4(0, 0, 0, 0);
  const uint8_t* at = from.at<32>(row, col);
  if (count == kQuad && detail::misalignment(at, sizeof(uint4)) == 0) return detail::read<uint4>(at);
  const auto element = [&](int i) { return i < count ? detail::read<uint32_t>(at + 4 * i) : 0; };
  return make_uint4(element(0), element(1), element(2), element(3));
}

// Both counts are 0 to 4, and `col` is a multiple of 4. What lies past them is zero.
LB_DEVICE void load_patch(const InputRows& x, int64_t row, int64_t col, int rows, int cols,
                          uint4 (&in)[kQuad]) {
  if (cols == kQuad && x.start_on(sizeof(uint4))) {  // One test for all: on a small tensor, each shows.
    const uint8_t* at = x.at<32>(row, col);
#pragma unroll
    for (int i = 0; i < kQuad; ++i, at += x.pitch)
      in[i] = i < rows ? detail::read<uint4>(at) : make_uint4(0, 0, 0, 0);
  } else {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) in[i] = load_quad(x, row + i, col, i < rows ? cols : 0);
  }
}

// Stores `count` words, 1 to 4.
LB_DEVICE void store_quad(const OutputRows& to, int64_t row, int64_t col, int count, uint4 words) {
  uint8_t* at = to.at<32>(row, col);
  if (count == kQuad && detail::misalignment(at, sizeof(uint4)) == 0) return detail::write(at, words);
  detail::write(at, words.x);
  if (count > 1) detail::write(at + 4, words.y);
  if (count > 2) detail::write(at + 8, words.z);
  if (count > 3) detail::write(at + 12, words.w);
}

// Bits 30..23 of each scale, the first in the low byte. Picking whole bytes leaves sign and fraction behind.
LB_DEVICE uint32_t exponent_word(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return __byte_perm(__byte_perm(a >> 23, b >> 23, 0x40), __byte_perm(c >> 23, d >> 23, 0x40), 0x5410);
}

// The words of `cols` adjacent columns, each packed down `rows` rows. Both counts are 0 to 4.
LB_DEVICE uint4 pack_down(const InputRows& x, int64_t row, int64_t col, int rows, int cols) {
  uint4 in[kQuad];
  load_patch(x, row, col, rows, cols, in);
  return make_uint4(
      exponent_word(in[0].x, in[1].x, in[2].x, in[3].x), exponent_word(in[0].y, in[1].y, in[2].y, in[3].y),
      exponent_word(in[0].z, in[1].z, in[2].z, in[3].z), exponent_word(in[0].w, in[1].w, in[2].w, in[3].w));
}

// The words of `rows` adjacent rows, each packed across `cols` columns. Both counts are 0 to 4.
LB_DEVICE uint4 pack_across(const InputRows& x, int64_t row, int64_t col, int rows, int cols) {
  uint4 in[kQuad];
  load_patch(x, row, col, rows, cols, in);
  const auto word = [&](int i) { return exponent_word(in[i].x, in[i].y, in[i].z, in[i].w); };
  return make_uint4(word(0), word(1), word(2), word(3));
}

}  // namespace lb
