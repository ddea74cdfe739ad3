// docs/reference/ops/transpose.md. Global memory sees aligned 16-byte vectors whatever the layout: rows that
// start elsewhere are shifted in registers. There are four kernels: aligned tiles, small ones
// (transpose_small.cu), shifted tiles for any other layout, and a gather for thin matrices.
#include "lastbit/kernels/transpose.h"

#include "kernels/common/batches.h"
#include "kernels/common/chunk_grid.h"
#include "kernels/common/shifted_words.h"
#include "kernels/transpose/transpose_tiles.h"

namespace lb::ops::transpose {

// Threads lie `Across` to a row of x, and each loads one vector from each of four rows.
template <int Bytes, bool Aligned, int Threads, int Across>
struct TileShape {
  static constexpr int kBytes = Bytes;
  static constexpr bool kAligned = Aligned;
  static constexpr int kThreads = Threads;
  static constexpr int kAcross = Across;
  static constexpr int kPerVector = kVectorBytes / Bytes;
  static constexpr int kRows = Threads / Across * kRowsPerThread;
  static constexpr int kCols = Across * kPerVector;
  static constexpr int kDown = kRows / kPerVector;  // Vectors in a row of y.
  // A row of y is split between tiles at its own vector boundaries. So tiles overlap by a vector's worth of
  // rows, and the first starts above the matrix.
  static constexpr int kRowsAbove = Aligned ? 0 : kPerVector - 1;
  static constexpr int kStride = Aligned ? kRows : kRows - kPerVector;
  // Blocks to a multiprocessor. Shifting needs twice the registers, or its loads wait for one another.
  static constexpr int kResident = (Aligned ? 2048 : 1024) / Threads;

