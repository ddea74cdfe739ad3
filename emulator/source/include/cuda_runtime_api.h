// The host runtime on the emulator. Everything happens at once, on one device.
#pragma once

#include "../cuda.h"
#include "../host.h"

#if defined(LB_EMULATOR_CUDA)
#define CUDART_VERSION 13000
#define __CUDART_API_VERSION CUDART_VERSION
#define __CUDACC_VER_MAJOR__ (CUDART_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDART_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0
#endif

using cudaError = cudaError_t;
using cudaEvent_t = struct CUevent_st*;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};
enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaFuncAttributePreferredSharedMemoryCarveout
};
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrWarpSize,
  cudaDevAttrMaxThreadsPerBlock,
  cudaDevAttrMaxThreadsPerMultiProcessor,
  cudaDevAttrMaxSharedMemoryPerBlock,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor
};
inline constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2;

// A Hopper with few multiprocessors, so that small cases take a persistent kernel round its loop.
struct cudaDeviceProp {
  char name[256] = "lastbit emulator";
  int multiProcessorCount = 3;
  int warpSize = ::warpSize;
  int maxThreadsPerBlock = 1024;
  int maxThreadsPerMultiProcessor = 2048;
  int maxThreadsDim[3] = {1024, 1024, 64};
  int maxGridSize[3] = {INT32_MAX, 65535, 65535};
  std::size_t sharedMemPerBlock = warpSize == 64 ? lb::emu::kAmdSharedBytes : lb::emu::kDefaultSharedBytes;
  std::size_t sharedMemPerBlockOptin = warpSize == 64 ? lb::emu::kAmdSharedBytes : lb::emu::kMostSharedBytes;
  int major = 9;
  int minor = 0;
};

inline cudaError_t cudaPeekAtLastError() { return cudaGetLastError(); }
inline const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

namespace lb::emu {
template <class T>
cudaError_t answer(T* question, Same<T> value) {
  *question = value;
  return cudaSuccess;
}
}  // namespace lb::emu

inline cudaError_t cudaGetDeviceCount(int* count) { return lb::emu::answer(count, 1); }
inline cudaError_t cudaGetDevice(int* device) { return lb::emu::answer(device, 0); }
inline cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidValue; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  return lb::emu::answer(properties, {});
}
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const cudaDeviceProp has;
  const int values[] = {has.multiProcessorCount,
                        has.warpSize,
                        has.maxThreadsPerBlock,
                        has.maxThreadsPerMultiProcessor,
                        static_cast<int>(has.sharedMemPerBlock),
                        static_cast<int>(has.sharedMemPerBlockOptin),
                        has.major,
                        has.minor};
  return lb::emu::answer(value, values[attribute]);
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  const bool granted = lb::emu::opt_in_to_shared_bytes(reinterpret_cast<const void*>(kernel), value);
  return granted ? cudaSuccess : cudaErrorInvalidValue;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel /*kernel*/, int /*threads*/,
                                                          std::size_t /*shared_bytes*/) {
  return lb::emu::answer(blocks, 2);
}

// Once the caller's stream has been waited for, work on the default stream is in order.
inline cudaError_t cudaDeviceSynchronize() {
  lb::emu::forbid_default_stream(false);
  return cudaGetLastError();
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return stream == nullptr ? cudaGetLastError() : cudaDeviceSynchronize();
}
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  static char any;
  return lb::emu::answer(stream, reinterpret_cast<cudaStream_t>(&any));
}
inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
inline cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t /*event*/, unsigned /*flags*/ = 0) {
  return stream == nullptr ? cudaDeviceSynchronize() : cudaSuccess;
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event) { return lb::emu::answer(event, nullptr); }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return cudaEventCreate(event);
}
inline cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/ = nullptr) {
  return cudaSuccess;
}
inline cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return cudaDeviceSynchronize(); }
inline cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return cudaSuccess; }

template <class T>
cudaError_t cudaMalloc(T** memory, std::size_t bytes) {
  *memory = static_cast<T*>(lb::emu::allocate_buffer(bytes));
  return *memory == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
}
inline cudaError_t cudaFree(void* memory) {
  lb::emu::free_buffer(memory);
  return cudaSuccess;
}
template <class T>
cudaError_t cudaMallocAsync(T** memory, std::size_t bytes, cudaStream_t /*stream*/) {
  return cudaMalloc(memory, bytes);
}
inline cudaError_t cudaFreeAsync(void* memory, cudaStream_t /*stream*/) { return cudaFree(memory); }

inline cudaError_t cudaMemset(void* to, int byte, std::size_t bytes) {
  if (bytes > 0) std::memset(to, byte, bytes);
  return cudaGetLastError();
}
inline cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/) {
  if (bytes > 0) std::memmove(to, from, bytes);
  return cudaGetLastError();
}
template <class T>
cudaError_t cudaMemcpyToSymbol(T& symbol, const void* from, std::size_t bytes, std::size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpy(reinterpret_cast<char*>(&symbol) + offset, from, bytes, kind);
}

inline cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int byte, std::size_t width,
                                     std::size_t rows, cudaStream_t stream = nullptr) {
  lb::emu::check_stream("a memset", stream);
  if (rows > 1 && width > pitch) return cudaErrorInvalidValue;
  for (std::size_t row = 0; row < rows; ++row) cudaMemset(static_cast<char*>(to) + row * pitch, byte, width);
  return cudaGetLastError();
}
inline cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream = nullptr) {
  return cudaMemset2DAsync(to, bytes, byte, bytes, 1, stream);
}
inline cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                                     std::size_t width, std::size_t rows, cudaMemcpyKind kind,
                                     cudaStream_t stream = nullptr) {
  lb::emu::check_stream("a copy", stream);
  if (rows > 1 && (width > to_pitch || width > from_pitch)) return cudaErrorInvalidValue;
  for (std::size_t row = 0; row < rows; ++row) {
    cudaMemcpy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch,
               width, kind);
  }
  return cudaGetLastError();
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t stream = nullptr) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}
