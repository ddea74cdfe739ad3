// What the kernels share whose groups span rows. A block holds a tile, and each thread a stack: the same
// chunk of some consecutive rows.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/common/load_tile.h"
#include "kernels/common/lookahead.h"
#include "kernels/quantize/quantizers.h"
#include "lastbit/device/magnitudes.h"

#ifndef LOADS
#define LOADS 4
#endif
namespace lb {

// A block's part of the matrix.
struct Tile {
  int64_t top;
  int64_t left;
  int rows;
  int cols;
};

// A tile's codes in shared memory. Its rows are too short for a warp's stores to pay for their ends, so where
// they are not aligned, the block copies them out from here.
class CodeImage {
 public:
  CodeImage(int lanes, int bits, int threads)
      : bits_(bits),
        pitch_(lanes * bits),
        vectors_(static_cast<int>(ceil_div(pitch_, kVectorBytes))),
        rows_at_once_(threads / vectors_),
        by_vectors_(vectors_) {}

  template <int Bits>
  LB_DEVICE void put(uint8_t* image, int row, int lane, const Packed<Bits>& codes) const {
    detail::store_vectors(image + row * pitch_ + lane * Bits, codes);
  }

  // After a barrier. A row's threads each store an aligned vector, and share out the bytes at both ends.
  LB_DEVICE void copy_out(const uint8_t* image, const OutputRows& q, const Tile& tile) const {
    const auto first = static_cast<int>(by_vectors_.small_quotient(threadIdx.x));
    const int own = static_cast<int>(threadIdx.x) - first * vectors_;
    const int bytes = (tile.cols * bits_ + 7) >> 3;
    uint8_t* to = q.at<8>(tile.top + first, tile.left >> (bits_ == 4 ? 1 : 0));
    const uint8_t* from = image + first * pitch_;
#pragma unroll 1
    for (int row = first < rows_at_once_ ? first : tile.rows; row < tile.rows; row += rows_at_once_) {
      const int head =
          lesser(static_cast<int>(-detail::misalignment(to, kVectorBytes) % kVectorBytes), bytes);
      const int tail = bytes - ((bytes - head) & (kVectorBytes - 1));
      if (const int at = head + own * kVectorBytes; at < tail) {
        uint32_t words[5];
#pragma unroll
        for (int i = 0; i < 5; ++i)
          words[i] = detail::read<uint32_t>(from + (i < 4 ? (at & ~3) + 4 * i : (at + 15) & ~3));
        Packed<16> vector;
#pragma unroll
        for (int i = 0; i < 4; ++i) vector.word[i] = __funnelshift_r(words[i], words[i + 1], 8 * head);
        detail::store_vectors(to + at, vector);
      }
      const int ends = head + bytes - tail;
#pragma unroll 1
      for (int i = own; i < ends; i += vectors_) {
        const int at = i < head ? i : i - ends + bytes;
        to[at] = from[at];
      }
      to += rows_at_once_ * q.pitch;
      from += rows_at_once_ * pitch_;
    }
  }

 private:
  int bits_;
  int pitch_;
  int vectors_;  // Of a row.
  int rows_at_once_;
  Divider by_vectors_;
};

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

  // Runs meanwhile() under the wait.
  template <class Meanwhile>
  LB_DEVICE void load(InputTensor x, const Meanwhile& meanwhile) {
    // A misaligned fetch takes more registers, so a tall stack's later rows wait in the cache.
    constexpr int kAtOnce = Whole ? Height : lesser(Height, LOADS);
    x.data = x.at<kBits>(first.row, first.col);
#pragma unroll
    for (int top_row = 0; top_row < Height; top_row += kAtOnce) {
      Fetch<kBits, kChunk, Whole> fetches[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, x.data += x.pitch)
        fetches[i] = {x, {0, 0, top_row + i < rows ? first.count : 0}};
#pragma unroll
      for (int row = kAtOnce; row < Height && top_row == 0; ++row) {
        if (row < rows) prefetch_line(x.data + (row - kAtOnce) * x.pitch);
      }
      if (top_row == 0) meanwhile();
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) chunks[top_row + i] = fetches[i].piece().chunk[0];
    }
  }

  // Calls visit(magnitudes_of), which returns the largest that it saw. If that is a NaN to be skipped, it
  // does so again, with a slower magnitudes_of(row).
  template <class Visit>
  LB_DEVICE void with_magnitudes(bool skips_nan, const Visit& visit) const {
    const Magnitudes<Input> all = visit([&](int row) { return Magnitudes<Input>::of(chunks[row]); });
    if (skips_nan && all.largest() > kInfBits)
      visit([&](int row) { return Magnitudes<Input>::ignoring_nan(chunks[row]); });
  }

  // Calls visit(row, at) for every `Count` rows, the first of which is chunks[at]. To keep the code short, it
  // may be a rolled loop that moves the chunks up, and so spends them.
  template <int Count, bool Rolled, class Visit>
  LB_DEVICE void by_rows(const Visit& visit) {
    if constexpr (Rolled) {
#pragma unroll 1
      for (int row = 0; row < Height; row += Count) {
        visit(row, 0);
#pragma unroll
        for (int i = Count; i < Height; ++i) chunks[i - Count] = chunks[i];
      }
    } else {
#pragma unroll
      for (int row = 0; row < Height; row += Count) visit(row, row);
    }
  }

  // The codes of `Count` rows from `row`, into q if Whole and otherwise into the image.
  template <int Bits, int Count>
  LB_DEVICE void store(const Packed<Bits> (&codes)[Count], int row, const OutputRows& q,
                       const CodeImage& layout, uint8_t* image) const {
    uint8_t* to = q.at<Bits>(first.row, first.col) + row * q.pitch;
#pragma unroll
    for (int i = 0; i < Count; ++i, to += q.pitch) {
      if (row + i >= rows) continue;
      Whole ? detail::store_vectors(to, codes[i]) : layout.put(image, top + row + i, lane, codes[i]);
    }
  }
};

}  // namespace lb
