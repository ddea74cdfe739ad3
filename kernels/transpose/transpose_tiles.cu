// A small transpose takes little longer than one trip to memory, so every instruction on the way shows. This
// kernel takes only whole, aligned vectors at 32-bit offsets, and reads its place from the grid's three axes.
// On an H200 it reaches 107% of copy for 1.5 MiB of bytes, where boxes reach 64%, and leads by 5 at 64 MiB.
#include "kernels/transpose/transpose.h"

namespace lb::ops::transpose {

using detail::read;
using detail::write;

constexpr int kRowsPerThread = 4;

// Takes one word from each of four rows, and stores each of its columns as four adjacent elements.
template <class T>
LB_DEVICE void stage_words(uint8_t* to, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  constexpr int kPitch = T::kRows * T::kBytes;
  if constexpr (T::kBytes == 4) {
    write(to, make_uint4(a, b, c, d));
  } else if constexpr (T::kBytes == 2) {
    write(to, make_uint2(__byte_perm(a, b, 0x5410), __byte_perm(c, d, 0x5410)));
    write(to + kPitch, make_uint2(__byte_perm(a, b, 0x7632), __byte_perm(c, d, 0x7632)));
  } else {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32_t upper = __byte_perm(a, b, half == 0 ? 0x5140 : 0x7362);
      const uint32_t lower = __byte_perm(c, d, half == 0 ? 0x5140 : 0x7362);
      write<uint32_t>(to + 2 * half * kPitch, __byte_perm(upper, lower, 0x5410));
      write<uint32_t>(to + (2 * half + 1) * kPitch, __byte_perm(upper, lower, 0x7632));
    }
  }
}

struct Tiles {
  const uint8_t* x;
  uint8_t* y;
  uint32_t x_pitch;
  uint32_t y_pitch;
  uint32_t rows;
  uint32_t cols;
};

// The fastest on an H200 of the tiles from 32 to 128 rows by 32 to 256 bytes.
constexpr int kTileRows = 64;
constexpr int kTileRowBytes = 128;
constexpr int kLoadBytes = 8;
constexpr int kTileAcross = kTileRowBytes / kLoadBytes;
constexpr int kTileThreads = kTileRows / kRowsPerThread * kTileAcross;

template <int Bytes>
struct Tile {
  static constexpr int kBytes = Bytes;
  static constexpr int kRows = kTileRows;
  static constexpr int kCols = kTileRowBytes / Bytes;
  static constexpr int kPerLoad = kLoadBytes / Bytes;
  static constexpr int kDown = kRows * Bytes / kVectorBytes;  // Vectors in a row of y.

  // Shared memory holds the tile as y does, under an XOR that spreads a row of x over the banks.
  LB_DEVICE static uint32_t staged_at(uint32_t row, uint32_t col) {
    return ((col * kRows + row) * Bytes) ^ (col / kPerLoad % kDown * kVectorBytes);
  }
};

template <int Bytes>
__global__ void __launch_bounds__(kTileThreads) in_tiles(Tiles problem) {
  await_earlier_kernels();
  using T = Tile<Bytes>;
  LB_DISCARDS_UNWRITTEN_READS();  // Past the edges of the matrix.
  __shared__ uint4 vectors[T::kCols * T::kDown];
  auto* staged = reinterpret_cast<uint8_t*>(vectors);
  const uint32_t top = blockIdx.x * T::kRows;
  const uint32_t left = blockIdx.y * T::kCols;

  uint32_t row = threadIdx.x / kTileAcross * kRowsPerThread;
  uint32_t col = threadIdx.x % kTileAcross * T::kPerLoad;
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

bool suits_tiles(const Call& call) {
  const int64_t row_bytes = call.cols * call.element_bytes;
  const int64_t across = ceil_div(row_bytes, kTileRowBytes);
  if (!is_whole(call.x, 8, row_bytes, kLoadBytes) ||
      !is_whole(call.y, 8, call.rows * call.element_bytes, kVectorBytes) ||
      call.x.pitch > Tuning::kMostTiledBytes / (call.batch * call.rows) ||
      call.y.pitch > Tuning::kMostTiledBytes / (call.batch * call.cols) ||
      greater(call.batch, across) > kMaxGridSide)
    return false;
  // A few tiles run side by side however empty they are.
  const int64_t tiles = ceil_div(call.rows, kTileRows) * across;
  if (call.batch * tiles <= Tuning::kFewTiles) return true;
  // A tile of bytes writes only two sectors of a row, and loses 13 points of copy if it splits them.
  const bool splits_sectors =
      call.element_bytes == 1 && call.rows > 2 * kTileRows && !call.y.start_on(kSectorBytes);
  return !splits_sectors && 3 * call.rows * row_bytes >= tiles * kTileRows * kTileRowBytes;
}

lb_status launch_tiles(const Call& call, lb_stream stream) {
  const Tiles tiles{call.x.data,          call.y.data,       narrow(call.x.pitch),
                    narrow(call.y.pitch), narrow(call.rows), narrow(call.cols)};
  const LaunchShape shape{
      .blocks = ceil_div(call.rows, kTileRows),
      .threads = kTileThreads,
      .blocks_y = static_cast<int>(ceil_div(call.cols * call.element_bytes, kTileRowBytes)),
      .blocks_z = static_cast<int>(call.batch)};
  return with_element_bytes(call, [&]<int Bytes>() { return launch<in_tiles<Bytes>>(shape, stream, tiles); });
}

}  // namespace lb::ops::transpose
