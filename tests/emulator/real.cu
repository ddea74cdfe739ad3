#include "tests/emulator/functions.h"

namespace {

__global__ void evaluate_batch(Group group, uint32_t lower_half, uint64_t* results) {
  const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  results[i] = evaluate(group, i << 16 | lower_half);
}

}  // namespace

void evaluate_on_host(Group group, uint32_t lower_half, uint64_t* results) {
  for (uint32_t i = 0; i < kBatch; ++i) results[i] = evaluate(group, i << 16 | lower_half);
}

bool evaluate_on_gpu(Group group, uint32_t lower_half, uint64_t* results) {
  constexpr int kThreads = 256;
  constexpr size_t kBytes = kBatch * sizeof *results;
  thread_local uint64_t* memory = nullptr;
  thread_local cudaStream_t stream = nullptr;
  if (memory == nullptr &&
      (cudaStreamCreate(&stream) != cudaSuccess || cudaMalloc(&memory, kBytes) != cudaSuccess))
    return false;
  evaluate_batch<<<kBatch / kThreads, kThreads, 0, stream>>>(group, lower_half, memory);
  cudaMemcpyAsync(results, memory, kBytes, cudaMemcpyDeviceToHost, stream);
  return cudaStreamSynchronize(stream) == cudaSuccess && cudaGetLastError() == cudaSuccess;
}
