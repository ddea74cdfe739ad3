// Errors, streams and events.
#include <utility>

#include "api.h"
#include "lastbit/ptx.h"

namespace lb::ptx {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
bool default_stream_is_in_order = true;

bool is_default(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

template <class Handle>
cudaError_t make_handle(Handle* handle) {
  static char any;
  return answer(handle, reinterpret_cast<Handle>(&any));
}

const char* error_name(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "cudaSuccess";
    case cudaErrorInvalidValue: return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation: return "cudaErrorMemoryAllocation";
    case cudaErrorInvalidSymbol: return "cudaErrorInvalidSymbol";
    case cudaErrorMissingConfiguration: return "cudaErrorMissingConfiguration";
    case cudaErrorInvalidDeviceFunction: return "cudaErrorInvalidDeviceFunction";
    case cudaErrorInvalidDevice: return "cudaErrorInvalidDevice";
    case cudaErrorLaunchFailure: return "cudaErrorLaunchFailure";
    case cudaErrorInvalidClusterSize: return "cudaErrorInvalidClusterSize";
    default: return "cudaErrorUnknown";
  }
}

}  // namespace

cudaError_t set_error(cudaError_t error) { return last_error = error; }

cudaError_t call_status() { return call_has_failed() ? set_error(cudaErrorLaunchFailure) : cudaSuccess; }

void check_stream(const char* work, cudaStream_t stream) {
  if (is_default(stream) && !default_stream_is_in_order)
    raise_fault(std::string("wrong stream: ") + work + " is on the default stream, and not on the call's");
}

lb_result run_cuda_call(decltype(lb_subject::run) run, const lb_subject* self, const lb_call* call) {
  if (!has_kernels()) {
    call->explain(call,
                  "the plugin holds no kernel. Those of a shared library go to the real runtime, so link it "
                  "statically");
    return LB_RESULT_UNSUPPORTED;
  }
  last_error = cudaSuccess;
  default_stream_is_in_order = false;
  return run_call(run, self, call);
}

}  // namespace lb::ptx

using namespace lb::ptx;

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) { return error_name(error); }
const char* cudaGetErrorString(cudaError_t error) { return error_name(error); }

cudaError_t cudaDeviceSynchronize() {
  default_stream_is_in_order = true;
  return call_status();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return is_default(stream) ? call_status() : cudaDeviceSynchronize();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t /*event*/, unsigned /*flags*/) {
  return is_default(stream) ? cudaDeviceSynchronize() : call_status();
}

cudaError_t cudaStreamCreate(cudaStream_t* pStream) { return make_handle(pStream); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
  return make_handle(pStream);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned /*flags*/, int /*priority*/) {
  return make_handle(pStream);
}
cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaStreamQuery(cudaStream_t /*stream*/) { return call_status(); }
cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* pCaptureStatus) {
  return answer(pCaptureStatus, cudaStreamCaptureStatusNone);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return make_handle(event); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) { return make_handle(event); }
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/) { return call_status(); }
cudaError_t cudaEventQuery(cudaEvent_t /*event*/) { return call_status(); }
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return cudaDeviceSynchronize(); }
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return cudaSuccess; }

}  // extern "C"

LB_PER_THREAD(cudaStreamSynchronize, _ptsz);
LB_PER_THREAD(cudaStreamWaitEvent, _ptsz);
LB_PER_THREAD(cudaStreamQuery, _ptsz);
LB_PER_THREAD(cudaStreamIsCapturing, _ptsz);
LB_PER_THREAD(cudaEventRecord, _ptsz);
