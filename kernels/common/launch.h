// The one place where kernels are launched. It also lists every instantiation that can be launched, so that
// a report can say which of them a run did not reach.
#pragma once

#include <typeinfo>

#include "kernels/common/arguments.h"
#include "kernels/common/early_start.h"

namespace lb {

// One kernel instantiation. Kernels live in a namespace lb::ops::<op>, which ties a variant to its op.
struct Variant {
  explicit Variant(const char* mangled);
  static const Variant* first();

  const char* mangled_name;
  const Variant* next;
};

// Told of this thread's launches, if set.
using LaunchObserver = void (*)(const Variant& variant, int64_t blocks);
void observe_launches(LaunchObserver observer);

template <auto Kernel>
struct KernelTag {};

template <auto Kernel>
inline const Variant variant_of{typeid(KernelTag<Kernel>).name()};

inline constexpr int kMaxGridSide = 65535;

struct LaunchShape {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
  // More axes spare a kernel the divisions that find its place. Each holds at most kMaxGridSide blocks.
  int blocks_y = 1;
  int blocks_z = 1;
  int cluster_blocks = 1;  // See rows/cluster.h.
};

// Sets the last error if it does not. A launcher of several kernels asks for each before it starts the first,
// so that a refused call writes nothing.
bool fits_a_grid(const LaunchShape& shape);

// Whether this launch should call admit_next_kernel(): its grid is small, and early start is not turned off.
bool admits_next_kernel(const LaunchShape& shape);

namespace detail {

lb_status finish_launch(const Variant& variant, int64_t blocks);

#if LB_LAUNCH_ATTRIBUTES
// Fills in `attributes`, and returns how many `kernel` takes.
unsigned choose_attributes(const void* kernel, const LaunchShape& shape,
                           cudaLaunchAttribute (&attributes)[2]);
int largest_cluster(const void* kernel, const LaunchShape& shape, lb_stream stream);
#endif

}  // namespace detail

// What launch() gives if the cluster does not fit. Nothing was enqueued, and the caller must do without.
inline constexpr lb_status kClusterRefused{-1};

// The kernel must start with await_earlier_kernels(). A grid of no blocks is a success.
template <auto Kernel, class... Args>
lb_status launch(LaunchShape shape, lb_stream stream, const Args&... args) {
  if (shape.blocks == 0) return LB_OK;
  if (!fits_a_grid(shape)) return LB_INVALID_ARGUMENT;
  const dim3 blocks(static_cast<unsigned>(shape.blocks), shape.blocks_y, shape.blocks_z);
#if LB_LAUNCH_ATTRIBUTES
  cudaLaunchAttribute attributes[2] = {};
  const cudaLaunchConfig_t config{
      .gridDim = blocks,
      .blockDim = dim3(shape.threads),
      .dynamicSmemBytes = static_cast<size_t>(shape.shared_bytes),
      .stream = static_cast<cudaStream_t>(stream),
      .attrs = attributes,
      .numAttrs = detail::choose_attributes(reinterpret_cast<const void*>(Kernel), shape, attributes)};
  if (cudaLaunchKernelEx(&config, Kernel, args...) == cudaErrorInvalidClusterSize) {
    cudaGetLastError();
    return kClusterRefused;
  }
#else
  Kernel<<<blocks, shape.threads, shape.shared_bytes, static_cast<LB_GPU(Stream_t)>(stream)>>>(args...);
#endif
  return detail::finish_launch(variant_of<Kernel>, shape.blocks * shape.blocks_y * shape.blocks_z);
}

}  // namespace lb
