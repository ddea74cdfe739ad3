// The stand-in for CUDA's runtime library: one H100, on which everything happens at once. These files are
// compiled into each plugin, against the headers of its own toolkit, since their structs change with it.
#pragma once

#include <cuda_runtime_api.h>

#include "../device.h"

// The name that a function has under --default-stream per-thread.
#define LB_PER_THREAD(name, suffix) extern "C" decltype(name) name##suffix __attribute__((alias(#name)))

namespace lb::ptx {

inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr int kMostSharedBytes = 227 << 10;
inline constexpr int kPortableClusterBlocks = 8;
inline constexpr int kMostClusterBlocks = 16;

// Keeps an error for cudaGetLastError(), and returns it.
cudaError_t set_error(cudaError_t error);

// An error if the running call has failed, as a GPU's faults last too.
cudaError_t call_status();

// Raises a fault if `work` is on the default stream, and the call's own has not been waited for.
void check_stream(const char* work, cudaStream_t stream);

// A __global__ function, by the address of its stub on the host.
struct Function {
  std::shared_ptr<Module> module;
  const Kernel* kernel = nullptr;
  int static_shared_bytes = 0;
  int most_dynamic_shared_bytes = 0;
  bool asked_for_shared_bytes = false;
  int most_cluster_blocks = kPortableClusterBlocks;
};

bool has_kernels();

// Each loads the PTX on first use. If it cannot, the call is refused and the result is null.
Function* find_function(const void* stub);
const Variable* find_variable(const void* symbol);

template <class T, class Value>
cudaError_t answer(T* question, const Value& value) {
  if (question == nullptr) return set_error(cudaErrorInvalidValue);
  *question = static_cast<T>(value);
  return cudaSuccess;
}

}  // namespace lb::ptx
