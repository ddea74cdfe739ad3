// The steps of quantizing groups that span rows. A block holds a tile in shared memory, so that each step can
// deal it to the threads as suits it, in a loop that stays rolled. A barrier must separate any two steps.
#pragma once

#include "kernels/common/copy_to_shared.h"
#include "kernels/quantize/column_tiling.h"
#include "kernels/quantize/groups.h"
#include "kernels/rows/cluster.h"

namespace lb {

// What the compiler may know of a group's width.
enum class GroupCols { one, whole_chunks, any };

template <class Input, class Quantizer, GroupCols Cols, bool Whole>
class ColumnBlock {
 public:
  static constexpr int kBits = Input::kBits;
  static constexpr int kWidth = ColumnTiling::kPieceBits / kBits;
  static constexpr int kChunks = kWidth / kChunk;
  using Held = Piece<kBits, kWidth>;
  using Factor = typename Quantizer::Factor;

  LB_DEVICE ColumnBlock(const ColumnTiling& tiling, const Quantizer& quantizer, uint32_t block)
      : tiling_(tiling), quantizer_(quantizer) {
    extern __shared__ uint4 shared[];
    // Blocks go along the rows, but those of a cluster are adjacent.
    const bool stacked = Cols != GroupCols::one && tiling.cluster > 1 && tiling.down.parts > 1;
    const uint32_t index = stacked ? tiling.by_cluster.small_quotient(block) : block;
    const uint32_t row = tiling.by_blocks_across.small_quotient(index);
    rows = tiling.down.at(stacked ? (row - index) * tiling.cluster + block : row);
    cols = tiling.across.at(index - row * static_cast<uint32_t>(tiling.blocks_across));
    down = static_cast<int>(tiling.by_lanes.small_quotient(threadIdx.x));
    lane = static_cast<int>(threadIdx.x) - down * tiling.lanes;
    works = down < tiling.downs;
    if (!works) down = 0;
    count_ = works ? greater(lesser(cols.count - lane * kWidth, kWidth), 0) : 0;
    held_ = shared;
    factors_ = reinterpret_cast<Factor*>(held_ + 2 * tiling.half_vectors);
    maxima_ = reinterpret_cast<uint32_t*>(factors_ + tiling.slots);
  }

  Span rows;
  Span cols;
  int down;
  int lane;
  bool works;  // The threads that fill up the last warp do not.

  // The shared memory that the kernel asked for.
  LB_DEVICE float* more() const { return reinterpret_cast<float*>(held_) + tiling_.words(sizeof(Factor)); }

  // Of this thread's piece in a row of the block's region.
  LB_DEVICE ChunkPlace place(int row) const {
    return {rows.first + row, cols.first + lane * kWidth, row < rows.count ? count_ : 0};
  }

  LB_DEVICE void prefetch(const InputTensor& x, int row) const {
    if (const ChunkPlace at = place(row); at.count > 0) prefetch_line(x.at<kBits>(at.row, at.col));
  }

  // Into a row of the tile.
  LB_DEVICE void put(int row, const Held& piece) const {
#pragma unroll
    for (int i = 0; i < Held::kWords; i += 4) {
      if (works)
        vector(row, lane, i / 4) = {piece.word(i), piece.word(i + 1), piece.word(i + 2), piece.word(i + 3)};
    }
  }

  // Holds the tile that starts at row `top` of the region, and runs meanwhile() under the wait for it.
  template <class Meanwhile>
  LB_DEVICE void load(const InputTensor& x, int top, const Meanwhile& meanwhile) const {
    if constexpr (Whole) {
      // Adjacent lanes take adjacent vectors, and not pieces.
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint32_t across = half * tiling_.lanes + lane;
        const int col = static_cast<int>(across) * (kWidth / 2);
        const uint8_t* from = x.at<kBits>(rows.first + top + down, cols.first + col);
        uint4* to = &vector(down, across / 2, across % 2);
        int left = col < cols.count ? rows.count - top - down : 0;
#pragma unroll 4
        for (int step = works ? tiling_.steps : 0; step > 0; --step) {
          start_copy(to, from, left > 0);
          to += tiling_.downs * tiling_.lanes;
          from += tiling_.downs * x.pitch;
          left -= tiling_.downs;
        }
      }
      meanwhile();
      finish_copies();
    } else {
      for (int row = down; row < tiling_.tile_rows; row += tiling_.downs) prefetch(x, top + row);
      meanwhile();
#pragma unroll 1
      for (int row = down; row < tiling_.tile_rows; row += 2 * tiling_.downs) {
        const Fetch<kBits, kWidth> upper(x, place(top + row));
        const Fetch<kBits, kWidth> lower(x, place(top + row + tiling_.downs));
        put(row, upper.piece());
        put(row + tiling_.downs, lower.piece());
      }
    }
  }

  LB_DEVICE void clear_maxima() const {
#pragma unroll 1
    for (int i = threadIdx.x; i < tiling_.slots; i += blockDim.x) maxima_[i] = 0;
  }

  struct Slot {
    uint32_t& amax;
    Factor& factor;
    int64_t down;
    int64_t across;
    bool exists;
  };

  template <class Visit>
  LB_DEVICE void each_slot(const Visit& visit) const {
    const int slots = (tiling_.down.group_of(greater(rows.count - 1, 0)) + 1) * tiling_.slots_across;
    const int last = group_of(greater(cols.count - 1, 0));
#pragma unroll 1
    for (int i = threadIdx.x; i < slots; i += blockDim.x) {
      const auto band = static_cast<int>(tiling_.by_slots_across.small_quotient(i));
      const int group = i - band * tiling_.slots_across;
      const int at = first_slot(band) + ColumnTiling::padded(group);
      visit(
          Slot{maxima_[at], factors_[at], rows.first_group + band, cols.first_group + group, group <= last});
    }
  }

