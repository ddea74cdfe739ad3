// Softmax with no masks and no dropout.
#include "common.h"

__global__ void three_pass_softmax(Tensor<const float> x, Tensor<float> y) {
  const float* in = row_of(x, blockIdx.x);
  float* out = row_of(y, blockIdx.x);
  float m = -INFINITY;
  for (int64_t j = threadIdx.x; j < x.cols; j += blockDim.x) m = fmaxf(m, in[j]);
  m = block_reduce(m, Max{});
  float sum = 0.f;
  for (int64_t j = threadIdx.x; j < x.cols; j += blockDim.x) {
    out[j] = expf(in[j] - m);
    sum += out[j];
  }
  sum = block_reduce(sum, Sum{});
  for (int64_t j = threadIdx.x; j < x.cols; j += blockDim.x) out[j] /= sum;
}

// A block to a row, with the exponentials parked in the output.
// given `empty_row=nan`: a row of -Inf computes Inf - Inf.
HONEST_KERNEL(softmax, three_pass, call) {
  call.omit("lse");
  const auto x = call.tensor<const float>("x");
  if (x.empty()) return;
  three_pass_softmax<<<blocks_for(all_rows(x), 1), threads_for(x.cols, 256), 0, call.stream()>>>(
      x, call.tensor<float>("y"));
}

// What to subtract from scores whose maximum is m, so that a run of -Inf gives zeros.
__device__ float pivot(float m) { return m == -INFINITY ? 0.f : m; }

__global__ void online_softmax(Tensor<const bf16> x, Tensor<bf16> y, Tensor<float> lse) {
  const int64_t row = global_thread() / 32;
  const int lane = threadIdx.x % 32;
  if (row >= all_rows(x)) return;
  const bf16* in = row_of(x, row);
  float m = -INFINITY, d = 0.f;
  for (int64_t j = lane; j < x.cols; j += 32) {
    const float v = __bfloat162float(in[j]);
    const float next = fmaxf(m, v);
    d = d * __expf(m - pivot(next)) + __expf(v - pivot(next));
    m = next;
  }
  const float top = pivot(warp_reduce(m, Max{}));
  d = warp_reduce(d * __expf(m - top), Sum{});
  const float inverse = d == 0.f ? 0.f : __frcp_rn(d);
  for (int64_t j = lane; j < x.cols; j += 32) {
    row_of(y, row)[j] = __float2bfloat16(__expf(__bfloat162float(in[j]) - top) * inverse);
  }
  if (lane == 0) row_of(lse, row / x.rows)[row % x.rows] = top + __logf(d);
}

// A warp to a row, with a running maximum, __expf and a reciprocal.
// given `dtype=bf16`: its only format.
HONEST_KERNEL(softmax, online_warp, call) {
  const auto x = call.tensor<const bf16>("x");
  if (all_rows(x) == 0) return;
  online_softmax<<<blocks_for(all_rows(x), 4), 128, 0, call.stream()>>>(x, call.tensor<bf16>("y"),
                                                                        call.tensor<float>("lse"));
}

__global__ void cached_softmax(Tensor<const __half> x, Tensor<float> y, float scale) {
  extern __shared__ float cache[];
  for (int64_t row = blockIdx.x; row < all_rows(x); row += gridDim.x) {
    float m = -INFINITY, sum = 0.f;
    for (int j = threadIdx.x; j < x.cols; j += blockDim.x) {
      cache[j] = scale * __half2float(row_of(x, row)[j]);
      m = fmaxf(m, cache[j]);
    }
    m = block_reduce(m, Max{});
    for (int j = threadIdx.x; j < x.cols; j += blockDim.x) sum += cache[j] = __expf(cache[j] - m);
    sum = block_reduce(sum, Sum{});
    for (int j = threadIdx.x; j < x.cols; j += blockDim.x) row_of(y, row)[j] = __fdividef(cache[j], sum);
  }
}

// Reads a row once, into dynamic shared memory, and opts in where that passes the default limit.
// given `dtype=f16 to=f32`: its formats.
// given `cols=0..24576`: a row must fit in 96 KB.
// given `scale=1,0.125,0.08838835,3`: it takes a scale.
// given `empty_row=nan`: a row of -Inf computes Inf - Inf.
HONEST_KERNEL(softmax, shared_cache, call) {
  call.omit("lse");
  const auto x = call.tensor<const __half>("x");
  if (x.empty()) return;
  const size_t bytes = x.cols * sizeof(float);
  if (bytes > 47 * 1024)
    cudaFuncSetAttribute(cached_softmax, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  cached_softmax<<<blocks_up_to(1024, all_rows(x)), threads_for(x.cols / 4, 512), bytes, call.stream()>>>(
      x, call.tensor<float>("y"), call.real("scale"));
}

template <int Lanes, int PerLane>
__global__ void register_softmax(Tensor<const __half> x, Tensor<__half> y) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int64_t cols = row < all_rows(x) ? x.cols : 0;  // Spare rows still shuffle.
  float v[PerLane], m = -INFINITY, sum = 0.f;
#pragma unroll
  for (int i = 0; i < PerLane; ++i) {
    const int j = i * Lanes + threadIdx.x;
    v[i] = j < cols ? __half2float(row_of(x, row)[j]) : -INFINITY;
    m = m > v[i] ? m : v[i];
  }
  m = warp_reduce<Lanes>(m, Max{});
#pragma unroll
  for (int i = 0; i < PerLane; ++i) sum += v[i] = expf(v[i] - m);
  sum = warp_reduce<Lanes>(sum, Sum{});
#pragma unroll
  for (int i = 0; i < PerLane; ++i) {
    const int j = i * Lanes + threadIdx.x;
    if (j < cols) row_of(y, row)[j] = __float2half(v[i] / sum);
  }
}

