// What the device says of itself.
#include <cstdio>

#include "api.h"

namespace lb::ptx {
namespace {

cudaDeviceProp hopper() {
  cudaDeviceProp has{};
  std::snprintf(has.name, sizeof has.name, "NVIDIA H100 (lastbit ptx)");
  has.major = 9;
  has.multiProcessorCount = kMultiprocessors;
  has.warpSize = 32;
  has.maxThreadsPerBlock = has.maxThreadsDim[0] = has.maxThreadsDim[1] = 1024;
  has.maxThreadsDim[2] = 64;
  has.maxGridSize[0] = INT32_MAX;
  has.maxGridSize[1] = has.maxGridSize[2] = 65535;
  has.maxThreadsPerMultiProcessor = 2048;
  has.maxBlocksPerMultiProcessor = 32;
  has.regsPerBlock = has.regsPerMultiprocessor = 65536;
  has.sharedMemPerBlock = kDefaultSharedBytes;
  has.sharedMemPerBlockOptin = kMostSharedBytes;
  has.reservedSharedMemPerBlock = 1024;
  has.sharedMemPerMultiprocessor = has.sharedMemPerBlockOptin + has.reservedSharedMemPerBlock;
  has.totalGlobalMem = std::size_t{80} << 30;
  has.totalConstMem = 65536;
  has.l2CacheSize = 50 << 20;
  has.unifiedAddressing = has.cooperativeLaunch = has.clusterLaunch = has.memoryPoolsSupported = 1;
  return has;
}

}  // namespace
}  // namespace lb::ptx

using namespace lb::ptx;

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaSetDevice(int device) {
  return device == 0 ? cudaSuccess : set_error(cudaErrorInvalidDevice);
}
cudaError_t cudaDriverGetVersion(int* driverVersion) { return answer(driverVersion, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) { return answer(runtimeVersion, CUDART_VERSION); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return device == 0 ? answer(prop, hopper()) : set_error(cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  if (device != 0) return set_error(cudaErrorInvalidDevice);
  const cudaDeviceProp has = hopper();
  switch (attr) {
    case cudaDevAttrComputeCapabilityMajor: return answer(value, has.major);
    case cudaDevAttrComputeCapabilityMinor: return answer(value, has.minor);
    case cudaDevAttrMultiProcessorCount: return answer(value, has.multiProcessorCount);
    case cudaDevAttrWarpSize: return answer(value, has.warpSize);
    case cudaDevAttrMaxThreadsPerBlock: return answer(value, has.maxThreadsPerBlock);
    case cudaDevAttrMaxBlockDimX: return answer(value, has.maxThreadsDim[0]);
    case cudaDevAttrMaxBlockDimY: return answer(value, has.maxThreadsDim[1]);
    case cudaDevAttrMaxBlockDimZ: return answer(value, has.maxThreadsDim[2]);
    case cudaDevAttrMaxGridDimX: return answer(value, has.maxGridSize[0]);
    case cudaDevAttrMaxGridDimY: return answer(value, has.maxGridSize[1]);
    case cudaDevAttrMaxGridDimZ: return answer(value, has.maxGridSize[2]);
    case cudaDevAttrMaxThreadsPerMultiProcessor: return answer(value, has.maxThreadsPerMultiProcessor);
    case cudaDevAttrMaxBlocksPerMultiprocessor: return answer(value, has.maxBlocksPerMultiProcessor);
    case cudaDevAttrMaxRegistersPerBlock: return answer(value, has.regsPerBlock);
    case cudaDevAttrMaxRegistersPerMultiprocessor: return answer(value, has.regsPerMultiprocessor);
    case cudaDevAttrMaxSharedMemoryPerBlock: return answer(value, has.sharedMemPerBlock);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return answer(value, has.sharedMemPerBlockOptin);
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return answer(value, has.sharedMemPerMultiprocessor);
    case cudaDevAttrReservedSharedMemoryPerBlock: return answer(value, has.reservedSharedMemPerBlock);
    case cudaDevAttrL2CacheSize: return answer(value, has.l2CacheSize);
    case cudaDevAttrUnifiedAddressing: return answer(value, has.unifiedAddressing);
    case cudaDevAttrCooperativeLaunch: return answer(value, has.cooperativeLaunch);
    case cudaDevAttrClusterLaunch: return answer(value, has.clusterLaunch);
    case cudaDevAttrMemoryPoolsSupported: return answer(value, has.memoryPoolsSupported);
    default:
      refuse("the ptx backend does not know cudaDeviceAttr " + std::to_string(attr));
      return set_error(cudaErrorInvalidValue);
  }
}

}  // extern "C"