  // After this and with no barrier, joint_amax() is a slot's maximum over the cluster.
  LB_DEVICE void share_maxima() const {
    const int slots = tiling_.slots;
    if (tiling_.cluster > 1)
      cluster::gather(maxima_, slots, maxima_ + slots, rows.part + cols.part, tiling_.cluster);
  }

  LB_DEVICE uint32_t joint_amax(const Slot& slot) const {
    uint32_t amax = slot.amax;
#pragma unroll 4
    for (int block = 0; tiling_.cluster > 1 && block < tiling_.cluster; ++block)
      amax = greater(amax, (&slot.amax)[(block + 1) * tiling_.slots]);
    return amax;
  }

  // Raises the groups' maxima by the tile's values. A thread goes down a few rows of one chunk, and
  // weigh(magnitudes, column) may then scale what it found.
  template <class Weigh>
  LB_DEVICE void raise_maxima(int top, const Weigh& weigh) const {
    const int run_rows = tiling_.steps * kChunks;
    const int height = lesser(rows.count - top, tiling_.tile_rows);
#pragma unroll 1
    for (int item = threadIdx.x;; item += blockDim.x) {
      const auto run = static_cast<int>(tiling_.by_lanes.small_quotient(item / kChunks));
      const int chunk = item - run * tiling_.lanes * kChunks;
      if (run * run_rows >= height) return;
      const int end = lesser(run * run_rows + run_rows, height);
#pragma unroll 1
      for (int row = run * run_rows, stop; row < end; row = stop) {
        const int band = tiling_.down.group_of(top + row);
        stop = lesser((band + 1) * tiling_.group_rows - top, end);
        Floats values;
        Input{}.unpack(column_maxima(chunk, row, stop).codes, values);
        weigh(values, chunk * kChunk);
        uint32_t largest = 0;
#pragma unroll
        for (int i = 0; i < kChunk; ++i) {
          const int at = slot(chunk, i);
          largest = greater(largest, bits_of(values[i]));
          if (i + 1 < kChunk && at == slot(chunk, i + 1)) continue;
          atomicMax(&maxima_[first_slot(band) + at], largest);
          largest = 0;
        }
      }
    }
  }

  // Calls visit(piece, place, factor_of) for each of this thread's pieces of the tile, with the whole warp.
  template <class Visit>
  LB_DEVICE void each_piece(int top, const Visit& visit) const {
    constexpr int kShared = Cols == GroupCols::whole_chunks ? kChunk : 1;
    Factor factors[kWidth / kShared] = {};
    int band_end = quantizer_.q.data != nullptr ? 0 : INT32_MAX;
    ChunkPlace at = place(top + down);
    const int end = lesser(tiling_.tile_rows, rows.count - top) + down;
#pragma unroll 1
    for (int row = down; row < end; row += tiling_.downs, at.row += tiling_.downs) {
      if (top + row >= rows.count) at.count = 0;
      if (top + row >= band_end) {
        const int band = tiling_.down.group_of(lesser(top + row, rows.count - 1));
        band_end = (band + 1) * tiling_.group_rows;
#pragma unroll
        for (int i = 0; i < kWidth; i += kShared)
          factors[i / kShared] = factors_[first_slot(band) + slot(lane * kChunks + i / kChunk, i % kChunk)];
      }
      Held piece;
#pragma unroll
      for (int i = 0; i < kChunks; ++i) piece.chunk[i] = chunk_at(row, lane * kChunks + i);
      visit(piece, at, [&](int i) { return factors[i / kShared]; });
    }
  }

 private:
  LB_DEVICE uint4& vector(int row, int piece, int half) const {
    return held_[half * tiling_.half_vectors + row * tiling_.lanes + piece];
  }

  LB_DEVICE Packed<kBits> chunk_at(int row, uint32_t chunk) const {
    const uint4 low = vector(row, chunk / kChunks, chunk % kChunks);
    if constexpr (kBits == 16) {
      return {{low.x, low.y, low.z, low.w}};
    } else {
      const uint4 high = vector(row, chunk, 1);
      return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    }
  }

  LB_DEVICE Magnitudes<Input> column_maxima(int chunk, int first, int end) const {
    constexpr int kAtOnce = 4 * kChunks;
    Magnitudes<Input> maxima{};
    int next = first;
#pragma unroll 1
    for (; next + kAtOnce <= end; next += kAtOnce) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) maxima.raise(Magnitudes<Input>::of(chunk_at(next + i, chunk)));
    }
#pragma unroll 1
    for (; next < end; ++next) maxima.raise(Magnitudes<Input>::of(chunk_at(next, chunk)));
    if (!quantizer_.skips_nan() || maxima.largest() <= kInfBits) return maxima;
    maxima = {};
#pragma unroll 1
    for (int row = first; row < end; ++row)
      maxima.raise(Magnitudes<Input>::ignoring_nan(chunk_at(row, chunk)));
    return maxima;
  }

  LB_DEVICE int group_of(int col) const {
    return Cols == GroupCols::one ? col : tiling_.across.group_of(col);
  }
  LB_DEVICE int first_slot(int band) const { return band * ColumnTiling::padded(tiling_.slots_across); }

  // Of element `i` of a chunk, from its band's first.
  LB_DEVICE int slot(int chunk, int i) const {
    if (Cols == GroupCols::one) return chunk * ColumnTiling::padded(kChunk) + i;
    return ColumnTiling::padded(group_of(chunk * kChunk + (Cols == GroupCols::any ? i : 0)));
  }

  const ColumnTiling& tiling_;
  const Quantizer& quantizer_;
  int count_;
  uint4* held_;
  Factor* factors_;
  uint32_t* maxima_;
};

}  // namespace lb
