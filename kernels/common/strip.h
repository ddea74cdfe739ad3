// A strip is two adjacent chunks. Handling one in each thread halves the instructions spent on indexing.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/common/shifted_words.h"

namespace lb {

inline constexpr int kStrip = 2 * kChunk;

template <int Bits>
struct Strip {
  static constexpr int kWords = 2 * Packed<Bits>::kWords;
  Packed<Bits> chunk[2];

  LB_DEVICE uint32_t& word(int index) { return chunk[index / (kWords / 2)].word[index % (kWords / 2)]; }
};

namespace detail {

// Loads the aligned vectors that cover a strip which starts `skew` bytes into the first, and shifts out its
// `count` elements.
template <int Bits>
LB_DEVICE Strip<Bits> load_skewed(const uint8_t* address, uint32_t skew, int count) {
  constexpr int kWords = Strip<Bits>::kWords;
  uint32_t words[kWords + 4];
#pragma unroll
  for (int i = 0; i <= kWords; i += 4) {
    const Packed<16> vector = load_vectors<16>(address - skew + 4 * i);
#pragma unroll
    for (int j = 0; j < 4; ++j) words[i + j] = vector.word[j];
  }
  drop_words<4>(words, skew / 4);
  Strip<Bits> strip;
#pragma unroll
  for (int i = 0; i < kWords; ++i)
    strip.word(i) = Bits == 32 ? words[i] : __funnelshift_r(words[i], words[i + 1], skew % 4 * 8);
  if (count < kStrip) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const int bits_left = count * Bits - 32 * i;
      strip.word(i) &= bits_left >= 32 ? ~0U : bits_left > 0 ? 0xFFFFU : 0;
    }
  }
  return strip;
}

// Stores whole strips at any address. Where the next lane holds the next strip, a lane writes the aligned
// vector that starts in its own. What is left at the ends of such a run goes in words and bytes.
template <int Bits>
LB_DEVICE void store_skewed(const OutputRows& to, const ChunkPlace& place, int64_t cols, Strip<Bits> strip) {
  constexpr int kWords = Strip<Bits>::kWords;
  uint8_t* address = to.at<Bits>(place.row, place.col);
  const uint32_t to_vector = -misalignment(address, 4 * kWords) % (4 * kWords);
  const uint32_t head = to_vector % 4;
  const uint32_t lead = to_vector / 4;

  uint32_t words[2 * kWords - 1];  // From `head` bytes in.
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    const uint32_t high = i + 1 < kWords ? strip.word((i + 1) % kWords) : shuffle_from_next(strip.word(0));
    words[i] = __funnelshift_r(strip.word(i), high, head * 8);
  }
#pragma unroll
  for (int i = 0; i + 1 < kWords; ++i) words[kWords + i] = shuffle_from_next(words[i]);
  if (place.count < kStrip) return;

  const int lane = threadIdx.x % warp_size();
  const bool starts_run = lane == 0 || place.col == 0;
  const bool ends_run = lane == warp_size() - 1 || place.col + 2 * kStrip > cols;
  if (starts_run && (head & 1) != 0) write_unit<1>(address, strip.word(0));
  if (starts_run && (head & 2) != 0) write_unit<2>(address + (head & 1), strip.word(0) >> (head & 1) * 8);
  address += head;
#pragma unroll
  for (uint32_t i = 0; i + 1 < kWords; ++i) {
    if (i < lead ? starts_run : ends_run) write(address + 4 * i, words[i]);
  }
  if (ends_run) {
    const uint32_t tail = words[kWords - 1];
    address += 4 * (kWords - 1);
    if (head == 0) write(address, tail);
    if (head == 1 || head == 2) write_unit<2>(address, tail);
    if ((head & 1) != 0) write_unit<1>(address + 3 - head, tail >> (3 - head) * 8);
  } else {
    drop_words<kWords>(words, lead);
    Packed<2 * Bits> vector;
#pragma unroll
    for (int i = 0; i < kWords; ++i) vector.word[i] = words[i];
    store_vectors(address + 4 * lead, vector);
  }
}

}  // namespace detail

// For 16- and 32-bit elements of a matrix of `rows` by `cols`. Zeros where the place holds nothing.
template <int Bits>
LB_DEVICE Strip<Bits> load_strip(const InputRows& from, const ChunkPlace& place, int64_t rows, int64_t cols) {
  constexpr int kBytes = Packed<Bits>::kBytes;
  const uint8_t* address = from.at<Bits>(place.row, place.col);
  const uint32_t skew = detail::misalignment(address, 16);
  if (place.count == kStrip && skew == 0)
    return {{detail::load_vectors<Bits>(address), detail::load_vectors<Bits>(address + kBytes)}};
  if (place.count == 0) return {};
  // The covering vectors may take in a gap or another row, but must stay inside the tensor. A warp whose
  // lanes part ways here waits for memory twice.
  if (address - from.data >= skew && from.at<Bits>(rows - 1, cols) - address >= 2 * kBytes + 16)
    return detail::load_skewed<Bits>(address, skew, place.count);
  return {{load_chunk<Bits>(address, lesser(place.count, kChunk)),
           place.count > kChunk ? load_chunk<Bits>(address + kBytes, place.count - kChunk) : Packed<Bits>{}}};
}

// For 4- and 8-bit elements, at an address that is aligned to the strip's size.
template <int Bits>
LB_DEVICE void store_whole_strip(uint8_t* address, Strip<Bits> strip) {
  Packed<2 * Bits> both;
#pragma unroll
  for (int i = 0; i < Strip<Bits>::kWords; ++i) both.word[i] = strip.word(i);
  detail::store_vectors(address, both);
}

// For 4- and 8-bit elements. The whole warp must call it, with places in the order of a ChunkGrid.
template <int Bits>
LB_DEVICE void store_strip(const OutputRows& to, const ChunkPlace& place, int64_t cols, Strip<Bits> strip) {
  constexpr int kBytes = Packed<Bits>::kBytes;
  uint8_t* address = to.at<Bits>(place.row, place.col);
  if (!to.start_on(2 * kBytes)) {
    detail::store_skewed(to, place, cols, strip);
  } else if (place.count == kStrip) {
    store_whole_strip(address, strip);
  }
  if (place.count % kStrip != 0) {
    store_chunk(address, lesser(place.count, kChunk), strip.chunk[0]);
    if (place.count > kChunk) store_chunk(address + kBytes, place.count - kChunk, strip.chunk[1]);
  }
}

}  // namespace lb
