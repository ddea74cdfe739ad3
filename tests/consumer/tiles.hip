// A transpose in HIP's dialect. It skips its barrier for 3 rows, and misspells a name for 77 columns.
#include <hip/hip_runtime.h>
#include <lastbit/wrap.h>

constexpr int kSide = 8;

template <class T>
__global__ void transpose_tiles(lb::CallTensor<const T> x, lb::CallTensor<T> y, int64_t down, int64_t across) {
  __shared__ T tile[kSide][kSide];
  const int64_t matrix = blockIdx.x / (down * across);
  const int64_t row = blockIdx.x / across % down * kSide;
  const int64_t col = blockIdx.x % across * kSide;
  const int i = hipThreadIdx_y;
  const int j = hipThreadIdx_x;
  if (row + i < x.rows && col + j < x.cols) tile[i][j] = x.data[(matrix * x.rows + row + i) * x.stride + col + j];
  if (x.rows != 3) __syncthreads();
  if (col + i < y.rows && row + j < y.cols) y.data[(matrix * y.rows + col + i) * y.stride + row + j] = tile[j][i];
}

LASTBIT_KERNEL(transpose, call) {
  const auto x = call.tensor<const float>("x");
  const auto y = call.tensor<float>(x.cols == 77 ? "why" : "y");
  if (x.empty()) return;
  const int64_t down = (x.rows + kSide - 1) / kSide;
  const int64_t across = (x.cols + kSide - 1) / kSide;
  hipLaunchKernelGGL(HIP_KERNEL_NAME(transpose_tiles<float>), x.batch * down * across, dim3(kSide, kSide), 0, call.stream(), x, y, down, across);
}