  // Shared memory holds the tile as y does. The XOR gives threads that write one row different banks.
  LB_DEVICE static int staged_at(int row, int col) {
    static_assert(kDown % 8 == 0);
    const unsigned byte = row * Bytes ^ static_cast<unsigned>(col) / kPerVector % 8 * kVectorBytes;
    return col * kRows * Bytes + byte;
  }
};

// On an H200, at 8191 x 8193, shifted bytes reach 77% of copy speed in tiles of 256 rows, and 67% in 128.
template <int Bytes, bool Aligned>
struct Tile : TileShape<Bytes, Aligned, Bytes == 1 && !Aligned ? 512 : 256, Bytes == 4 ? 16 : 8> {};

struct TileGrid {
  int64_t down;
  int64_t across;
  Divider by_down{static_cast<uint64_t>(down)};
  Divider by_across{static_cast<uint64_t>(across)};
};

// Where a block's tile lies, and which part of it is inside the matrix.
struct TilePlace {
  int64_t x_offset;
  int64_t y_offset;
  int first_row;
  int end_row;
  int end_col;
};

// Blocks go down x, and so along the rows of y: on an H200, that is 2 to 16 points faster than going across.
template <class T>
LB_DEVICE TilePlace place_tile(const Problem& problem, const TileGrid& grid) {
  const int64_t strip = grid.by_down.quotient(blockIdx.x);
  const int64_t matrix = grid.by_across.quotient(strip);
  const int64_t row = (blockIdx.x - strip * grid.down) * T::kStride - T::kRowsAbove;
  const int64_t col = (strip - matrix * grid.across) * T::kCols;
  return {(matrix * problem.rows + row) * problem.x.pitch + col * T::kBytes,
          (matrix * problem.cols + col) * problem.y.pitch + row * T::kBytes, row < 0 ? T::kRowsAbove : 0,
          static_cast<int>(lesser<int64_t>(problem.rows - row, T::kRows)),
          static_cast<int>(lesser<int64_t>(problem.cols - col, T::kCols))};
}

// Asks the L2 cache for the next tile's part of the row too: 94% of copy speed for 16384 x 16384 bytes on an
// H200, against 91%.
LB_DEVICE uint4 read_and_prefetch(const uint8_t* from) {
#if LB_PTX_ARCH >= 800
  uint4 vector;
  asm volatile("ld.global.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(vector.x), "=r"(vector.y), "=r"(vector.z), "=r"(vector.w)
               : "l"(from));
  return vector;
#else
  return read<uint4>(from);
#endif
}

// Bytes `skip` to `skip` + 15 of two adjacent vectors.
template <int Bytes>
LB_DEVICE uint4 shifted(uint4 low, uint4 high, uint32_t skip) {
  uint32_t word[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  drop_words<4>(word, skip / 4);
  if constexpr (Bytes < 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) word[i] = __funnelshift_r(word[i], word[i + 1], skip % 4 * 8);
  }
  return make_uint4(word[0], word[1], word[2], word[3]);
}

template <int Bytes>
LB_DEVICE void copy_element(uint8_t* to, const uint8_t* from) {
  detail::write_unit<Bytes>(to, detail::read_unit<Bytes>(from));
}

template <class T>
LB_DEVICE void load_tile(const Problem& problem, const TilePlace& place, uint8_t* staged) {
  const int col = threadIdx.x % T::kAcross * T::kPerVector;
  const int row = threadIdx.x / T::kAcross * kRowsPerThread;
  if (col >= place.end_col || row >= place.end_row || row + kRowsPerThread <= place.first_row) return;
  const int count = lesser(place.end_col - col, T::kPerVector);
  const int64_t pitch = problem.x.pitch;
  const int64_t offset = place.x_offset + row * pitch + col * T::kBytes;

  // Whole vectors may take in a gap or another matrix's rows, which are never stored, but must stay inside x.
  constexpr int kSlack = T::kAligned ? 0 : kVectorBytes;
  if (offset < kSlack || offset + (kRowsPerThread - 1) * pitch + kVectorBytes + kSlack > problem.x_bytes) {
#pragma unroll 1
    for (int i = greater(row, place.first_row); i < lesser(row + kRowsPerThread, place.end_row); ++i) {
      const uint8_t* from = problem.x.data + (offset + (i - row) * pitch);
#pragma unroll
      for (int j = 0; j < T::kPerVector; ++j) {
        if (j < count) copy_element<T::kBytes>(staged + T::staged_at(i, col + j), from + j * T::kBytes);
      }
    }
    return;
  }

  uint4 in[kRowsPerThread];
  uint4 next[kRowsPerThread] = {};
  uint32_t skip[kRowsPerThread];
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    const uint8_t* from = problem.x.data + offset + i * pitch;
    skip[i] = T::kAligned ? 0 : misalignment(from, kVectorBytes);
    in[i] = T::kAligned ? read_and_prefetch(from) : read<uint4>(from - skip[i]);
    if (!T::kAligned && skip[i] + count * T::kBytes > kVectorBytes) {
      next[i] = read<uint4>(from - skip[i] + kVectorBytes);
    }
  }
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) in[i] = shifted<T::kBytes>(in[i], next[i], skip[i]);
  uint8_t* to = staged + T::staged_at(row, col);
  constexpr int kWordPitch = T::kRows * sizeof(uint32_t);
  stage_words<T>(to, in[0].x, in[1].x, in[2].x, in[3].x);
  stage_words<T>(to + kWordPitch, in[0].y, in[1].y, in[2].y, in[3].y);
  stage_words<T>(to + 2 * kWordPitch, in[0].z, in[1].z, in[2].z, in[3].z);
  stage_words<T>(to + 3 * kWordPitch, in[0].w, in[1].w, in[2].w, in[3].w);
}

template <class T>
LB_DEVICE void store_tile(const Problem& problem, const TilePlace& place, const uint8_t* staged) {
  // A thread's rows of y lie a whole number of vectors apart, so one shift serves them all.
  constexpr int kColStep = T::kThreads / T::kDown;
  static_assert(kColStep % T::kPerVector == 0);
  const int row = threadIdx.x % T::kDown * T::kPerVector;
  const int first_col = threadIdx.x / T::kDown;
  if (row >= T::kStride) return;
  int64_t offset = place.y_offset + first_col * problem.y.pitch;
  const auto address = static_cast<uint32_t>(misalignment(problem.y.data, kVectorBytes) + offset);
  const uint32_t skip = T::kAligned ? 0 : (0 - address) % kVectorBytes;
  const int first = greater<int>(row + skip / T::kBytes, place.first_row);
  const int end = lesser<int>(row + skip / T::kBytes + T::kPerVector, place.end_row);
  offset += first * T::kBytes;

  if (end - first < T::kPerVector) {
#pragma unroll 1
    for (int i = first; i < end; ++i, offset += T::kBytes) {
#pragma unroll
      for (int step = 0; step < T::kCols; step += kColStep) {
        if (first_col + step >= place.end_col) break;
        copy_element<T::kBytes>(problem.y.data + offset + step * problem.y.pitch,
                                staged + T::staged_at(i, first_col + step));
      }
    }
    return;
  }
#pragma unroll
  for (int step = 0; step < T::kCols; step += kColStep) {
    const int col = first_col + step;
    if (col >= place.end_col) break;
    auto vector = read<uint4>(staged + T::staged_at(row, col));
    if constexpr (!T::kAligned) {
      vector = shifted<T::kBytes>(vector, read<uint4>(staged + T::staged_at(row + T::kPerVector, col)), skip);
    }
    write(problem.y.data + offset + step * problem.y.pitch, vector);
  }
}

