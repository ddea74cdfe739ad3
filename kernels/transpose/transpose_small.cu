// A small transpose takes little longer than one trip to memory, so every instruction on the way shows. This
// kernel takes only whole, aligned vectors at 32-bit offsets, and reads its place from the grid's three axes.
#include "kernels/transpose/transpose_tiles.h"

namespace lb::ops::transpose {

// On an H200, in percent of copy against the aligned tiles: 94 and 78 for 1.5 MiB of bytes, 99 and 93 for 14
// MiB. At 64 MiB the two are level, in every width.
constexpr int64_t kMaxSmallBytes = int64_t{64} << 20;

struct SmallProblem {
  const uint8_t* x;
  uint8_t* y;
  uint32_t x_pitch;
  uint32_t y_pitch;
  uint32_t rows;
  uint32_t cols;
};

// The fastest on an H200 of the tiles from 32 to 128 rows by 32 to 256 bytes.
constexpr int kSmallRows = 64;
constexpr int kSmallRowBytes = 128;
constexpr int kLoadBytes = 8;
constexpr int kSmallAcross = kSmallRowBytes / kLoadBytes;
constexpr int kSmallThreads = kSmallRows / kRowsPerThread * kSmallAcross;

template <int Bytes>
struct SmallTile {
  static constexpr int kBytes = Bytes;
  static constexpr int kRows = kSmallRows;
  static constexpr int kCols = kSmallRowBytes / Bytes;
  static constexpr int kPerLoad = kLoadBytes / Bytes;
  static constexpr int kDown = kRows * Bytes / kVectorBytes;  // Vectors in a row of y.

  // Shared memory holds the tile as y does, under an XOR that spreads a row of x over the banks.
  LB_DEVICE static uint32_t staged_at(uint32_t row, uint32_t col) {
    return ((col * kRows + row) * Bytes) ^ (col / kPerLoad % kDown * kVectorBytes);
  }
};

template <int Bytes>
__global__ void __launch_bounds__(kSmallThreads) small_tiles(SmallProblem problem) {
  await_earlier_kernels();
  using T = SmallTile<Bytes>;
  LB_DISCARDS_UNWRITTEN_READS();  // Past the edges of the matrix.
  __shared__ uint4 vectors[T::kCols * T::kDown];
  auto* staged = reinterpret_cast<uint8_t*>(vectors);
  const uint32_t top = blockIdx.x * T::kRows;
  const uint32_t left = blockIdx.y * T::kCols;

  uint32_t row = threadIdx.x / kSmallAcross * kRowsPerThread;
  uint32_t col = threadIdx.x % kSmallAcross * T::kPerLoad;
  if (top + row < problem.rows && left + col < problem.cols) {
    const uint32_t from = (blockIdx.z * problem.rows + top + row) * problem.x_pitch + (left + col) * Bytes;
    uint2 in[kRowsPerThread];
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) in[i] = read<uint2>(problem.x + (from + i * problem.x_pitch));
    uint8_t* to = staged + T::staged_at(row, col);
    stage_words<T>(to, in[0].x, in[1].x, in[2].x, in[3].x);
    stage_words<T>(to + T::kRows * sizeof(uint32_t), in[0].y, in[1].y, in[2].y, in[3].y);
  }
  row = threadIdx.x % T::kDown * (kVectorBytes / Bytes);
  col = threadIdx.x / T::kDown;
  const uint32_t to = (blockIdx.z * problem.cols + left + col) * problem.y_pitch + (top + row) * Bytes;
  __syncthreads();

  constexpr int kHalf = T::kCols / 2;
  const uint4 out[] = {read<uint4>(staged + T::staged_at(row, col)),
                       read<uint4>(staged + T::staged_at(row, col + kHalf))};
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (top + row < problem.rows && left + col + i * kHalf < problem.cols)
      write(problem.y + (to + i * kHalf * problem.y_pitch), out[i]);
  }
}

bool suits_small_tiles(const Problem& problem, int element_bytes) {
  const int64_t row_bytes = problem.cols * element_bytes;
  return row_bytes % kLoadBytes == 0 && problem.rows * element_bytes % kVectorBytes == 0 &&
         problem.x_bytes <= kMaxSmallBytes &&
         problem.y.pitch <= kMaxSmallBytes / (problem.batch * problem.cols) &&
         greater(problem.batch, ceil_div(row_bytes, kSmallRowBytes)) <= kMaxGridSide;
}

lb_status launch_small_tiles(const Problem& problem, int element_bytes, lb_stream stream) {
  const auto narrow = [](int64_t value) { return static_cast<uint32_t>(value); };
  const SmallProblem small{problem.x.data,          problem.y.data,       narrow(problem.x.pitch),
                           narrow(problem.y.pitch), narrow(problem.rows), narrow(problem.cols)};
  const LaunchShape shape{
      .blocks = ceil_div(problem.rows, kSmallRows),
      .threads = kSmallThreads,
      .blocks_y = static_cast<int>(ceil_div(problem.cols * element_bytes, kSmallRowBytes)),
      .blocks_z = static_cast<int>(problem.batch)};
  return element_bytes == 1   ? launch<small_tiles<1>>(shape, stream, small)
         : element_bytes == 2 ? launch<small_tiles<2>>(shape, stream, small)
                              : launch<small_tiles<4>>(shape, stream, small);
}

}  // namespace lb::ops::transpose
