// Stores a block's tile of 4- or 8-bit codes, in which adjacent lanes hold adjacent chunks. A tile's rows are
// short, and their ends would cost store_tile.h more than their middles. So unless all chunks are aligned and
// whole, the codes pass through an image in shared memory, which the block copies out in aligned vectors.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/common/store_tile.h"

namespace lb {

// A block's part of a matrix.
struct Tile {
  int64_t top;
  int64_t left;
  int rows;
  int cols;
};

class TileOutput {
 public:
  // For tiles up to `tile_cols` wide. The image needs room for their rows in whole chunks.
  TileOutput(const OutputRows& q, int bits, int64_t cols, int tile_cols, int threads, bool whole)
      : q_(q),
        bits_(bits),
        direct_(whole),
        gapless_(cols <= tile_cols && q.pitch == row_bytes(cols, bits)),
        pitch_(
            static_cast<int>(gapless_ ? q.pitch : ceil_div(lesser<int64_t>(cols, tile_cols), kChunk) * bits)),
        run_(gapless_ ? threads * kVectorBytes : pitch_),
        vectors_(static_cast<int>(ceil_div(run_, kVectorBytes))),
        runs_at_once_(threads / vectors_),
        step_(runs_at_once_ * run_),
        q_step_(gapless_ ? run_ : runs_at_once_ * q.pitch),
        by_vectors_(vectors_) {}

  LB_DEVICE bool needs_image() const { return !direct_; }

  LB_DEVICE void prefetch_ends(const Tile& tile) const {
    if (q_.gapped_row_bytes == 0 || tile.left > 0) return;
#pragma unroll 1
    for (int row = threadIdx.x; row < tile.rows; row += blockDim.x)
      detail::prefetch_ends(address_of<8>(q_, {tile.top + row, 0, 0}), q_.gapped_row_bytes);
  }

  // A chunk of `count` codes, into the image.
  template <int Bits>
  LB_DEVICE void put(uint8_t* image, int row, int lane, int count, const Packed<Bits>& codes) const {
    uint8_t* const to = image + row * pitch_ + lane * Bits;
    if (!gapless_) return detail::store_vectors(to, codes);
#pragma unroll
    for (int byte = 0; byte < Bits; ++byte) {
      if (8 * byte < count * Bits) to[byte] = static_cast<uint8_t>(codes.word[byte / 4] >> byte % 4 * 8);
    }
  }

  // After a barrier. The image goes in runs, which are its rows unless q has no gaps between them. A run's
  // threads each store an aligned vector, and share out the bytes at its two ends.
  LB_DEVICE void copy_out(const uint8_t* image, const Tile& tile) const {
    const auto first = static_cast<int>(by_vectors_.small_quotient(threadIdx.x));
    const int own = static_cast<int>(threadIdx.x) - first * vectors_;
    const int most = gapless_ ? run_ : (tile.cols * bits_ + 7) >> 3;
    const int end = first < runs_at_once_ ? tile.rows * pitch_ : 0;
    uint8_t* to = q_.at<8>(tile.top + first, tile.left >> (bits_ == 4 ? 1 : 0));
#pragma unroll 1
    for (int start = first * run_; start < end; start += step_, to += q_step_) {
      const uint8_t* const from = image + start;
      const int bytes = lesser(most, end - start);
      const int head =
          lesser(static_cast<int>(-detail::misalignment(to, kVectorBytes) % kVectorBytes), bytes);
      const int tail = head + (greater((bytes & ~3) - head, 0) & -kVectorBytes);
      if (const int at = head + own * kVectorBytes; at < tail) {
        uint32_t words[5];
#pragma unroll
        for (int i = 0; i < 5; ++i) words[i] = detail::read<uint32_t>(from + ((at + lesser(4 * i, 15)) & ~3));
        Packed<16> vector;
#pragma unroll
        for (int i = 0; i < 4; ++i) vector.word[i] = __funnelshift_r(words[i], words[i + 1], 8 * head);
        detail::store_vectors(to + at, vector);
      }
      const int middle = tail - head;
#pragma unroll 1
      for (int i = own; i < bytes - middle; i += vectors_) {
        const int at = i < head ? i : i + middle;
        to[at] = from[at];
      }
    }
  }

 private:
  OutputRows q_;
  int bits_;
  bool direct_;
  bool gapless_;
  int pitch_;  // Of the image.
  int run_;
  int vectors_;  // Of a run.
  int runs_at_once_;
  int step_;
  int64_t q_step_;
  Divider by_vectors_;
};

}  // namespace lb
