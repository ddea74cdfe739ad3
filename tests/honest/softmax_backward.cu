#include "common.h"

__global__ void warp_backward(Tensor<const float> y, Tensor<const float> dy, Tensor<float> dx) {
  for (int64_t row = blockIdx.x * blockDim.y + threadIdx.y; row < all_rows(y);
       row += gridDim.x * blockDim.y) {
    const float *p = row_of(y, row), *g = row_of(dy, row);
    float dot = 0.f;
    for (int64_t j = threadIdx.x; j < y.cols; j += 32) dot += p[j] * g[j];
    for (int offset = 16; offset > 0; offset /= 2) dot += __shfl_down_sync(kFullMask, dot, offset);
    dot = __shfl_sync(kFullMask, dot, 0);
    for (int64_t j = threadIdx.x; j < y.cols; j += 32) row_of(dx, row)[j] = p[j] * (g[j] - dot);
  }
}

// The textbook's y * (dy - sum(y * dy)), with a warp to a row.
HONEST_KERNEL(softmax_backward, textbook, call) {
  const auto y = call.tensor<const float>("y");
  if (y.empty()) return;
  warp_backward<<<blocks_up_to(512, all_rows(y), 2), dim3(32, 2), 0, call.stream()>>>(
      y, call.tensor<const float>("dy"), call.tensor<float>("dx"));
}

__global__ void block_backward(Tensor<const bf16> y, Tensor<const bf16> dy, Tensor<bf16> dx, float scale) {
  __shared__ float dot;
  const bf16 *p = row_of(y, blockIdx.x), *g = row_of(dy, blockIdx.x);
  if (threadIdx.x == 0) dot = 0.f;
  __syncthreads();
  if (threadIdx.x >= y.cols) return;
  float partial = 0.f;
  for (int64_t j = threadIdx.x; j < y.cols; j += blockDim.x) partial += float(p[j]) * float(g[j]);
  atomicAdd(&dot, partial);
  __syncthreads();
  for (int64_t j = threadIdx.x; j < y.cols; j += blockDim.x) {
    row_of(dx, blockIdx.x)[j] = bf16(scale * (float(p[j]) * float(g[j]) - float(p[j]) * dot));
  }
}

// y * dy - y * sum, which a block adds up with atomics in shared memory once its spare threads have left.
// given `dtype=bf16`: its only format.
// given `scale=1,0.125,0.08838835,3`: it takes a scale.
HONEST_KERNEL(softmax_backward, shared_atomics, call) {
  const auto y = call.tensor<const bf16>("y");
  if (y.empty()) return;
  block_backward<<<blocks_for(all_rows(y), 1), threads_for(y.cols, 128), 0, call.stream()>>>(
      y, call.tensor<const bf16>("dy"), call.tensor<bf16>("dx"), call.real("scale"));
}

__global__ void pointwise_backward(Tensor<const __half> y, Tensor<const __half> dy,
                                   Tensor<const float> dp_sum, Tensor<__half> dx, float scale, float keep) {
  for (int64_t i = global_thread(); i < all_rows(y) * y.cols; i += grid_threads()) {
    const int64_t row = i / y.cols, j = i % y.cols;
    const float p = __half2float(row_of(y, row)[j]);
    const float g = signbit(p) ? 0.f : __half2float(row_of(dy, row)[j]) / keep;
    const float d = row_of(dp_sum, row / y.rows)[row % y.rows];
    row_of(dx, row)[j] = __float2half(p == 0.f ? 0.f : fabsf(p) * (g - d) * scale);
  }
}

// As in flash attention: the row's sum is given, and a sign bit marks what was dropped.
// given `dtype=f16`: its only format.
// given `dp_sum=1`: it does not add up rows.
// given `dropout=0,0.1,0.5 scale=1,0.125,0.08838835`: it takes these.
HONEST_KERNEL(softmax_backward, given_sum, call) {
  pointwise_backward<<<4, 64, 0, call.stream()>>>(
      call.tensor<const __half>("y"), call.tensor<const __half>("dy"), call.tensor<const float>("dp_sum"),
      call.tensor<__half>("dx"), call.real("scale"), 1.f - call.real("dropout"));
}
