// What the kernels share whose groups span rows. A block holds a tile, and each thread a stack: the same
// chunk of some consecutive rows.
#pragma once

#include "kernels/common/first_argument.h"
#include "kernels/common/lookahead.h"
#include "kernels/common/shifted_words.h"
#include "kernels/common/tile_output.h"
#include "kernels/quantize/quantizers.h"
#include "lastbit/device/magnitudes.h"

namespace lb {

// For blocks that go along bands of so many rows. It asks for x in the order of memory, which is theirs only
// if a band is short.
inline Lookahead band_lookahead(const InputRows& x, int64_t rows, int64_t bytes, int band_rows,
                                int64_t blocks) {
  return x.pitch <= Tuning::kLookaheadBytes / band_rows ? Lookahead(x, rows, bytes, blocks) : Lookahead();
}

// With Whole, the chunks of every tensor are aligned and whole.
template <class Input, int Height, bool Whole>
struct Stack {
  static constexpr int kBits = Input::kBits;
  using Chunk = Packed<kBits>;

  LB_DEVICE Stack(const Tile& tile, int first_row, int own_lane, int most_rows = Height)
      : top(first_row),
        lane(own_lane),
        first{tile.top + top, tile.left + lane * kChunk,
              Whole ? kChunk : lesser(tile.cols - lane * kChunk, kChunk)},
        rows(lane * kChunk < tile.cols ? lesser(tile.rows - top, most_rows) : 0) {}

  int top;  // In the tile.
  int lane;
  ChunkPlace first;
  int rows;  // Those that exist, if any. The others hold zeros.
  Chunk chunks[Height];

  // Runs meanwhile() under the wait. It does what a Fetch of each row would, but tests for the tensor's edges
  // and for a short chunk only once: bf16 MX columns from odd rows reach 86% of copy on an H200 so, and 73%
  // with those.
  template <class Meanwhile>
  LB_DEVICE void load(const InputTensor& x, const Meanwhile& meanwhile) {
    constexpr int kWords = Chunk::kWords;
    // The smaller access leaves a tall stack more registers.
    constexpr int kAccess = Whole || kBits == 32 || Height < 8 ? kVectorBytes : 8;
    constexpr int kReach = Chunk::kBytes + (Whole ? 0 : kAccess);
    const uint8_t* from = x.at<kBits>(first.row, first.col);
    const auto start = reinterpret_cast<std::uintptr_t>(from);
    const bool at_edge = !Whole && rows > 0 &&
                         (start < x.vectors_start || start + (rows - 1) * x.pitch + kReach > x.vectors_end);
    uint32_t words[Height][kReach / 4] = {};
#pragma unroll
    for (int row = 0; row < Height; ++row, from += x.pitch) {
      const uint8_t* const aligned = from - (Whole ? 0 : detail::misalignment(from, kAccess));
#pragma unroll
      for (int byte = 0; byte < kReach && row < rows && !at_edge; byte += kAccess) {
        const auto vector = detail::load_vectors<kAccess>(aligned + byte);
#pragma unroll
        for (int i = 0; i < kAccess / 4; ++i) words[row][byte / 4 + i] = vector.word[i];
      }
    }
    meanwhile();
#pragma unroll
    for (int row = 0; row < Height; ++row) {
      const auto skew = static_cast<uint32_t>(start + row * x.pitch) % kAccess;
      if constexpr (!Whole) drop_bytes<kAccess, Chunk::kUnitBytes>(words[row], skew);
#pragma unroll
      for (int i = 0; i < kWords; ++i) chunks[row].word[i] = words[row][i];
    }
    if (at_edge) {
#pragma unroll
      for (int row = 0; row < Height; ++row) {
        if (row < rows) chunks[row] = load_chunk<kBits>(x.at<kBits>(first.row + row, first.col), first.count);
      }
    } else if (!Whole && first.count < kChunk) {
#pragma unroll
      for (int i = 0; i < Height * kWords; ++i)
        chunks[i / kWords].word[i % kWords] &= low_bits(greater(first.count * kBits - 32 * (i % kWords), 0));
    }
  }

  // Each column's largest magnitude in `Count` rows.
  template <int Count = Height>
  LB_DEVICE Chunk maxima(bool skips_nan, int first_row = 0) const {
    return skips_nan ? maxima_of<true, Count>(first_row) : maxima_of<false, Count>(first_row);
  }

  // The codes of `Count` rows.
  template <int Bits, int Count>
  LB_DEVICE void store(const Packed<Bits> (&codes)[Count], int row, const OutputRows& q,
                       const TileOutput& output, uint8_t* image) const {
    uint8_t* to = q.at<Bits>(first.row, first.col) + row * q.pitch;
#pragma unroll
    for (int i = 0; i < Count; ++i, to += q.pitch) {
      if (row + i >= rows) continue;
      !Whole&& output.needs_image() ? output.put(image, top + row + i, lane, first.count, codes[i])
                                    : detail::store_vectors(to, codes[i]);
    }
  }

 private:
  template <bool SkipNan, int Count>
  LB_DEVICE Chunk maxima_of(int first_row) const {
    Chunk largest{};
#pragma unroll
    for (int i = 0; i < Chunk::kWords; ++i) {
#pragma unroll
      for (int row = first_row; row < first_row + Count; ++row)
        largest.word[i] = larger_magnitudes<Input, SkipNan>(largest.word[i], chunks[row].word[i]);
      largest.word[i] &= kMagnitudeMask<Input>;
    }
    return largest;
  }
};

}  // namespace lb
