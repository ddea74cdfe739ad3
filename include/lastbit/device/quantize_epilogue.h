// dynamic_quantize as the last step of your own kernel. A thread block holds a tile of f32 accumulators, and
// each row of the tile becomes one group: a scale, and a code for each column
// (docs/reference/ops/dynamic_quantize.md).
#pragma once

#include "lastbit/device/dynamic_scale.h"
#include "lastbit/device/magnitudes.h"
#include "lastbit/device/team.h"

namespace lb {

// Where a tile's results go. Accumulators outside `rows` by `cols` are ignored, whatever they hold.
struct QuantizedTile {
  OutputRows q;       // From the tile's first code.
  OutputRows scales;  // From the scale of the tile's first row.
  int rows;
  int cols;
};

namespace detail {

// Run `run` of a thread's row. What lies past `count` becomes zero.
template <int Run, int Cols>
LB_DEVICE void take_run(const float (&row)[Cols], int run, int count, Floats& values) {
#pragma unroll
  for (int i = 0; i < kChunk; ++i) values[i] = i < Run && i < count ? row[run * Run + i % Run] : 0.0F;
}

}  // namespace detail

// Codes take a byte each, so `to` is not e2m1.
// Every thread of the block must call it, and may call it again at once. Layout says what this thread holds:
//   kRows    the rows of the tile
//   kRun     1 to 8: a thread's accumulators lie in runs of this many adjacent columns
//   kLanes   a power of two up to 32: aligned runs of this many threads hold the same rows, and form a slice
//   kSlices  how many slices, in any warps, hold parts of one row
//   slice()  which of those this thread belongs to
//   row(i)   the tile's row that holds accumulators[i]
//   col(j)   the tile's column at which the thread's run j starts
template <class Layout, int Rows, int Cols>
LB_DEVICE void quantize_tile_rows(const DynamicScaler& scaler, const Layout& layout,
                                  const float (&accumulators)[Rows][Cols], const QuantizedTile& tile) {
  constexpr int kRun = Layout::kRun;
  static_assert(kRun >= 1 && kRun <= kChunk && Cols % kRun == 0);
  static_assert(kMinWarpSize % Layout::kLanes == 0);
  const bool leads_slice = threadIdx.x % Layout::kLanes == 0;
  const auto count_of = [&](int run) { return lesser(tile.cols - layout.col(run), int{kRun}); };

  uint32_t amax[Rows] = {};
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
#pragma unroll
    for (int run = 0; run < Cols / kRun; ++run) {
      Floats values;
      detail::take_run<kRun>(accumulators[i], run, count_of(run), values);
      amax[i] = greater(amax[i], largest_magnitude(values, scaler.skips_nan()));
    }
    amax[i] = reduce_lanes<UnsignedMax>(amax[i], Layout::kLanes);
  }

  if constexpr (Layout::kSlices > 1) {
    __shared__ uint32_t of_slice[Layout::kSlices][Layout::kRows];
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      if (leads_slice) of_slice[layout.slice()][layout.row(i)] = amax[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
#pragma unroll
      for (int slice = 0; slice < Layout::kSlices; ++slice)
        amax[i] = greater(amax[i], of_slice[slice][layout.row(i)]);
    }
    __syncthreads();  // The next call writes of_slice again.
  }

#pragma unroll
  for (int i = 0; i < Rows; ++i) {
    const int row = layout.row(i);
    if (row >= tile.rows) continue;
    const GroupScale scale = scaler.scale(amax[i]);
    if (leads_slice && layout.slice() == 0) scaler.store_scale(tile.scales.at<8>(row, 0), 0, scale);
#pragma unroll
    for (int run = 0; run < Cols / kRun; ++run) {
      const int count = count_of(run);
      if (count <= 0) continue;
      Floats values;
      detail::take_run<kRun>(accumulators[i], run, count, values);
      store_chunk(tile.q.at<8>(row, layout.col(run)), count, scaler.quantize(values, scale));
    }
  }
}

}  // namespace lb
