// What the kernels share whose groups span rows. A block holds a tile, and each thread a stack: the same
// chunk of some consecutive rows.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/common/load_tile.h"
#include "kernels/common/lookahead.h"
#include "kernels/quantize/quantizers.h"
#include "lastbit/device/magnitudes.h"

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
  CodeImage(const OutputRows& q, int lanes, int bits, int threads, bool needed)
      : needed_(needed),
        bits_(bits),
        pitch_(lanes * bits),
        vectors_(static_cast<int>(ceil_div(pitch_, kVectorBytes))),
        rows_at_once_(threads / vectors_),
        step_(rows_at_once_ * pitch_),
        q_step_(rows_at_once_ * q.pitch),
        by_vectors_(vectors_) {}

  LB_DEVICE bool is_needed() const { return needed_; }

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
      to += q_step_;
      from += step_;
    }
  }

 private:
  bool needed_;
  int bits_;
  int pitch_;
  int vectors_;  // Of a row.
  int rows_at_once_;
  int step_;
  int64_t q_step_;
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
  LB_DEVICE void load(const InputTensor& x, const Meanwhile& meanwhile) {
    constexpr int kWords = Chunk::kWords;
    const uint8_t* from = x.at<kBits>(first.row, first.col);
    const auto start = reinterpret_cast<std::uintptr_t>(from);
    const bool at_edge = !Whole && rows > 0 &&
                         (start < x.vectors_start ||
                          start + (rows - 1) * x.pitch + Chunk::kBytes + kVectorBytes > x.vectors_end);
    // A misaligned row takes a vector more. So a tall stack's later rows wait in the cache, for want of
    // registers.
    constexpr int kAtOnce = Whole ? Height : 4;
#pragma unroll
    for (int done = 0; done < Height; done += kAtOnce) {
      uint32_t words[kAtOnce][kWords + (Whole ? 0 : 4)] = {};
      uint32_t skews[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, from += x.pitch) {
        skews[i] = Whole ? 0 : detail::misalignment(from, kVectorBytes);
#pragma unroll
        for (uint32_t j = 0; j < sizeof words[i] / 4 && done + i < rows && !at_edge; j += 4) {
          const Packed<16> vector = detail::load_vectors<16>(from - skews[i] + 4 * j);
#pragma unroll
          for (int k = 0; k < 4; ++k) words[i][j + k] = vector.word[k];
        }
      }
#pragma unroll
      for (int row = kAtOnce; row < Height && done == 0; ++row) {
        if (row < rows) prefetch_line(from + (row - kAtOnce) * x.pitch);
      }
      if (done == 0) meanwhile();
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if constexpr (!Whole) drop_bytes<kVectorBytes, Chunk::kUnitBytes>(words[i], skews[i]);
#pragma unroll
        for (int j = 0; j < kWords; ++j) chunks[done + i].word[j] = words[i][j];
      }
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
      Whole || !layout.is_needed() ? detail::store_vectors(to, codes[i])
                                   : layout.put(image, top + row + i, lane, codes[i]);
    }
  }
};

}  // namespace lb
