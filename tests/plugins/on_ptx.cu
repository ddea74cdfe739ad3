// Casts from f32 to bf16 that only the PTX executor can run with no GPU. LB_TEST_KERNEL names one.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <lastbit/wrap.h>

#include <cstdlib>
#include <cub/device/device_reduce.cuh>

namespace {

using In = lb::CallTensor<const float>;
using Out = lb::CallTensor<__nv_bfloat16>;

__constant__ int first_column;

// A block takes a row. It casts from `first_column` to `*cols`.
__global__ void cast_rows(In x, Out y, const int* cols) {
  for (int col = first_column + threadIdx.x; col < *cols; col += blockDim.x) {
    if (col == 123456789) {
      printf("no row is this long\n");
    }
    y.data[blockIdx.x * y.stride + col] = __float2bfloat16(x.data[blockIdx.x * x.stride + col]);
  }
}

// The second block casts what the first has staged.
__global__ void cast_in_two_steps(In x, Out y, float* staged) {
  for (int64_t i = threadIdx.x; blockIdx.x == 0 && i < x.rows * x.cols; i += blockDim.x)
    staged[i] = x.data[i / x.cols * x.stride + i % x.cols];
  cooperative_groups::this_grid().sync();
  for (int64_t i = threadIdx.x; blockIdx.x == 1 && i < x.rows * x.cols; i += blockDim.x)
    y.data[i / x.cols * y.stride + i % x.cols] = __float2bfloat16(staged[i]);
}

__global__ void fill_ones(int* ones) { ones[blockIdx.x] = 1; }

// The product needs 25 bits, so the difference is 0 unless ptxas fuses the two.
__global__ void spoil_if_fused(Out y, float a, float square) {
  float difference;
  asm("{ .reg .f32 product; mul.f32 product, %1, %1; sub.f32 %0, product, %2; }"
      : "=f"(difference)
      : "f"(a), "f"(square));
  if (difference != 0) y.data[0] = __ushort_as_bfloat16(__bfloat16_as_ushort(y.data[0]) ^ 0x4000);
}

__global__ void average_bytes() { asm volatile("{ .reg .u32 r; vavrg4.u32.u32.u32 r, r, r, r; }"); }

void require(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

template <class T>
struct DeviceArray {
  T* data = nullptr;

  explicit DeviceArray(std::size_t count) { require(cudaMalloc(&data, count * sizeof(T))); }
  ~DeviceArray() { cudaFree(data); }
};

// By a device-wide reduction of CUB's.
void count_columns(int cols, int* count, cudaStream_t stream) {
  const DeviceArray<int> ones(cols);
  fill_ones<<<cols, 1, 0, stream>>>(ones.data);
  std::size_t bytes = 0;
  require(cub::DeviceReduce::Sum(nullptr, bytes, ones.data, count, cols, stream));
  const DeviceArray<char> storage(bytes);
  require(cub::DeviceReduce::Sum(storage.data, bytes, ones.data, count, cols, stream));
}

}  // namespace

LASTBIT_KERNEL(cast, call) {
  const std::string kernel = std::getenv("LB_TEST_KERNEL");
  auto x = call.tensor<const float>("x");
  auto y = call.tensor<__nv_bfloat16>("y");
  if (x.empty() || kernel == "nothing") return;
  cudaStream_t stream = call.stream();
  if (kernel == "grid_sync") {
    DeviceArray<float> staged(x.rows * x.cols);
    void* arguments[] = {&x, &y, &staged.data};
    return require(
        cudaLaunchCooperativeKernel(reinterpret_cast<void*>(cast_in_two_steps), 2, 64, arguments, 0, stream));
  }

  const int cols = static_cast<int>(x.cols);
  const int first = kernel == "late_start" ? 1 : 0;
  const DeviceArray<int> count(1);
  require(cudaMemcpyToSymbolAsync(first_column, &first, sizeof first, 0, cudaMemcpyHostToDevice, stream));
  if (kernel == "cub") {
    count_columns(cols, count.data, stream);
  } else {
    require(cudaMemcpyAsync(count.data, &cols, sizeof cols, cudaMemcpyHostToDevice, stream));
  }
  if (kernel == "long_memset") cudaMemsetAsync(count.data, 0, 5, stream);
  if (kernel == "host_reads_input") static_cast<void>(*static_cast<const volatile float*>(x.data));
  if (kernel == "opted_in")
    require(cudaFuncSetAttribute(cast_rows, cudaFuncAttributeMaxDynamicSharedMemorySize, 100'000));
  const int shared_bytes = kernel == "opted_in" || kernel == "not_opted_in" ? 100'000 : 0;
  cast_rows<<<x.rows, 64, shared_bytes, kernel == "default_stream" ? nullptr : stream>>>(
      x, y, kernel == "host_pointer" ? &cols : count.data);
  if (kernel == "fusion") spoil_if_fused<<<1, 1, 0, stream>>>(y, 4097, 4097.0F * 4097.0F);
  if (kernel == "unknown_instruction") average_bytes<<<1, 1, 0, stream>>>();
}
