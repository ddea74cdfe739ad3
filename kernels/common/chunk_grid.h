// Deals the pieces of a matrix to threads in row-major order, so that a grid streams through memory and
// short rows waste no threads.
#pragma once

#include "kernels/common/launch.h"
#include "kernels/common/piece.h"
#include "kernels/common/warp.h"

namespace lb {

// Division of numbers below 2^63 by a fixed divisor, as a multiplication (Granlund and Montgomery).
class Divider {
 public:
  explicit Divider(uint64_t divisor) {
    while ((uint64_t{1} << shift_) < divisor) ++shift_;
    const __uint128_t excess = (uint64_t{1} << shift_) - divisor;
    multiplier_ = static_cast<uint64_t>((excess << 64) / divisor) + 1;
    small_multiplier_ = static_cast<uint32_t>((excess << 32) / divisor) + 1;
  }

  LB_DEVICE int64_t quotient(int64_t dividend) const {
    const auto n = static_cast<uint64_t>(dividend);
    return static_cast<int64_t>((__umul64hi(n, multiplier_) + n) >> shift_);
  }

  // For a dividend and a divisor below 2^31.
  LB_DEVICE uint32_t small_quotient(uint32_t dividend) const {
    return (__umulhi(dividend, small_multiplier_) + dividend) >> shift_;
  }

 private:
  uint64_t multiplier_ = 0;
  uint32_t small_multiplier_ = 0;
  int shift_ = 0;
};

// Each thread takes PerThread pieces of Width elements, a warp's width apart, so a warp's pieces are
// consecutive. Wider pieces spread the cost of finding and shifting them.
template <int PerThread, int Width = kChunk, int Threads = 256>
class ChunkGrid {
 public:
  static constexpr int kThreads = Threads;
  static constexpr int kWidth = Width;
  static constexpr int kPerThread = PerThread;

  // Rows are padded to a multiple of `group` elements, so that a group never straddles two rows.
  ChunkGrid(int64_t rows, int64_t cols, int group = Width)
      : rows_(rows),
        cols_(cols),
        chunks_per_row_(ceil_div(cols, group) * (group / Width)),
        by_row_(greater<int64_t>(chunks_per_row_, 1)),
        small_(cols < (1 << 30) && rows < (1 << 30) / greater<int64_t>(chunks_per_row_, 1)) {}

  // Blocks may be smaller: by multiples of 64 threads, if a thread has several pieces.
  LaunchShape shape(int threads = kThreads) const {
    return {ceil_div(rows_ * chunks_per_row_, int64_t{threads} * PerThread), threads};
  }

  LB_DEVICE ChunkPlace place(int step) const {
    const uint32_t per_block = blockDim.x * PerThread;
    const uint32_t in_block =
        (threadIdx.x - lane_index()) * (PerThread - 1) + threadIdx.x + step * warp_size();
    if (small_) {  // The same in 32 bits, which takes half the instructions.
      const uint32_t chunk = blockIdx.x * per_block + in_block;
      const uint32_t row = by_row_.small_quotient(chunk);
      const uint32_t col = (chunk - row * static_cast<uint32_t>(chunks_per_row_)) * Width;
      const int left = row < static_cast<uint32_t>(rows_) ? static_cast<int>(cols_ - col) : 0;
      return {row, col, greater(lesser(left, Width), 0)};
    }
    const int64_t chunk = int64_t{blockIdx.x} * per_block + in_block;
    const int64_t row = by_row_.quotient(chunk);
    const int64_t col = (chunk - row * chunks_per_row_) * Width;
    const int64_t left = row < rows_ ? cols_ - col : 0;
    return {row, col, static_cast<int>(greater<int64_t>(lesser<int64_t>(left, Width), 0))};
  }

  LB_DEVICE void deal(ChunkPlace (&places)[PerThread]) const {
#pragma unroll
    for (int step = 0; step < PerThread; ++step) places[step] = place(step);
  }

 private:
  int64_t rows_;
  int64_t cols_;
  int64_t chunks_per_row_;
  Divider by_row_;
  bool small_;
};

}  // namespace lb
