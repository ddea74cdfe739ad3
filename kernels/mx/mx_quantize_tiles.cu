// mx_quantize along columns, along both axes, or with column sums: x is read once, in tiles of 32 by 256.
// A thread keeps 4 rows of one chunk in registers and puts their maxima in shared memory. Each thread then
// works out the scales of one column and of one block of a row, and hands their multipliers back.
#include <type_traits>

#include "kernels/common/chunk_grid.h"
#include "kernels/mx/mx_quantize.h"

namespace lb::ops::mx_quantize {

constexpr int kTileCols = 256;
constexpr int kThreads = kTileCols;
constexpr int kChunksAcross = kTileCols / kChunk;
constexpr int kBlocksAcross = kTileCols / kMxBlock;
constexpr int kRowGroups = kThreads / kChunksAcross;
constexpr int kRowsEach = kMxBlock / kRowGroups;

struct TileGrid {
  int64_t across;
  Divider by_across;
  bool aligned;  // Every row of x, grad and q starts on a vector.
};

// A tile, and this thread's part of it.
struct Tile {
  int64_t block_row;
  int64_t first_col;
  int rows;
  int cols;
  bool plain;  // Whole and aligned, so that no access needs a test.
  int chunk;
  int first_own_row;

  LB_DEVICE Tile(const Problem& problem, const TileGrid& grid)
      : block_row(grid.by_across.quotient(blockIdx.x)),
        first_col((blockIdx.x - block_row * grid.across) * kTileCols),
        rows(static_cast<int>(lesser<int64_t>(problem.rows - block_row * kMxBlock, kMxBlock))),
        cols(static_cast<int>(lesser<int64_t>(problem.cols - first_col, kTileCols))),
        plain(grid.aligned && rows == kMxBlock && cols == kTileCols),
        chunk(threadIdx.x % kChunksAcross),
        first_own_row(threadIdx.x / kChunksAcross * kRowsEach) {}

  LB_DEVICE bool has_data() const { return first_own_row < rows && chunk * kChunk < cols; }

  LB_DEVICE ChunkPlace place(int step) const {
    const int count = first_own_row + step < rows ? greater(lesser(cols - chunk * kChunk, kChunk), 0) : 0;
    return {block_row * kMxBlock + first_own_row + step, first_col + chunk * kChunk, count};
  }

  template <int Bits>
  LB_DEVICE void load(const InputRows& from, Packed<Bits> (&own)[kRowsEach]) const {
    if (plain) {
      const uint8_t* address = from.at<Bits>(place(0).row, place(0).col);
#pragma unroll
      for (int step = 0; step < kRowsEach; ++step, address += from.pitch)
        own[step] = detail::load_vectors<Bits>(address);
    } else {
#pragma unroll
      for (int step = 0; step < kRowsEach; ++step) own[step] = load_chunk<Bits>(from, place(step));
    }
  }
};

// One value for each column of the tile.
template <int Bits>
struct alignas(16) ColumnValues {
  std::conditional_t<Bits == 32, uint32_t, uint16_t> at[kTileCols];

  LB_DEVICE void put(int chunk, const Packed<Bits>& values) {
    detail::store_vectors(reinterpret_cast<uint8_t*>(at + chunk * kChunk), values);
  }
  LB_DEVICE Packed<Bits> get(int chunk) const {
    return detail::load_vectors<Bits>(reinterpret_cast<const uint8_t*>(at + chunk * kChunk));
  }
};

template <int Bits>
struct Shared {
  ColumnValues<Bits> column_maxima[kRowGroups];
  alignas(16) uint32_t chunk_maxima[kMxBlock][kChunksAcross];
  ColumnValues<32> column_multipliers;
  float row_multipliers[kMxBlock][kBlocksAcross];
};

// Turns x into w, and returns the sums of v down this thread's rows.
template <class Input, Fusion Fused>
LB_DEVICE Packed<32> activate_rows(const Problem& problem, const Tile& tile,
                                   Packed<Input::kBits> (&x)[kRowsEach]) {
  Packed<Input::kBits> grad[kRowsEach];
  if (Fused == Fusion::backward) tile.load(problem.grad, grad);
  Floats sums = {};
#pragma unroll
  for (int step = 0; step < kRowsEach; step += 2) {
    Floats values[2];
    activate<Input, Fused>(problem, x + step, grad + step, values);
    if (problem.block_sums != nullptr) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) sums[i] = (sums[i] + values[0][i]) + values[1][i];
    }
    x[step] = Input{}.pack(values[0]);
    x[step + 1] = Input{}.pack(values[1]);
  }
  return F32{}.pack(sums);
}

// Returns the largest of them all.
template <class Input, class MagnitudesOf>
LB_DEVICE uint32_t share_maxima(const Problem& problem, const Tile& tile,
                                const Packed<Input::kBits> (&w)[kRowsEach], Shared<Input::kBits>& shared,
                                const MagnitudesOf& magnitudes_of) {
  Magnitudes<Input> columns{};
#pragma unroll
  for (int step = 0; step < kRowsEach; ++step) {
    const Magnitudes<Input> row = magnitudes_of(w[step]);
    if (problem.by_rows.wanted()) shared.chunk_maxima[tile.first_own_row + step][tile.chunk] = row.largest();
    columns.raise(row);
  }
  shared.column_maxima[tile.first_own_row / kRowsEach].put(tile.chunk, columns.codes);
  return columns.largest();
}

