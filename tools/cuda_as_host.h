// Lets clang-tidy read a file that uses the real CUDA runtime as plain C++. Nothing is built with this.
#pragma once

#include <cuda_runtime.h>
#include <device_launch_parameters.h>

#define LB_EMULATOR 1
#define __launch_bounds__(...)  // The toolkit defines it only for nvcc.

namespace lb::emu {
struct LaunchConfig {
  LaunchConfig(dim3 blocks, dim3 threads, size_t shared_bytes, void* stream);
};
template <class Kernel>
Kernel launcher(LaunchConfig /*config*/, Kernel kernel) {
  return kernel;
}
}  // namespace lb::emu

unsigned __float_as_uint(float value);
float __uint_as_float(unsigned bits);
long long clock64();
template <class Value>
Value __shfl_down_sync(unsigned mask, Value value, unsigned delta, int width = 32);
void __syncthreads();
template <class... Args>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)(Args...));
