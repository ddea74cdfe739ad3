// The part of store_tile.h that regroups one piece of each lane into aligned vectors, by shuffles.
#pragma once

#include "kernels/common/piece.h"
#include "kernels/common/shifted_words.h"

namespace lb::detail {

// A piece as it falls on the aligned words of memory, the first of which it enters `skew` bytes in.
template <class P>
struct Spread {
  LB_DEVICE Spread(const P& piece, uint32_t skew, uint32_t word_before) {
#pragma unroll
    for (int i = 0; i <= P::kWords; ++i) {
      const uint32_t low = i > 0 ? piece.word(greater(i - 1, 0)) : word_before;
      const uint64_t high = piece.word(lesser(i, P::kWords - 1));
      word[i] = static_cast<uint32_t>((high << 32 | low) << 8 * skew >> 32);
    }
  }

  // Stores bytes `first` to `end` - 1 by words and less, but for the words whose bits are set in `done`.
  LB_DEVICE void store_rest(uint8_t* to, uint32_t first, uint32_t end, uint32_t done) const {
    const uint32_t whole = low_bits(end / 4) & ~done & (first == 0 ? ~0U : ~1U);
#pragma unroll
    for (int i = 0; i < P::kWords; ++i) {
      if ((whole >> i & 1) != 0) write(to + 4 * i, word[i]);
    }
    if constexpr (P::kUnitBytes < 4) {
      constexpr uint32_t kOdd = P::kUnitBytes % 2;
      if ((done & 1) == 0) {
        if ((first & kOdd) != 0) write_unit<1>(to + first, word[0] >> 8 * first);
        if ((first == 1 || first == 2) && end >= 4) write_unit<2>(to + 2, word[0] >> 16);
      }
      if ((done >> end / 4 & 1) == 0) {
        uint32_t last = word[0];
#pragma unroll
        for (uint32_t i = 1; i <= P::kWords; ++i) last = either(end >= 4 * i, word[i], last);
        if ((end & 2) != 0 && (end & ~3U) >= first) write_unit<2>(to + (end & ~3U), last);
        if ((end & kOdd) != 0) write_unit<1>(to + end - 1, last >> 8 * (end & 2));
      }
    }
  }

  uint32_t word[P::kWords + 1];
};

// Stores vector i of `words` if bit i of `wanted` is set. Of two vectors, each is half a sector, so pairs of
// lanes trade one to store whole sectors: f32 softmax reaches 97% of copy on an H200 with that, and 85%
// without.
template <int Words>
LB_DEVICE void store_aligned(std::uintptr_t to, const uint32_t (&words)[Words], uint32_t wanted) {
  static_assert(Words <= 8, "A piece to be stored has at most 32 bytes.");
  Packed<lesser(4 * Words, kVectorBytes)> vectors[2];
  if constexpr (Words <= 4) {
#pragma unroll
    for (int i = 0; i < Words; ++i) vectors[0].word[i] = words[i];
    if (wanted != 0) store_vectors(global_at(to), vectors[0]);
  } else {
    const int odd = lane_index() % 2;
    // If pieces start in mid-sector, the halves that meet between two lanes make a sector with no trade.
    const int partner = any_lane(wanted != 0 && to % kSectorBytes == 0) ? 1 : 0;
    const bool swaps = (odd & partner) != 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t kept = either(odd != 0, words[4 + i], words[i]);
      const uint32_t traded = shuffle_xor(either(odd != 0, words[i], words[4 + i]), partner);
      vectors[0].word[i] = either(swaps, traded, kept);
      vectors[1].word[i] = either(swaps, kept, traded);
    }
    // The lowest bit of an address says that its vector is not wanted.
    const auto address = [&](int i) { return to + (i * kVectorBytes + (~wanted >> i & 1)); };
    const std::uintptr_t kept_at = address(odd);
    const std::uintptr_t traded_at = shuffle_xor<unsigned long long>(address(1 - odd), partner);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const std::uintptr_t at = swaps == (i == 0) ? traded_at : kept_at;
      if (at % 2 == 0) store_vectors(global_at(at), vectors[i]);
    }
  }
}

// For a warp of whole pieces that follow one another from `run`. Its first and last vectors lack what the
// other has, so between them they have one vector's elements, which go one to a lane.
template <class P>
LB_DEVICE void store_run_ends(std::uintptr_t run, uint32_t skew, const P& piece) {
  const uint32_t byte = lane_index() * P::kUnitBytes;
  const bool in_head = byte + skew < P::kAccessBytes;
  uint32_t word = 0;
#pragma unroll
  for (uint32_t i = 0; i < P::kAccessWords; ++i) {
    const uint32_t offered =
        either(lane_index() == 0, piece.word(i), piece.word(P::kWords - P::kAccessWords + i));
    word = either(byte >= 4 * i, shuffle_from(offered, in_head ? 0 : warp_size() - 1), word);
  }
  const uint32_t at = byte + (in_head ? 0 : warp_size() * P::kBytes - P::kAccessBytes);
  if (byte < P::kAccessBytes) write_unit<P::kUnitBytes>(global_at(run + at), word >> byte % 4 * 8);
}

// A lane whose piece follows that of the lane before takes the bytes that complete its first vector from it.
// What is left at the ends of such a run goes in words and less.
template <bool Whole, class P>
LB_DEVICE void store_by_lanes(std::uintptr_t address, uint32_t bytes, const P& piece) {
  constexpr uint32_t kAccess = P::kAccessBytes;
  constexpr int kVectors = P::kBytes / kAccess;
  uint32_t words[P::kWords];
#pragma unroll
  for (int i = 0; i < P::kWords; ++i) words[i] = piece.word(i);
  uint32_t wanted = bytes == 0 ? 0 : (1 << kVectors) - 1;
  const uint32_t skew = Whole ? 0 : static_cast<uint32_t>(address) & (kAccess - P::kUnitBytes);
  if (!Whole && any_lane(bytes != 0 && (skew | bytes % P::kBytes) != 0)) {
    const Spread<P> spread(piece, skew % 4, shuffle_from_previous(piece.word(P::kWords - 1)));
    const unsigned long long run = bytes == P::kBytes ? address - lane_index() * P::kBytes : 0;
    const unsigned long long run_before = shuffle_from_previous(run);
    if (all_lanes(bytes == P::kBytes && run == run_before)) {
      store_run_ends(run, skew, piece);
      wanted = (1 << kVectors) - (lane_index() == 0 ? 2 : 1);
    } else {
      const bool joins =
          lane_index() > 0 && run_before + lane_index() * P::kBytes == address && skew + bytes >= kAccess;
      const bool is_joined = (lanes_where(joins) >> 1 >> lane_index() & 1) != 0;
      wanted = low_bits((skew + bytes) / kAccess) & (joins || skew == 0 ? ~0U : ~1U);
      uint32_t done = is_joined ? ~0U << P::kWords : 0;
#pragma unroll
      for (int i = 0; i < kVectors; ++i)
        done |= (wanted >> i & 1) * (low_bits(P::kAccessWords) << i * P::kAccessWords);
      spread.store_rest(global_at(address & ~std::uintptr_t{3}), skew % 4, skew % 4 + bytes,
                        bytes == 0 ? ~0U : done >> skew / 4);
    }
#pragma unroll
    for (int i = 0; i < P::kWords; ++i) words[i] = spread.word[i];
    pull_words<P::kAccessWords>(words, skew / 4);
  }
  store_aligned(Whole && P::kWords <= 4 ? address : address & ~std::uintptr_t{kAccess - 1}, words, wanted);
}

}  // namespace lb::detail
