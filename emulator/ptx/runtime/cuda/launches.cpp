// Launches, and the attributes of kernels.
#include <algorithm>
#include <cstring>

#include "api.h"

namespace lb::ptx {
namespace {

constexpr int kBlocksPerMultiprocessor = 2;

// Of each launch in triple chevrons whose arguments are being evaluated.
thread_local std::vector<cudaLaunchConfig_t> configurations;

cudaError_t refuse_launch(cudaError_t error, const std::string& reason) {
  raise_fault("launch refused: " + reason);
  return set_error(error);
}

template <class Work>
cudaError_t with_function(const void* stub, const Work& work) {
  Function* function = find_function(stub);
  return function == nullptr ? set_error(cudaErrorInvalidDeviceFunction) : work(*function);
}

cudaError_t start(const Function& function, const cudaLaunchConfig_t& config, void** arguments) {
  const Kernel& kernel = *function.kernel;
  Launch shape;
  shape.grid = {config.gridDim.x, config.gridDim.y, config.gridDim.z};
  shape.block = {config.blockDim.x, config.blockDim.y, config.blockDim.z};
  shape.dynamic_shared_bytes = config.dynamicSmemBytes;
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == cudaLaunchAttributeClusterDimension)
      shape.cluster = {attribute.val.clusterDim.x, attribute.val.clusterDim.y, attribute.val.clusterDim.z};
    if (attribute.id == cudaLaunchAttributeCooperative) shape.is_cooperative = attribute.val.cooperative != 0;
  }
  // It is no fault: a launcher may try a size, and do without.
  if (shape.cluster.count() > static_cast<std::uint64_t>(function.most_cluster_blocks))
    return set_error(cudaErrorInvalidClusterSize);
  if (config.dynamicSmemBytes > static_cast<std::size_t>(function.most_dynamic_shared_bytes)) {
    return refuse_launch(
        cudaErrorInvalidValue,
        "the kernel asks for " + std::to_string(config.dynamicSmemBytes) +
            " bytes of dynamic shared memory, and " +
            (function.asked_for_shared_bytes ? "cudaFuncSetAttribute gave it "
                                             : "without cudaFuncSetAttribute for this kernel a GPU gives ") +
            std::to_string(function.most_dynamic_shared_bytes));
  }
  check_stream("a launch", config.stream);

  std::vector<std::byte> packed(kernel.parameter_bytes);
  for (const Parameter& parameter : kernel.parameters)
    std::memcpy(packed.data() + parameter.offset, *arguments++, parameter.bytes);
  shape.arguments = packed;
  const bool ran = launch(function.module, kernel, shape).status == Result::Status::ok;
  return ran ? cudaSuccess : set_error(cudaErrorLaunchFailure);
}

}  // namespace
}  // namespace lb::ptx

using namespace lb::ptx;

extern "C" {

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  return with_function(func, [&](const Function& function) { return start(function, *config, args); });
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                             cudaStream_t stream) {
  const cudaLaunchConfig_t config{gridDim, blockDim, sharedMem, stream, nullptr, 0};
  return cudaLaunchKernelExC(&config, func, args);
}

cudaError_t cudaLaunchCooperativeKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                                        size_t sharedMem, cudaStream_t stream) {
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config{gridDim, blockDim, sharedMem, stream, &cooperative, 1};
  return cudaLaunchKernelExC(&config, func, args);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream, nullptr, 0});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void* stream) {
  if (configurations.empty()) return set_error(cudaErrorMissingConfiguration);
  const cudaLaunchConfig_t config = configurations.back();
  configurations.pop_back();
  *grid = config.gridDim;
  *block = config.blockDim;
  *shared_bytes = config.dynamicSmemBytes;
  return answer(static_cast<cudaStream_t*>(stream), config.stream);
}

// A kernel's handle is the address of its stub.
cudaError_t __cudaGetKernel(const void** handle, const void* stub) { return answer(handle, stub); }

cudaError_t __cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return with_function(func, [&](const Function& function) {
    cudaFuncAttributes has{};
    has.sharedSizeBytes = function.static_shared_bytes;
    has.maxDynamicSharedSizeBytes = function.most_dynamic_shared_bytes;
    has.maxThreadsPerBlock = static_cast<int>(function.kernel->most_threads);
    has.numRegs = 32;  // Only ptxas knows.
    has.ptxVersion = function.module->target();
    has.binaryVersion = 90;
    return answer(attr, has);
  });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return with_function(func, [&](Function& function) {
    if (attr == cudaFuncAttributeNonPortableClusterSizeAllowed)
      function.most_cluster_blocks = value != 0 ? kMostClusterBlocks : kPortableClusterBlocks;
    if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    if (value < 0 || value > kMostSharedBytes - function.static_shared_bytes)
      return set_error(cudaErrorInvalidValue);
    function.most_dynamic_shared_bytes = value;
    function.asked_for_shared_bytes = true;
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* /*func*/, cudaFuncCache /*cacheConfig*/) {
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, const void* func, int /*blockSize*/,
                                                          size_t dynamicSMemSize) {
  return with_function(func, [&](const Function& function) {
    const std::size_t bytes = std::max<std::size_t>(function.static_shared_bytes + dynamicSMemSize, 1);
    return answer(numBlocks, std::min<std::size_t>(kBlocksPerMultiprocessor, kMostSharedBytes / bytes));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func,
                                                                   int blockSize, size_t dynamicSMemSize,
                                                                   unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize, dynamicSMemSize);
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* clusterSize, const void* func,
                                                 const cudaLaunchConfig_t* /*launchConfig*/) {
  return with_function(
      func, [&](const Function& function) { return answer(clusterSize, function.most_cluster_blocks); });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* numClusters, const void* /*func*/,
                                           const cudaLaunchConfig_t* /*launchConfig*/) {
  return answer(numClusters, kMultiprocessors);
}

}  // extern "C"

LB_PER_THREAD(cudaLaunchKernel, _ptsz);
LB_PER_THREAD(cudaLaunchKernelExC, _ptsz);
LB_PER_THREAD(cudaLaunchCooperativeKernel, _ptsz);
LB_PER_THREAD(__cudaLaunchKernel, _ptsz);
