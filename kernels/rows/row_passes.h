// Ops that take three passes over each row: find its peak, add up integer terms that depend on the peak, and
// write results that depend on both. Neither a maximum nor an integer sum depends on its order, so every way
// of sharing a row among threads gives the same bits.
//
// An op is a class template Row<Index>, made from (problem, line), with
//   kChunks, lead()             the size of a tile, and how far before the row the first one starts
//   reduces(problem)            if not, the first two passes are left out
//   load(place, exists)         gives a Tile, which holds nothing unless `exists`
//   prefetch_ahead(thread)      this thread's share of the row that is `lines_ahead` further on
//   peak(tile), terms(tile, peak)
//   finish(tile, peak, total)   after terms()
//   finish_row(peak, total)     for one thread of each row
// and its problem has a RowGrid `grid`.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/rows/row_tile.h"

namespace lb::row_passes {

inline constexpr int kLog2Lanes = 5;
static_assert(kMinWarpSize == 1 << kLog2Lanes);
inline constexpr int kShortRowThreads = 128;
inline constexpr int kMaxThreads = 1024;
inline constexpr int kSplitThreads = 256;
// Terms are under 2^43, and 2^20 of them fit in an int64_t. A block never adds up more.
inline constexpr int kTermBits = 43;

// A hint, which touches no memory.
LB_DEVICE void prefetch([[maybe_unused]] const uint8_t* address) {
#if LB_PTX_ARCH >= 800
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

// The same value. An AMD GPU keeps what a whole wave shares, and all that is computed from it, in about 100
// scalar registers. This moves such a family to vector registers, and keeps it from being lifted out of a
// loop.
template <class T>
LB_DEVICE T per_lane(T value) {
#if defined(__HIP_DEVICE_COMPILE__)
  uint32_t words[sizeof(T) / 4];
  __builtin_memcpy(words, &value, sizeof words);
#pragma unroll
  for (uint32_t& word : words) asm volatile("" : "+v"(word));
  __builtin_memcpy(&value, words, sizeof words);
#endif
  return value;
}

struct Peak {
  using Value = float;
  LB_DEVICE static float none() { return minus_inf(); }
  LB_DEVICE static float join(float a, float b) { return max_or_nan(a, b); }
};

struct Sum {
  using Value = long long;
  LB_DEVICE static Value none() { return 0; }
  LB_DEVICE static Value join(Value a, Value b) { return a + b; }
};

// Over each aligned group of `lanes` lanes, a power of two up to 32.
template <class Reduction>
LB_DEVICE typename Reduction::Value reduce_lanes(typename Reduction::Value value, int lanes) {
#pragma unroll
  for (int distance = 1; distance < kMinWarpSize; distance *= 2) {
    if (distance >= lanes) break;
    value = Reduction::join(value, shuffle_xor(value, distance));
  }
  return value;
}

// Over each aligned group of 32 lanes.
template <class Reduction>
LB_DEVICE typename Reduction::Value reduce_32_lanes(typename Reduction::Value value) {
  return reduce_lanes<Reduction>(value, kMinWarpSize);
}

#if LB_PTX_ARCH >= 800
// One instruction reduces a 32-bit integer. A NaN from max_or_nan() is positive, so its key is on top.
template <>
LB_DEVICE float reduce_32_lanes<Peak>(float value) {
  const auto flip_if_negative = [](int bits) { return bits ^ (bits >> 31 & INT32_MAX); };
  return __int_as_float(flip_if_negative(__reduce_max_sync(~0U, flip_if_negative(__float_as_int(value)))));
}

// In three pieces, each with room for its carries.
template <>
LB_DEVICE long long reduce_32_lanes<Sum>(long long value) {
  const auto bits = static_cast<uint64_t>(value);
  const auto sum = [](uint64_t piece) {
    return uint64_t{__reduce_add_sync(~0U, static_cast<uint32_t>(piece))};
  };
  return static_cast<long long>(sum(bits & 0xFFFF) + (sum(bits >> 16 & 0xFFFF) << 16) +
                                (sum(bits >> 32) << 32));
}
#endif

// A kernel may call this once for each Reduction: a second call would need another barrier.
template <class Reduction>
LB_DEVICE typename Reduction::Value reduce_block(typename Reduction::Value value) {
  __shared__ typename Reduction::Value partial[kMaxThreads / kMinWarpSize];
  value = reduce_32_lanes<Reduction>(value);
  const unsigned groups = blockDim.x / kMinWarpSize;
  if (groups == 1) return value;
  if (threadIdx.x % kMinWarpSize == 0) partial[threadIdx.x / kMinWarpSize] = value;
  __syncthreads();
  const unsigned group = threadIdx.x % kMinWarpSize;
  return reduce_32_lanes<Reduction>(group < groups ? partial[group] : Reduction::none());
}

// What the blocks that share a row have found, in scratch memory.
struct RowTotals {
  unsigned long long high;  // The sum is high * 2^32 + low.
  unsigned long long low;
  unsigned peak_key;  // Orders as the peak does, with NaN on top.

  LB_DEVICE void add_peak(float peak) {
    atomicMax(&peak_key, peak != peak                ? ~0U
                         : bits_of(peak) >= kSignBit ? ~bits_of(peak)
                                                     : bits_of(peak) | kSignBit);
  }
  LB_DEVICE float peak() const { return float_of(peak_key >= kSignBit ? peak_key ^ kSignBit : ~peak_key); }

  LB_DEVICE void add_sum(long long sum) {
    atomicAdd(&high, static_cast<unsigned long long>(sum >> 32));
    atomicAdd(&low, static_cast<unsigned long long>(sum & 0xFFFFFFFF));
  }
  // Rounded once. Where the sum needs more than 63 bits, all that matters of its low word is whether it is 0.
  LB_DEVICE float total() const {
    const auto upper = static_cast<long long>(high + (low >> 32));
    const auto lower = static_cast<long long>(low & 0xFFFFFFFF);
    if (upper >= -(1 << 30) && upper < 1 << 30) return static_cast<float>(upper * (1LL << 32) + lower);
    return static_cast<float>(upper | (lower != 0 ? 1 : 0)) * 0x1p32F;
  }
};

struct RowGrid {
  int64_t lines;
  int64_t rows;  // Of a batch.
  int64_t cols;
  int64_t margin;  // WideRows::margin() of the inputs.
  Divider by_rows;
  // Threads that compute have no load in flight, so they first ask the cache for a row that others will want.
  int lines_ahead;
  int64_t prefetching_lines;

  // This line's element of an f32 tensor of shape [batch, rows].
  template <class Byte>
  LB_DEVICE Byte* for_line(const Rows<Byte>& tensor, int64_t line) const {
    if (tensor.pitch == 4 * rows) return tensor.data + 4 * line;
    const int64_t batch = by_rows.quotient(line);
    return tensor.template at<32>(batch, line - batch * rows);
  }

  LB_DEVICE bool is_inner(int64_t line) const { return line >= margin && line < lines - margin; }
};

// Short rows: 2^log2_lanes lanes of a warp hold a row in their registers.
template <class Row, class Problem>
LB_DEVICE void in_lanes(const Problem& problem, int log2_lanes) {
  const int lanes = 1 << log2_lanes;
  const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
  const int64_t line = (int64_t{blockIdx.x} * kShortRowThreads + threadIdx.x) >> log2_lanes;
  const bool exists = line < problem.grid.lines;
  const Row row(problem, exists ? line : 0);
  auto tile = row.load({-row.lead(), lane, log2_lanes}, exists);
  if (line < problem.grid.prefetching_lines) row.prefetch_ahead(lane);
  float peak = 0;
  float total = 0;
  if (Row::reduces(problem)) {
    peak = reduce_lanes<Peak>(row.peak(tile), lanes);
    total = static_cast<float>(reduce_lanes<Sum>(row.terms(tile, peak), lanes));
  }
  if (exists && lane == 0) row.finish_row(peak, total);
  row.finish(tile, peak, total);
}

// This thread's tile, where the block's first span starts at column `first`.
template <class Row, class Index>
LB_DEVICE typename Row::Place place_in_block(Index first) {
  constexpr int kSpan = kMinWarpSize * Row::kChunks * kChunk;
  return {first + static_cast<int>(threadIdx.x / kMinWarpSize) * kSpan,
          static_cast<int>(threadIdx.x % kMinWarpSize), kLog2Lanes};
}

// Medium rows: a block holds a row in its registers.
template <class Row, class Problem>
LB_DEVICE void in_block(const Problem& problem) {
  const Row row(problem, per_lane<uint32_t>(blockIdx.x));
  auto tile = row.load(place_in_block<Row>(-row.lead()), true);
  if (blockIdx.x < problem.grid.prefetching_lines) row.prefetch_ahead(static_cast<int>(threadIdx.x));
  float peak = 0;
  float total = 0;
  if (Row::reduces(problem)) {
    peak = reduce_block<Peak>(row.peak(tile));
    total = static_cast<float>(reduce_block<Sum>(row.terms(tile, peak)));
  }
  if (threadIdx.x == 0) row.finish_row(peak, total);
  row.finish(tile, peak, total);
}

enum class Pass { all, clear, peak, sum, finish };

struct Sweep {
  Pass pass;
  int64_t blocks_per_row;  // 1 for Pass::all.
  int steps;               // Tiles for each thread.
  RowTotals* totals;
};

// Long rows are read once for each pass. Either a block sweeps a whole row three times, while the cache holds
// it, or many blocks share a row, and each pass is a launch. The second pass runs backwards, so that each
// pass starts with what was read last.
template <class Row, class Problem>
LB_DEVICE void in_sweeps(const Problem& problem, const Sweep& sweep, const Divider& by_blocks) {
  if (sweep.pass == Pass::clear) {
    const int64_t line = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (line < problem.grid.lines) sweep.totals[line] = {};
    return;
  }
  const int64_t block = sweep.pass == Pass::sum ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const int64_t line = by_blocks.quotient(block);
  const int64_t part = block - line * sweep.blocks_per_row;
  const Row row(problem, per_lane(line));
  const int step_cols = static_cast<int>(blockDim.x) * Row::kChunks * kChunk;
  const int64_t start = part * sweep.steps * step_cols - row.lead();
  const auto load = [&](int step) {
    return row.load(place_in_block<Row>(start + static_cast<int64_t>(step * step_cols)), true);
  };
  const bool alone = sweep.pass == Pass::all;

  float peak = Peak::none();
  if (alone || sweep.pass == Pass::peak) {
#pragma unroll 1
    for (int step = 0; step < sweep.steps; ++step) peak = max_or_nan(peak, row.peak(load(step)));
    peak = reduce_block<Peak>(peak);
    if (!alone && threadIdx.x == 0) sweep.totals[line].add_peak(peak);
    if (!alone) return;
  } else if (Row::reduces(problem)) {
    peak = sweep.totals[line].peak();
  }

  float total = 0;
  if (alone || sweep.pass == Pass::sum) {
    long long sum = 0;
#pragma unroll 1
    for (int step = sweep.steps - 1; step >= 0; --step) {
      auto tile = load(step);
      sum += row.terms(tile, peak);
    }
    sum = reduce_block<Sum>(sum);
    if (!alone && threadIdx.x == 0) sweep.totals[line].add_sum(sum);
    if (!alone) return;
    total = static_cast<float>(sum);
  } else if (Row::reduces(problem)) {
    total = sweep.totals[line].total();
  }

  if (start <= 0 && threadIdx.x == 0) row.finish_row(peak, total);
#pragma unroll 1
  for (int step = 0; step < sweep.steps; ++step) {
    auto tile = load(step);
    row.terms(tile, peak);
    row.finish(tile, peak, total);
  }
}

}  // namespace lb::row_passes
