#include <memory>
#include <stdexcept>

#include "examples/gemm_epilogue/device.h"

namespace {

void require(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace

std::string open_device(const std::string& /*argument*/) {
  cudaDeviceProp properties{};
  return cudaGetDeviceProperties(&properties, 0) == cudaSuccess ? properties.name : "";
}

void run_on_device(const std::vector<std::span<std::byte>>& buffers,
                   const std::function<void(const std::vector<void*>&)>& launch) {
  std::vector<void*> addresses(buffers.size());
  std::vector<std::shared_ptr<void>> owners;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    require(cudaMalloc(&addresses[i], buffers[i].size()));
    owners.emplace_back(addresses[i], cudaFree);
    require(cudaMemcpy(addresses[i], buffers[i].data(), buffers[i].size(), cudaMemcpyHostToDevice));
  }
  launch(addresses);
  require(cudaGetLastError());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    require(cudaMemcpy(buffers[i].data(), addresses[i], buffers[i].size(), cudaMemcpyDeviceToHost));
  }
}