template <class Input>
LB_DEVICE void finish_column(const Problem& problem, const Tile& tile, Shared<Input::kBits>& shared) {
  const int column = threadIdx.x;
  uint32_t code = 0;
#pragma unroll
  for (const auto& part : shared.column_maxima) code = greater<uint32_t>(code, part.at[column]);
  const uint32_t scale = problem.scaler.scale(widened_bits<Input>(code));
  if (column < tile.cols) problem.by_cols.store_scale(tile.first_col + column, tile.block_row, scale);
  shared.column_multipliers.at[column] = bits_of(problem.scaler.multiplier(scale));
}

template <int Bits>
LB_DEVICE void finish_row_block(const Problem& problem, const Tile& tile, Shared<Bits>& shared) {
  const int row = threadIdx.x / kBlocksAcross;
  const int block = threadIdx.x % kBlocksAcross;
  const uint4 parts = *reinterpret_cast<const uint4*>(&shared.chunk_maxima[row][4 * block]);
  const uint32_t scale = problem.scaler.scale(greater(greater(parts.x, parts.y), greater(parts.z, parts.w)));
  if (row < tile.rows && block * kMxBlock < tile.cols) {
    problem.by_rows.store_scale(tile.block_row * kMxBlock + row, (tile.first_col >> 5) + block, scale);
  }
  shared.row_multipliers[row][block] = problem.scaler.multiplier(scale);
}

// Quantizes this thread's rows for one axis. multiplier_of(step) gives a row's multiplier, or its columns'.
template <class Input, class MultiplierOf>
LB_DEVICE void store_codes(const Problem& problem, const Tile& tile, const OutputRows& to,
                           const Packed<Input::kBits> (&w)[kRowsEach], const MultiplierOf& multiplier_of) {
  with_element(problem, tile.plain, [&]<class Element>(const Element& element, bool plain) {
    uint8_t* address = to.at<Element::kBits>(tile.place(0).row, tile.place(0).col);
#pragma unroll
    for (int step = 0; step < kRowsEach; ++step, address += to.pitch) {
      Floats values;
      Input{}.unpack(w[step], values);
      const auto codes = mx_codes(element, values, multiplier_of(step));
      if (plain) {
        detail::store_vectors(address, codes);
      } else if (tile.place(step).count > 0) {
        store_chunk(address, tile.place(step).count, codes);
      }
    }
  });
}

// Left alone, the compiler takes so many registers that too few loads are in flight. On an H200, bf16 gelu
// backward reaches 77% of copy with 4 blocks, and 68% with 3. With more, f32 would spill.
template <class Input, Fusion Fused>
constexpr int kResidentBlocks = Input::kBits == 16          ? 4
                                : Fused == Fusion::backward ? 2
                                                            : 3;

template <class Input, Fusion Fused>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<Input, Fused>)
    tiles(Problem problem, TileGrid grid) {
  await_earlier_kernels();
  __shared__ Shared<Input::kBits> shared;
  __shared__ ColumnValues<32> column_sums[Fused != Fusion::none ? kRowGroups : 1];
  if (Fused == Fusion::none && problem.cancelled()) return;
  const Tile tile(problem, grid);

  Packed<Input::kBits> w[kRowsEach];
  tile.load(problem.x, w);
  if constexpr (Fused != Fusion::none) {
    column_sums[tile.first_own_row / kRowsEach].put(
        tile.chunk, tile.has_data() ? activate_rows<Input, Fused>(problem, tile, w) : Packed<32>{});
  }
  uint32_t largest = share_maxima<Input>(problem, tile, w, shared,
                                         [](const auto& row) { return Magnitudes<Input>::of(row); });
  if (largest > kInfBits && problem.scaler.skips_nan()) {
    largest = share_maxima<Input>(problem, tile, w, shared,
                                  [](const auto& row) { return Magnitudes<Input>::ignoring_nan(row); });
  }
  if (problem.amax != nullptr) raise_amax(problem.amax, largest, problem.scaler.skips_nan());
  __syncthreads();

  if (problem.by_cols.wanted()) finish_column<Input>(problem, tile, shared);
  if (problem.by_rows.wanted()) finish_row_block(problem, tile, shared);
  if (Fused != Fusion::none && problem.block_sums != nullptr && static_cast<int>(threadIdx.x) < tile.cols) {
    float sum = 0;
#pragma unroll
    for (const auto& part : column_sums) sum += float_of(part.at[threadIdx.x]);
    problem.block_sums[tile.block_row * problem.cols + tile.first_col + threadIdx.x] = sum;
  }
  __syncthreads();

  if (!tile.has_data()) return;
  if (problem.by_rows.wanted()) {
    store_codes<Input>(problem, tile, problem.by_rows.q, w, [&](int step) {
      return shared.row_multipliers[tile.first_own_row + step][tile.chunk / 4];
    });
  }
  if (problem.by_cols.wanted()) {
    Floats multipliers;
    F32{}.unpack(shared.column_multipliers.get(tile.chunk), multipliers);
    store_codes<Input>(problem, tile, problem.by_cols.q, w,
                       [&](int) -> const Floats& { return multipliers; });
  }
}

LaunchShape shape_of_tiles(const Problem& problem) {
  return {ceil_div(problem.rows, kMxBlock) * ceil_div(problem.cols, kTileCols), kThreads};
}

lb_status launch_tiles(const Problem& problem, lb_format dtype, Fusion fusion, lb_stream stream) {
  const int64_t across = ceil_div(problem.cols, kTileCols);
  const TileGrid grid{across, Divider(greater<int64_t>(across, 1)),
                      problem.x.start_on(16) && problem.grad.start_on(16) && problem.by_rows.q.start_on(8) &&
                          problem.by_cols.q.start_on(8)};
  return with_variant(dtype, fusion, [&]<class Input, Fusion Fused>() {
    return launch<tiles<Input, Fused>>(shape_of_tiles(problem), stream, problem, grid);
  });
}

}  // namespace lb::ops::mx_quantize
