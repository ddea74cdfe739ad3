// A strip is two adjacent chunks. Handling one in each thread halves the instructions spent on indexing.
#pragma once

#include "kernels/chunk_grid.h"

namespace lb {

inline constexpr int kStrip = 2 * kChunk;

template <int Bits>
struct Strip {
  static constexpr int kWords = 2 * Packed<Bits>::kWords;
  Packed<Bits> chunk[2];

  LB_DEVICE uint32_t& word(int index) { return chunk[index / (kWords / 2)].word[index % (kWords / 2)]; }
};

namespace detail {

// Loads the aligned vectors that cover a strip which starts `skew` bytes into the first, and shifts it out.
template <int Bits>
LB_DEVICE Strip<Bits> load_skewed(const uint8_t* address, uint32_t skew) {
  constexpr int kWords = Strip<Bits>::kWords + 4;
  uint32_t words[kWords];
#pragma unroll
  for (int i = 0; i < kWords; i += 4) {
    const Packed<16> vector = load_vectors<16>(address - skew + 4 * i);
#pragma unroll
    for (int j = 0; j < 4; ++j) words[i + j] = vector.word[j];
  }
#pragma unroll
  for (int step = 1; step <= 2; ++step) {
#pragma unroll
    for (int i = 0; i + step < kWords; ++i) words[i] = (skew / 4 & step) != 0 ? words[i + step] : words[i];
  }
  Strip<Bits> strip;
#pragma unroll
  for (int i = 0; i < Strip<Bits>::kWords; ++i)
    strip.word(i) = __funnelshift_r(words[i], words[i + 1], skew % 4 * 8);
  return strip;
}

// Stores a whole strip at any address: bytes up to a word boundary, then words, then bytes.
template <int Bits>
LB_DEVICE void store_skewed(uint8_t* address, Strip<Bits> strip) {
  constexpr int kLast = Strip<Bits>::kWords - 1;
  const uint32_t head = -misalignment(address, 4) & 3;
  if ((head & 1) != 0) write_unit<1>(address, strip.word(0));
  if ((head & 2) != 0) write_unit<2>(address + (head & 1), strip.word(0) >> (head & 1) * 8);
  address += head;
#pragma unroll
  for (int i = 0; i < kLast; ++i)
    write(address + 4 * i, __funnelshift_r(strip.word(i), strip.word(i + 1), head * 8));
  address += 4 * kLast;
  const uint32_t tail = strip.word(kLast) >> head * 8;
  if (head == 0) write(address, tail);
  if (head == 1 || head == 2) write_unit<2>(address, tail);
  if ((head & 1) != 0) write_unit<1>(address + 3 - head, tail >> (3 - head) * 8);
}

}  // namespace detail

// For 16- and 32-bit elements. Zeros where the place holds nothing.
template <int Bits>
LB_DEVICE Strip<Bits> load_strip(const InputRows& from, const ChunkPlace& place, int64_t cols) {
  constexpr int kBytes = Packed<Bits>::kBytes;
  const uint8_t* address = from.at<Bits>(place.row, place.col);
  const uint32_t skew = detail::misalignment(address, 16);
  if (place.count == kStrip && skew == 0)
    return {{detail::load_vectors<Bits>(address), detail::load_vectors<Bits>(address + kBytes)}};
  if (place.count == 0) return {};
  // The covering vectors must lie within the row.
  if (place.col > 0 && place.col + kStrip + kChunk <= cols) return detail::load_skewed<Bits>(address, skew);
  return {{load_chunk<Bits>(address, lesser(place.count, kChunk)),
           place.count > kChunk ? load_chunk<Bits>(address + kBytes, place.count - kChunk) : Packed<Bits>{}}};
}

// For 4- and 8-bit elements, and a place that is not empty.
template <int Bits>
LB_DEVICE void store_strip(const OutputRows& to, const ChunkPlace& place, Strip<Bits> strip) {
  constexpr int kBytes = Packed<Bits>::kBytes;
  uint8_t* address = to.at<Bits>(place.row, place.col);
  if (place.count < kStrip) {
    store_chunk(address, lesser(place.count, kChunk), strip.chunk[0]);
    if (place.count > kChunk) store_chunk(address + kBytes, place.count - kChunk, strip.chunk[1]);
  } else if (detail::misalignment(address, 2 * kBytes) != 0) {
    detail::store_skewed(address, strip);
  } else {
    Packed<2 * Bits> both;
#pragma unroll
    for (int i = 0; i < Strip<Bits>::kWords; ++i) both.word[i] = strip.word(i);
    detail::store_vectors(address, both);
  }
}

}  // namespace lb
