// Lets many kernels of one op share a plugin. The environment variable HONEST_KERNEL picks one.
#pragma once

#include <lastbit/wrap.h>

#include <cmath>
#include <cstdint>
#include <map>
#include <string>

struct Launcher {
  void (*run)(const lb::Call& call);
  std::size_t (*scratch_bytes)(const lb::Call& call);
};

std::map<std::string, Launcher>& launchers();

#define HONEST_DEFINE(Result, field, op, name, call)                                           \
  static Result field##_##name(const lb::Call&);                                               \
  [[maybe_unused]] static const auto has_##field##_##name = launchers()[#op "/" #name].field = \
      field##_##name;                                                                          \
  static Result field##_##name(const lb::Call& call)

// Heads a launcher. In the comment above it, each line "given `ARGUMENTS`: reason" is a precondition, a
// convention, or an option that the kernel takes. honest.py passes those to `lastbit check`, and no others.
#define HONEST_KERNEL(op, name, call) HONEST_DEFINE(void, run, op, name, call)
#define HONEST_SCRATCH(op, name, call) HONEST_DEFINE(std::size_t, scratch_bytes, op, name, call)

template <class T>
using Tensor = lb::CallTensor<T>;

// Rows are counted across the batch.
template <class T>
__host__ __device__ T* row_of(const Tensor<T>& tensor, int64_t row) {
  return tensor.data + row * tensor.stride;
}

template <class T>
__host__ __device__ int64_t all_rows(const Tensor<T>& tensor) {
  return tensor.batch * tensor.rows;
}

__host__ __device__ inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

__device__ inline int64_t global_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

// The grid of a kernel that has a block for each `per_block` items.
inline unsigned blocks_for(int64_t items, int64_t per_block) {
  if (ceil_div(items, per_block) > INT32_MAX) throw lb::Refusal("the grid would be too large");
  return ceil_div(items, per_block);
}

// The grid of a kernel that loops over what is left.
inline unsigned blocks_up_to(int64_t most, int64_t items, int64_t per_block = 1) {
  const int64_t blocks = ceil_div(items, per_block);
  return blocks < most ? blocks : most;
}

// Whole warps, for a block that shares a row.
inline unsigned threads_for(int64_t cols, int most) {
  return 32 * blocks_up_to(most / 32, cols > 0 ? cols : 1, 32);
}
