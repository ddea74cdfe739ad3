// The `cuda` or `hip` backend: our kernels, and the device table that users' plugins can borrow.
#include <cstdio>

#include "kernels/common/runtime.h"
#include "kernels/plugin/adapter.h"

namespace lb::plugin {
namespace {

using Stream = LB_GPU(Stream_t);
using Graph = LB_GPU(GraphExec_t);

const char* message(LB_GPU(Error_t) error) {
  if (error == LB_GPU(Success)) return nullptr;
  // Or the next launch would take a refused allocation, or a failed capture, for its own error.
  static_cast<void>(LB_GPU(GetLastError)());
  return LB_GPU(GetErrorString)(error);
}

#define LB_TRY(call) \
  if (const char* failure = message(call)) return failure

constexpr int kCopyThreads = 256;

__global__ void copy_vectors(uint4* to, const uint4* from, std::size_t count) {
  const std::size_t index = std::size_t{blockIdx.x} * kCopyThreads + threadIdx.x;
  if (index < count) to[index] = from[index];
}

__device__ long long cycle_count() {
#if defined(__HIP__)
  return static_cast<long long>(__builtin_readcyclecounter());
#else
  return clock64();
#endif
}

__device__ void wait_for(long long cycles) {
  // Step by step, since the counter of AMD's RDNA3 has 20 bits, and wraps many times in one delay.
  for (long long before = cycle_count(); cycles > 0;) {
    const long long now = cycle_count();
    if (now > before) cycles -= now - before;
    before = now;
  }
}

constexpr int kLateThreads = 1024;

// One block, which keeps the copies in order and leaves the rest of the GPU to whatever does not wait.
__global__ void __launch_bounds__(kLateThreads)
    wait_and_copy(long long cycles, const lb_copy* copies, std::size_t count) {
#if defined(__CUDA_ARCH__) && \
    __CUDA_ARCH__ >= 900  // In a portable build too: the next kernel may be a user's.
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  if (threadIdx.x == 0) wait_for(cycles);
  for (std::size_t index = 0; index < count; ++index) {
    __syncthreads();
    auto* to = static_cast<uint8_t*>(copies[index].to);
    const auto* from = static_cast<const uint8_t*>(copies[index].from);
    const std::size_t bytes = copies[index].bytes;
    const std::size_t head =
        lesser<std::size_t>(-reinterpret_cast<std::uintptr_t>(to) % sizeof(uint4), bytes);
    const std::size_t tail = bytes - (bytes - head) % sizeof(uint4);
    if (threadIdx.x < head) to[threadIdx.x] = from[threadIdx.x];
    for (std::size_t at = head + threadIdx.x * sizeof(uint4); at < tail; at += kLateThreads * sizeof(uint4))
      *reinterpret_cast<uint4*>(to + at) = *reinterpret_cast<const uint4*>(from + at);
    if (const std::size_t at = tail + threadIdx.x; at < bytes) to[at] = from[at];
  }
}

const char* open_device(void* /*context*/, const char** description, void** stream) {
  static char text[320];
  int count = 0;
  if (const char* failure = message(LB_GPU(GetDeviceCount)(&count)); failure != nullptr || count == 0) {
    std::snprintf(text, sizeof text, "no " LB_GPU_MAKER " GPU or driver was found (%s)",
                  failure != nullptr ? failure : "no device");
    return text;
  }
  DeviceProperties properties;
  LB_TRY(LB_GPU(GetDeviceProperties)(&properties, 0));
  // Asked now, a GPU that we were not built for is a missing backend, and not a finding in every case.
  LB_GPU(FuncAttributes) attributes;
  if (const char* failure =
          message(LB_GPU(FuncGetAttributes)(&attributes, reinterpret_cast<const void*>(copy_vectors)))) {
    std::snprintf(text, sizeof text, "the kernels were not built for this %.200s (%s)", properties.name,
                  failure);
    return text;
  }
  std::snprintf(text, sizeof text, "%s", properties.name);
  *description = text;
  return message(LB_GPU(StreamCreateWithFlags)(reinterpret_cast<Stream*>(stream), LB_GPU(StreamNonBlocking)));
}

const char* allocate(void* /*context*/, std::size_t bytes, void** memory) {
  return message(LB_GPU(Malloc)(memory, bytes));
}

const char* release(void* /*context*/, void* memory) { return message(LB_GPU(Free)(memory)); }

const char* copy(void* /*context*/, void* to, const void* from, std::size_t bytes, void* stream) {
  return message(LB_GPU(MemcpyAsync)(to, from, bytes, LB_GPU(MemcpyDefault), static_cast<Stream>(stream)));
}

const char* synchronize(void* /*context*/, void* stream) {
  return message(LB_GPU(StreamSynchronize)(static_cast<Stream>(stream)));
}

const char* begin_capture(void* /*context*/, void* stream) {
  return message(LB_GPU(StreamBeginCapture)(static_cast<Stream>(stream), LB_GPU(StreamCaptureModeGlobal)));
}

const char* end_capture(void* /*context*/, void* stream, void** graph) {
  LB_GPU(Graph_t) captured = nullptr;
  LB_TRY(LB_GPU(StreamEndCapture)(static_cast<Stream>(stream), &captured));
  LB_TRY(LB_GPU(GraphInstantiate)(reinterpret_cast<Graph*>(graph), captured, nullptr, nullptr, 0));
  return message(LB_GPU(GraphDestroy)(captured));
}

const char* time_graph(void* /*context*/, void* graph, void* stream, double* microseconds) {
  static LB_GPU(Event_t) start = nullptr;
  static LB_GPU(Event_t) stop = nullptr;
  if (start == nullptr) LB_TRY(LB_GPU(EventCreate)(&start));
  if (stop == nullptr) LB_TRY(LB_GPU(EventCreate)(&stop));
  LB_TRY(LB_GPU(EventRecord)(start, static_cast<Stream>(stream)));
  LB_TRY(LB_GPU(GraphLaunch)(static_cast<Graph>(graph), static_cast<Stream>(stream)));
  LB_TRY(LB_GPU(EventRecord)(stop, static_cast<Stream>(stream)));
  LB_TRY(LB_GPU(EventSynchronize)(stop));
  float milliseconds = 0;
  LB_TRY(LB_GPU(EventElapsedTime)(&milliseconds, start, stop));
  *microseconds = 1e3 * milliseconds;
  return nullptr;
}

const char* release_graph(void* /*context*/, void* graph) {
  return message(LB_GPU(GraphExecDestroy)(static_cast<Graph>(graph)));
}

const char* copy_by_kernel(void* /*context*/, void* to, const void* from, std::size_t bytes, void* stream) {
  const std::size_t count = bytes / sizeof(uint4);
  const auto blocks = static_cast<unsigned>((count + kCopyThreads - 1) / kCopyThreads);
  copy_vectors<<<blocks, kCopyThreads, 0, static_cast<Stream>(stream)>>>(
      static_cast<uint4*>(to), static_cast<const uint4*>(from), count);
  return message(LB_GPU(GetLastError)());
}

const char* synchronize_all(void* /*context*/) { return message(LB_GPU(DeviceSynchronize)()); }

const char* copy_late(void* /*context*/, const lb_copy* copies, std::size_t count, double microseconds,
                      void* stream) {
  constexpr double kFastestMegahertz = 3000;
  wait_and_copy<<<1, kLateThreads, 0, static_cast<Stream>(stream)>>>(
      static_cast<long long>(microseconds * kFastestMegahertz), copies, count);
  return message(LB_GPU(GetLastError)());
}

const char* delay(void* context, double microseconds, void* stream) {
  return copy_late(context, nullptr, 0, microseconds, stream);
}

const char* launch_graph(void* /*context*/, void* graph, void* stream) {
  return message(LB_GPU(GraphLaunch)(static_cast<Graph>(graph), static_cast<Stream>(stream)));
}

}  // namespace
}  // namespace lb::plugin

const lb_subject* lb_subjects(size_t index) {
  using namespace lb::plugin;
  static const lb_device device{nullptr,        open_device,     allocate,    release,      copy,
                                synchronize,    begin_capture,   end_capture, time_graph,   release_graph,
                                copy_by_kernel, synchronize_all, delay,       launch_graph, copy_late};
  static const lb_subject subject = [] {
    lb_subject on_device = make_subject(LB_GPU_NAME);
    on_device.device = &device;
    return on_device;
  }();
  return index == 0 ? &subject : nullptr;
}
