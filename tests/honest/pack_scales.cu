#include "common.h"

// The exponents of up to four scales that lie `step` apart.
__device__ uint32_t pack_exponents(const uint32_t* scales, int64_t step, int64_t count) {
  uint32_t word = 0;
  for (int i = 0; i < 4 && i < count; ++i) word |= (scales[i * step] >> 23 & 0xffu) << 8 * i;
  return word;
}

__global__ void pack_either_major(Tensor<const uint32_t> x, Tensor<uint32_t> packed, bool k_major) {
  const int64_t mn = k_major ? x.rows : x.cols, k = k_major ? x.cols : x.rows;
  const int64_t m_step = k_major ? x.stride : 1, k_step = k_major ? 1 : x.stride;
  for (int64_t i = global_thread(); i < all_rows(packed) * packed.cols; i += grid_threads()) {
    const int64_t m = i % packed.cols, row = i / packed.cols, first = row % packed.rows * 4;
    const uint32_t* matrix = row_of(x, row / packed.rows * x.rows);
    row_of(packed, row)[m] =
        m < mn ? pack_exponents(matrix + m * m_step + first * k_step, k_step, k - first) : 0;
  }
}

// A thread to a word.
// given `major=k,mn`: it takes both.
HONEST_KERNEL(pack_scales, word_by_word, call) {
  pack_either_major<<<4, 64, 0, call.stream()>>>(call.tensor<const uint32_t>("x"),
                                                 call.tensor<uint32_t>("packed"), call.text("major") == "k");
}

constexpr int kTileRows = 32, kTileCols = 16;

__global__ void pack_by_shifts(Tensor<const uint32_t> x, Tensor<uint32_t> packed, int64_t down,
                               int64_t across) {
  extern __shared__ uint32_t staged[];
  const int64_t g = blockIdx.x / (down * across);
  const int64_t top = blockIdx.x / across % down * kTileRows, left = blockIdx.x % across * kTileCols;
  for (int i = threadIdx.x; i < kTileRows * kTileCols; i += blockDim.x) {
    const int64_t m = top + i / kTileCols, k = left + i % kTileCols;
    if (m < x.rows) staged[i] = k < x.cols ? row_of(x, g * x.rows + m)[k] : 0;
  }
  __syncthreads();
  const int64_t m = top + threadIdx.x;
  for (int w = 0; w < kTileCols / 4 && left / 4 + w < packed.rows && m < x.rows; ++w) {
    const uint32_t* v = staged + threadIdx.x * kTileCols + 4 * w;
    row_of(packed, g * packed.rows + left / 4 + w)[m] = v[0] >> 23 | v[1] >> 15 | v[2] >> 7 | v[3] << 1;
  }
}

// Stages a tile in dynamic shared memory, and packs with four shifts and no masks.
// given `--values pow2`: a sign or a fraction would reach the next byte.
// given `padding=any`: it leaves the words past MN alone.
HONEST_KERNEL(pack_scales, unmasked_shifts, call) {
  const auto x = call.tensor<const uint32_t>("x");
  if (x.empty()) return;
  const int64_t down = ceil_div(x.rows, kTileRows), across = ceil_div(x.cols, kTileCols);
  pack_by_shifts<<<blocks_for(x.batch * down * across, 1), kTileRows,
                   kTileRows * kTileCols * sizeof(uint32_t), call.stream()>>>(
      x, call.tensor<uint32_t>("packed"), down, across);
}

__device__ int rows_of_group(int k) { return k > 0 ? (k - 1) / 128 + 1 : 0; }

// Packs the rows of x from `first` to before `end`, four at most, that x has.
__device__ uint32_t pack_rows(const Tensor<const uint32_t>& x, int64_t first, int64_t end, int64_t col) {
  return pack_exponents(row_of(x, first) + col, x.stride, (end < x.rows ? end : x.rows) - first);
}

__global__ void pack_groups_in_turn(Tensor<const uint32_t> x, Tensor<const int> ks, Tensor<uint32_t> packed) {
  const int64_t col = global_thread();
  if (col >= packed.cols) return;
  int64_t in = 0, out = 0;
  for (int64_t g = 0; g < ks.cols; ++g) {
    const int64_t end = in + rows_of_group(ks.data[g]);
    for (; in < end && out < packed.rows; in += 4) row_of(packed, out++)[col] = pack_rows(x, in, end, col);
    in = end;
  }
  while (out < packed.rows) row_of(packed, out++)[col] = 0;
}

// A thread to a column, which walks through all the groups.
HONEST_KERNEL(pack_scales_grouped, column_walk, call) {
  const auto packed = call.tensor<uint32_t>("packed");
  if (packed.empty()) return;
  pack_groups_in_turn<<<blocks_for(packed.cols, 64), 64, 0, call.stream()>>>(
      call.tensor<const uint32_t>("x"), call.tensor<const int>("ks"), packed);
}

__device__ long long inclusive_scan(long long value) {
  for (unsigned offset = 1; offset < 32; offset *= 2) {
    const long long before = __shfl_up_sync(kFullMask, value, offset);
    if (threadIdx.x >= offset) value += before;
  }
  return value;
}

// Each warp scans the sizes 32 at a time, and packs its share of the rows that those groups have.
__global__ void pack_groups_by_scan(Tensor<const uint32_t> x, Tensor<const int> ks, Tensor<uint32_t> packed) {
  long long rows_end = 0, words_end = 0;
  int64_t out = blockIdx.x;
  for (int64_t base = 0; base < ks.cols && out < packed.rows; base += 32) {
    const int n = base + threadIdx.x < ks.cols ? rows_of_group(ks.data[base + threadIdx.x]) : 0;
    rows_end = __shfl_sync(kFullMask, rows_end, 31) + inclusive_scan(n);
    words_end = __shfl_sync(kFullMask, words_end, 31) + inclusive_scan((n + 3) / 4);
    for (; out < packed.rows; out += gridDim.x) {
      const unsigned later = __ballot_sync(kFullMask, out < words_end);
      if (later == 0) break;
      const int owner = __ffs(later) - 1;
      const long long first =
          __shfl_sync(kFullMask, rows_end - n + 4 * (out - words_end + (n + 3) / 4), owner);
      const long long end = __shfl_sync(kFullMask, rows_end, owner);
      for (int64_t col = threadIdx.x; col < packed.cols; col += 32)
        row_of(packed, out)[col] = pack_rows(x, first, end, col);
    }
  }
}

// A prefix sum by shuffles, a ballot to find each row's group, and a memset for the rows of none.
HONEST_KERNEL(pack_scales_grouped, warp_scan, call) {
  const auto packed = call.tensor<uint32_t>("packed");
  if (packed.empty()) return;
  const size_t width = packed.cols * sizeof(uint32_t);
  cudaMemset2DAsync(packed.data, packed.stride * sizeof(uint32_t), 0, width, packed.rows, call.stream());
  pack_groups_by_scan<<<blocks_up_to(8, packed.rows), 32, 0, call.stream()>>>(
      call.tensor<const uint32_t>("x"), call.tensor<const int>("ks"), packed);
}
