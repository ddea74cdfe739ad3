#include "common.h"

// Each block takes tiles of Tile x Tile through `tile`, whose rows are padded against bank conflicts.
template <int Tile, class T>
__device__ void transpose_tiles(const Tensor<const T>& x, const Tensor<T>& y, T (*tile)[Tile + 1]) {
  const int64_t left = int64_t{blockIdx.x} * Tile;
  for (int64_t b = blockIdx.z; b < x.batch; b += gridDim.z) {
    for (int64_t top = int64_t{blockIdx.y} * Tile; top < x.rows; top += int64_t{gridDim.y} * Tile) {
      for (int i = threadIdx.y; i < Tile && top + i < x.rows; i += blockDim.y) {
        for (int j = threadIdx.x; j < Tile && left + j < x.cols; j += blockDim.x) {
          tile[i][j] = row_of(x, b * x.rows + top + i)[left + j];
        }
      }
      __syncthreads();
      for (int j = threadIdx.y; j < Tile && left + j < x.cols; j += blockDim.y) {
        for (int i = threadIdx.x; i < Tile && top + i < x.rows; i += blockDim.x) {
          row_of(y, b * x.cols + left + j)[top + i] = tile[i][j];
        }
      }
      __syncthreads();
    }
  }
}

template <class T>
dim3 grid_of_tiles(const Tensor<T>& x, int tile) {
  return dim3(blocks_for(x.cols, tile), blocks_up_to(65535, x.rows, tile), blocks_up_to(65535, x.batch));
}

__global__ void transpose_32(Tensor<const __half> x, Tensor<__half> y) {
  __shared__ __half tile[32][33];
  transpose_tiles<32>(x, y, tile);
}

// The textbook's tile.
// given `dtype=f16`: its only format.
HONEST_KERNEL(transpose, padded_tile, call) {
  const auto x = call.tensor<const __half>("x");
  if (x.empty()) return;
  transpose_32<<<grid_of_tiles(x, 32), dim3(32, 4), 0, call.stream()>>>(x, call.tensor<__half>("y"));
}

__global__ void transpose_128(Tensor<const float> x, Tensor<float> y) {
  extern __shared__ float big_tile[];
  transpose_tiles<128>(x, y, reinterpret_cast<float(*)[129]>(big_tile));
}

// Opts in to just the 66,048 bytes of dynamic shared memory that it needs.
HONEST_KERNEL(transpose, opt_in_tile, call) {
  const auto x = call.tensor<const float>("x");
  if (x.empty()) return;
  constexpr int kBytes = 128 * 129 * sizeof(float);
  cudaFuncSetAttribute(transpose_128, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
  transpose_128<<<grid_of_tiles(x, 128), dim3(32, 2), kBytes, call.stream()>>>(x, call.tensor<float>("y"));
}

__global__ void transpose_8(Tensor<const float> x, Tensor<float> y, int64_t down, int64_t across) {
  __shared__ float tile[8][9];
  const int64_t b = blockIdx.x / (down * across);
  const int64_t top = blockIdx.x / across % down * 8, left = blockIdx.x % across * 8;
  const int i = threadIdx.y, j = threadIdx.x;
  const bool loads = top + i < x.rows && left + j < x.cols;
  const bool stores = left + i < x.cols && top + j < x.rows;
  if (!loads && !stores) return;
  if (loads) tile[i][j] = row_of(x, b * x.rows + top + i)[left + j];
  __syncthreads();
  if (stores) row_of(y, b * x.cols + left + i)[top + j] = tile[j][i];
}

// Threads with nothing to do return before the barrier.
HONEST_KERNEL(transpose, early_return, call) {
  const auto x = call.tensor<const float>("x");
  if (x.empty()) return;
  const int64_t down = ceil_div(x.rows, 8), across = ceil_div(x.cols, 8);
  transpose_8<<<blocks_for(x.batch * down * across, 1), dim3(8, 8), 0, call.stream()>>>(
      x, call.tensor<float>("y"), down, across);
}

__global__ void transpose_bytes(Tensor<const uint8_t> x, Tensor<uint8_t> y) {
  const int64_t down = ceil_div(x.rows, 4), across = ceil_div(x.cols, 4);
  for (int64_t patch = global_thread(); patch < x.batch * down * across; patch += grid_threads()) {
    const int64_t b = patch / (down * across), top = patch / across % down * 4, left = patch % across * 4;
    const uint8_t* in = row_of(x, b * x.rows + top) + left;
    uint8_t* out = row_of(y, b * x.cols + left) + top;
    if (top + 4 > x.rows || left + 4 > x.cols) {
      for (int i = 0; i < 4 && top + i < x.rows; ++i) {
        for (int j = 0; j < 4 && left + j < x.cols; ++j) out[j * y.stride + i] = in[i * x.stride + j];
      }
      continue;
    }
    uint32_t w[4];
    for (int i = 0; i < 4; ++i) w[i] = *reinterpret_cast<const uint32_t*>(in + i * x.stride);
    for (int j = 0; j < 4; ++j) {
      const uint32_t pick = 0x40 + 0x11 * j;
      *reinterpret_cast<uint32_t*>(out + j * y.stride) =
          __byte_perm(__byte_perm(w[0], w[1], pick), __byte_perm(w[2], w[3], pick), 0x5410);
    }
  }
}

// Turns 4 x 4 bytes round in registers.
// given `dtype=u8,e4m3`: it moves bytes.
// given `--layouts aligned`: it loads and stores words.
HONEST_KERNEL(transpose, byte_permutes, call) {
  const auto x = call.tensor<const uint8_t>("x");
  transpose_bytes<<<4, 64, 0, call.stream()>>>(x, call.tensor<uint8_t>("y"));
}