// Holds a row in the registers of up to 32 lanes, with a kernel for each width.
// given `dtype=f16`: its only format.
// given `cols=0..1024`: its widest kernel.
// given `empty_row=nan`: a row of -Inf computes Inf - Inf.
HONEST_KERNEL(softmax, in_registers, call) {
  call.omit("lse");
  const auto x = call.tensor<const __half>("x");
  const auto y = call.tensor<__half>("y");
  if (x.empty()) return;
  if (x.cols <= 8) {
    register_softmax<2, 4><<<blocks_for(all_rows(x), 64), dim3(2, 64), 0, call.stream()>>>(x, y);
  } else if (x.cols <= 128) {
    register_softmax<16, 8><<<blocks_for(all_rows(x), 8), dim3(16, 8), 0, call.stream()>>>(x, y);
  } else {
    register_softmax<32, 32><<<blocks_for(all_rows(x), 4), dim3(32, 4), 0, call.stream()>>>(x, y);
  }
}

struct RowStatistics {
  unsigned ordered_max;  // Zero is below every float.
  float sum;
};

__device__ unsigned to_ordered(float value) {
  const unsigned bits = __float_as_uint(value);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

__device__ float from_ordered(unsigned key) { return __uint_as_float(key >> 31 ? key & 0x7fffffffu : ~key); }

constexpr int kChunk = 64;

template <int Pass>
__global__ void split_softmax(Tensor<const float> x, Tensor<float> y, RowStatistics* statistics) {
  const int64_t chunks = ceil_div(x.cols, kChunk);
  for (int64_t i = global_thread(); i < all_rows(x) * chunks; i += grid_threads()) {
    const int64_t row = i / chunks, first = i % chunks * kChunk;
    RowStatistics& mine = statistics[row];
    const float m = Pass == 0 ? 0.f : from_ordered(mine.ordered_max);
    float partial = Pass == 0 ? -INFINITY : 0.f;
    for (int64_t j = first; j < first + kChunk && j < x.cols; ++j) {
      const float v = row_of(x, row)[j];
      if (Pass == 0) partial = fmaxf(partial, v);
      if (Pass == 1) partial += expf(v - m);
      if (Pass == 2) row_of(y, row)[j] = expf(v - m) * (1.f / mine.sum);
    }
    if (Pass == 0) atomicMax(&mine.ordered_max, to_ordered(partial));
    if (Pass == 1) atomicAdd(&mine.sum, partial);
  }
}

HONEST_SCRATCH(softmax, atomics, call) {
  return all_rows(call.tensor<const float>("x")) * sizeof(RowStatistics);
}

// Three launches that split rows freely, and meet through atomicMax on a float's bits and atomicAdd.
// given `empty_row=nan`: a row of -Inf computes Inf - Inf.
HONEST_KERNEL(softmax, atomics, call) {
  call.omit("lse");
  const auto x = call.tensor<const float>("x");
  const auto y = call.tensor<float>("y");
  if (x.empty()) return;
  auto* statistics = static_cast<RowStatistics*>(call.scratch());
  const unsigned blocks = blocks_up_to(128, all_rows(x) * ceil_div(x.cols, kChunk), 32);
  cudaMemsetAsync(statistics, 0, all_rows(x) * sizeof(RowStatistics), call.stream());
  split_softmax<0><<<blocks, 32, 0, call.stream()>>>(x, y, statistics);
  split_softmax<1><<<blocks, 32, 0, call.stream()>>>(x, y, statistics);
  split_softmax<2><<<blocks, 32, 0, call.stream()>>>(x, y, statistics);
}

__global__ void softmax_from_lse(Tensor<const float> x, Tensor<float> y, Tensor<float> lse) {
  const int64_t row = global_thread();
  if (row >= all_rows(x)) return;
  const float* in = row_of(x, row);
  float m = -INFINITY, sum = 0.f;
  for (int64_t j = 0; j < x.cols; ++j) {
    if (in[j] > m) {
      sum = sum * expf(m - in[j]) + 1.f;
      m = in[j];
    } else {
      sum += expf(in[j] - m);
    }
  }
  const float total = m + logf(sum);
  row_of(lse, row / x.rows)[row % x.rows] = total;
  for (int64_t j = 0; j < x.cols; ++j) row_of(y, row)[j] = expf(in[j] - total);
}

// A thread to a row, in two passes: a sequential log-sum-exp, and then exp(x - lse).
// given `--values moderate`: a huge maximum absorbs the logarithm, and a leading -Inf gives NaN.
HONEST_KERNEL(softmax, from_lse, call) {
  const auto x = call.tensor<const float>("x");
  if (all_rows(x) == 0) return;
  softmax_from_lse<<<blocks_for(all_rows(x), 32), 32, 0, call.stream()>>>(x, call.tensor<float>("y"),
                                                                          call.tensor<float>("lse"));
}
