// device.h, for whichever of the two this file is compiled for.
#include <memory>
#include <stdexcept>

#include "examples/gemm_epilogue/device.h"

#if defined(LB_EMULATOR)

namespace {

int lanes = 0;
std::uint64_t schedule = 0;

}  // namespace

std::string open_device(const std::string& argument) {
  if (argument != "32" && argument != "64") throw std::runtime_error("give the warp width: 32 or 64");
  lanes = std::stoi(argument);
  return "the " + argument + "-lane emulator";
}

void run_on_device(const std::vector<std::span<std::byte>>& buffers,
                   const std::function<void(const std::vector<void*>&)>& launch) {
  std::vector<void*> addresses;
  addresses.reserve(buffers.size());
  for (const std::span<std::byte> buffer : buffers) addresses.push_back(buffer.data());
  lb::emu::reset(lanes, schedule++);  // Another order of threads each time.
  launch(addresses);
  if (lb::emu::fault() != nullptr) throw std::runtime_error(lb::emu::fault());
}

#else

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

#endif