template <class T>
__global__ void __launch_bounds__(T::kThreads, T::kResident) tiled(Problem problem, TileGrid grid) {
  await_earlier_kernels();
  if constexpr (!T::kAligned) LB_DISCARDS_UNWRITTEN_READS();  // The second vector of a shift by 0.
  __shared__ uint4 vectors[T::kCols * T::kDown];
  auto* staged = reinterpret_cast<uint8_t*>(vectors);
  const TilePlace place = place_tile<T>(problem, grid);
  load_tile<T>(problem, place, staged);
  __syncthreads();
  store_tile<T>(problem, place, staged);
}

using GatherGrid = ChunkGrid<1>;

// For matrices too small or thin to fill tiles. A thread gathers one chunk of y, and the cache serves its
// neighbours.
template <int Bytes>
__global__ void __launch_bounds__(GatherGrid::kThreads)
    gathered(Problem problem, GatherGrid grid, Divider by_cols) {
  await_earlier_kernels();
  constexpr int kBits = 8 * Bytes;
  const ChunkPlace place = grid.place(0);
  if (place.count == 0) return;
  const int64_t matrix = by_cols.quotient(place.row);
  const uint8_t* from =
      problem.x.at<kBits>(matrix * problem.rows + place.col, place.row - matrix * problem.cols);
  Packed<kBits> chunk{};
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    if (i < place.count) {
      chunk.word[i * Bytes / 4] |= detail::read_unit<Bytes>(from + i * problem.x.pitch) << (i * kBits % 32);
    }
  }
  store_chunk(problem.y, place, chunk);
}

template <class T>
lb_status start(const Problem& problem, lb_stream stream) {
  const TileGrid grid{ceil_div(problem.rows + T::kRowsAbove, T::kStride), ceil_div(problem.cols, T::kCols)};
  const int64_t tiles = problem.batch * grid.down * grid.across;
  // A few tiles run side by side however empty they are.
  constexpr int kFewTiles = 64;
  constexpr int kLeastFill = T::kRows * T::kCols / 8;
  if (tiles <= kFewTiles || problem.batch * problem.rows * problem.cols / tiles >= kLeastFill) {
    if (T::kAligned && suits_small_tiles(problem, T::kBytes))
      return launch_small_tiles(problem, T::kBytes, stream);
    return launch<tiled<T>>({tiles, T::kThreads}, stream, problem, grid);
  }
  const GatherGrid chunks(problem.batch * problem.cols, problem.rows);
  return launch<gathered<T::kBytes>>(chunks.shape(), stream, problem, chunks, Divider(problem.cols));
}

template <int Bytes>
lb_status start_for_layout(const Problem& problem, lb_stream stream) {
  const bool aligned = problem.x.start_on(kVectorBytes) && problem.y.start_on(kVectorBytes);
  return aligned ? start<Tile<Bytes, true>>(problem, stream) : start<Tile<Bytes, false>>(problem, stream);
}

lb_status run(const lb_transpose_args* given, lb_stream stream) {
  ArgumentCheck check("lb_transpose");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  const int64_t batch = args->batch;
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  const int bytes = args->element_bytes;
  check.extent("batch", batch);
  check.extent("rows", rows);
  check.extent("cols", cols);
  check.require(bytes == 1 || bytes == 2 || bytes == 4, "element_bytes", "1, 2 or 4");
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const InputRows x = check.input("x", args->x, batch_rows(batch, rows), cols, 8 * bytes);
  const OutputRows y = check.output("y", args->y, batch_rows(batch, cols), rows, 8 * bytes);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (batch == 0 || rows == 0 || cols == 0) return LB_OK;

  const Problem problem{x, y, batch, rows, cols, (batch * rows - 1) * x.pitch + cols * bytes};
  return bytes == 1   ? start_for_layout<1>(problem, stream)
         : bytes == 2 ? start_for_layout<2>(problem, stream)
                      : start_for_layout<4>(problem, stream);
}

}  // namespace lb::ops::transpose

lb_status lb_transpose(const lb_transpose_args* args, lb_stream stream) {
  return lb::ops::transpose::run(args, stream);
}
