// Allocations, copies and memsets.
#include "api.h"

namespace lb::ptx {
namespace {

cudaError_t allocate_into(void** data, std::size_t bytes, bool host_may_touch) {
  void* made = allocate(bytes, host_may_touch);
  return made == nullptr ? set_error(cudaErrorMemoryAllocation) : answer(data, made);
}

// Null, with the error set, unless the variable has these bytes.
char* within_variable(const void* symbol, std::size_t offset, std::size_t bytes) {
  const Variable* variable = find_variable(symbol);
  if (variable != nullptr && bytes <= variable->bytes && offset <= variable->bytes - bytes)
    return static_cast<char*>(variable->data) + offset;
  set_error(variable == nullptr ? cudaErrorInvalidSymbol : cudaErrorInvalidValue);
  return nullptr;
}

}  // namespace
}  // namespace lb::ptx

using namespace lb::ptx;

extern "C" {

cudaError_t cudaMalloc(void** devPtr, size_t size) { return allocate_into(devPtr, size, false); }
cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t /*hStream*/) {
  return cudaMalloc(devPtr, size);
}
cudaError_t cudaMallocHost(void** ptr, size_t size) { return allocate_into(ptr, size, true); }
cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  return cudaMallocHost(pHost, size);
}
cudaError_t cudaMallocManaged(void** devPtr, size_t size, unsigned /*flags*/) {
  return cudaMallocHost(devPtr, size);
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned /*flags*/) {
  return is_device_memory(pHost) ? answer(pDevice, pHost) : set_error(cudaErrorInvalidValue);
}

cudaError_t cudaFree(void* devPtr) {
  return devPtr == nullptr || release(devPtr) ? cudaSuccess : set_error(cudaErrorInvalidValue);
}
cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t /*hStream*/) { return cudaFree(devPtr); }
cudaError_t cudaFreeHost(void* ptr) { return cudaFree(ptr); }

cudaError_t cudaMemcpy2D(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
  if (width == 0 || height == 0) return call_status();
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  if (width > dpitch || width > spitch || (to_device && !is_device_memory(dst)) ||
      (from_device && !is_device_memory(src)))
    return set_error(cudaErrorInvalidValue);
  copy({dst, dpitch}, {src, spitch}, width, height);
  return call_status();
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  check_stream("a copy", stream);
  return cudaMemcpy2D(dst, dpitch, src, spitch, width, height, kind);
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return cudaMemcpy2D(dst, count, src, count, count, 1, kind);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(dst, count, src, count, count, 1, kind, stream);
}

cudaError_t cudaMemset2D(void* devPtr, size_t pitch, int value, size_t width, size_t height) {
  if (width == 0 || height == 0) return call_status();
  if ((height > 1 && width > pitch) || !is_device_memory(devPtr)) return set_error(cudaErrorInvalidValue);
  fill({devPtr, pitch}, value, width, height);
  return call_status();
}

cudaError_t cudaMemset2DAsync(void* devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  check_stream("a memset", stream);
  return cudaMemset2D(devPtr, pitch, value, width, height);
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return cudaMemset2D(devPtr, count, value, count, 1);
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return cudaMemset2DAsync(devPtr, count, value, count, 1, stream);
}

cudaError_t cudaGetSymbolAddress(void** devPtr, const void* symbol) {
  char* data = within_variable(symbol, 0, 0);
  return data == nullptr ? cudaPeekAtLastError() : answer(devPtr, data);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* src, size_t count, size_t offset,
                               cudaMemcpyKind kind) {
  char* data = within_variable(symbol, offset, count);
  return data == nullptr ? cudaPeekAtLastError() : cudaMemcpy(data, src, count, kind);
}

cudaError_t cudaMemcpyFromSymbol(void* dst, const void* symbol, size_t count, size_t offset,
                                 cudaMemcpyKind kind) {
  const char* data = within_variable(symbol, offset, count);
  return data == nullptr ? cudaPeekAtLastError() : cudaMemcpy(dst, data, count, kind);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* src, size_t count, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  check_stream("a copy", stream);
  return cudaMemcpyToSymbol(symbol, src, count, offset, kind);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* dst, const void* symbol, size_t count, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  check_stream("a copy", stream);
  return cudaMemcpyFromSymbol(dst, symbol, count, offset, kind);
}

}  // extern "C"

LB_PER_THREAD(cudaMallocAsync, _ptsz);
LB_PER_THREAD(cudaFreeAsync, _ptsz);
LB_PER_THREAD(cudaMemcpy, _ptds);
LB_PER_THREAD(cudaMemcpy2D, _ptds);
LB_PER_THREAD(cudaMemcpyAsync, _ptsz);
LB_PER_THREAD(cudaMemcpy2DAsync, _ptsz);
LB_PER_THREAD(cudaMemset, _ptds);
LB_PER_THREAD(cudaMemset2D, _ptds);
LB_PER_THREAD(cudaMemsetAsync, _ptsz);
LB_PER_THREAD(cudaMemset2DAsync, _ptsz);
LB_PER_THREAD(cudaMemcpyToSymbol, _ptds);
LB_PER_THREAD(cudaMemcpyFromSymbol, _ptds);
LB_PER_THREAD(cudaMemcpyToSymbolAsync, _ptsz);
LB_PER_THREAD(cudaMemcpyFromSymbolAsync, _ptsz);
