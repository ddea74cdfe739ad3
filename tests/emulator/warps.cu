// Copies of 32 values in CUDA, right and wrong, for test_emulator.py.
#include <cuda.h>
#include <cuda_fp16.h>

#include "copies.h"

template <bool Barrier>
__global__ void return_early(Row row) {
  __shared__ float tile[64];
  if (static_cast<int>(threadIdx.x) >= row.cols) return;
  tile[threadIdx.x] = row.x[threadIdx.x];
  if (Barrier) __syncthreads();
  row.y[threadIdx.x ^ 1] = tile[threadIdx.x ^ 1];
}

__global__ void two_barriers(Row row) {
  if (threadIdx.x >= 48) return;
  if (threadIdx.x < 32) {
    __syncthreads();
    row.y[threadIdx.x] = row.x[threadIdx.x];
  } else {
    __syncthreads();
  }
}

__global__ void invert_votes(Row row) {
  const bool inside = static_cast<int>(threadIdx.x) < row.cols;
  const bool some_outside = ~__ballot_sync(~0U, inside) || ~__match_any_sync(~0U, 1) || ~__activemask();
  row.y[threadIdx.x] = some_outside ? 0 : row.x[threadIdx.x];
}

template <class T>
struct Box {
  T value;
};

__global__ void shift_by_the_width(Row row) {
  const unsigned all = ~0U;
  const Box<Box<int>> count{{row.cols}};
  const bool clamps = all >> count.value.value == 0 && -2 >> row.cols == -1 && 2 * 1 << row.cols / 16 == 8;
  row.y[threadIdx.x] = __shfl_sync((1U << row.cols) - 1, clamps ? row.x[threadIdx.x] : 0, threadIdx.x);
}

// Lane 31 leaves, and lane 30 reads it.
enum class Absent { discarded, stored, in_a_minimum };

template <Absent How>
__global__ void read_absent_lane(Row row) {
  const float own = row.x[threadIdx.x];
  row.y[threadIdx.x] = own;
  if (threadIdx.x == 31) return;
  const float other = __shfl_xor_sync(~0U, own, 1);
  const float least = fminf(1, __shfl_xor_sync(~0U, 1.0F, 1));
  if (How == Absent::discarded && threadIdx.x < 30) row.y[threadIdx.x ^ 1] = other;
  if (How == Absent::stored) row.y[threadIdx.x ^ 1] = other;
  if (How == Absent::in_a_minimum) row.y[threadIdx.x] = own * least;
}

__global__ void read_unwritten(Row row) {
  __shared__ volatile float tile[64];
  tile[threadIdx.x] = row.x[threadIdx.x];
  const float spare = tile[threadIdx.x + 32];
  row.y[threadIdx.x] = row.cols == 32 ? tile[threadIdx.x] : spare;
}

__global__ void race_harmlessly(Row row) {
  __shared__ volatile unsigned last;
  last = threadIdx.x;
  __syncthreads();
  if (last < 32) row.y[threadIdx.x] = row.x[threadIdx.x];
}

// Its instances have the same name and the same code.
template <int Instance, int StaticFloats = 32>
__global__ void stage(Row row) {
  __shared__ volatile float tile[StaticFloats];
  tile[threadIdx.x] = row.x[threadIdx.x];
  row.y[threadIdx.x] = tile[threadIdx.x];
}

void opt_in_and_launch(void (*opted)(Row), int asked, int used, Row row, cudaStream_t stream) {
  cudaFuncSetAttribute(opted, cudaFuncAttributeMaxDynamicSharedMemorySize, asked);
  stage<0><<<1, 32, used, stream>>>(row);
}

__global__ void by_version(Row row) {
#if CUDART_VERSION >= 11000 && CUDA_VERSION >= 11000 && __CUDACC_VER_MAJOR__ >= 11
  row.y[threadIdx.x] = 0;
#else
  row.y[threadIdx.x] = row.x[threadIdx.x];
#endif
}

#define HAS_AMPERE (__CUDA_ARCH__ >= 800)

__global__ void by_architecture(Row row) {
#if HAS_AMPERE
  row.y[threadIdx.x] = 0;
#elif defined(__gfx942__)
  row.y[threadIdx.x] = 1;
#else
  row.y[threadIdx.x] = row.x[threadIdx.x];
#endif
}

__global__ void volatile_halves(Row row) {
  __shared__ __half halves[32];
  __shared__ __half2 pairs[32];
  volatile __half* const half = halves + threadIdx.x;
  volatile __half2* const pair = pairs + threadIdx.x;
  *half = __float2half(1);
  *half = __hadd(*half, *half);
  *pair = __half2half2(*half);
  __half2 two;
  two = const_cast<const volatile __half2&>(*pair);
  if (static_cast<float>(*half) == 2 && __low2float(two) == 2) row.y[threadIdx.x] = row.x[threadIdx.x];
}

// Each launch copies one value.
namespace forms {

template <int N>
__global__ void one(Row row, int at) {
  if (N == 1) row.y[at] = row.x[at];
}

struct Pair {
  int first, second;
};

__global__ void untyped(Row row, const float* none, Pair at, float* null) {
  if (none == null) row.y[at.first + at.second] = row.x[at.first + at.second];
}

using Kernel = void (*)(Row, int);

struct Table {
  Kernel kernel;
  Kernel pick(int* calls) const { return ++*calls == 1 ? kernel : nullptr; }
};

void launch(Row row, cudaStream_t stream) {
  const Kernel kernels[] = {one<1>, one<0>};
  const Table table{one<1>};
  const Table* const pointer = &table;
  int at = 0;
  int index = 0;
  int calls = 0;
  // clang-format off
  kernels[index++]<<<1, 2, 0, stream>>>(row, at++);
  table.kernel<<<1, 1, 0, stream>>>(row, at++);
  pointer->kernel<<<1, 1, 0, stream>>>(row, at++);
  table.pick(&calls)<<<1, 2, 0, stream>>>(row, at++);
  one<(4 > 2 ? 1 : 2)><<<1, 1, 0, stream>>>(row, at++);
  one<'b' - 'a'><<<1, 1, 0, stream>>>(row, at++);
  one<1 << 0><<<1, 1, 0, stream>>>(row, at++);
  ::forms::one <sizeof(Box<Box<char>>)> <<<1, 1, 0, stream>>> (row, at++);
  one<1> << <1, 1, 0, stream >> > (row, at++);
  if (at > 0) (*kernels)<<<1, 1, 0, stream>>>(row, at++);
  if (at < 0) ++at; else (at > 0 ? kernels[0] : kernels[1])<<<1, 1, 0, stream>>>(row, at++);
  untyped<<<1, 1, 0, stream>>>(row, 0, {at, 0}, NULL);
  for (++at; at < row.cols; ++at) one<1><<<1, 1, 0, stream>>>(row, at);
  // clang-format on
}

}  // namespace forms

Copies copies() {
  return {
    BLOCK_OF(64, return_early<true>), BLOCK_OF(64, return_early<false>), BLOCK_OF(64, two_barriers),
        BLOCK_OF(32, invert_votes), BLOCK_OF(32, shift_by_the_width),
        BLOCK_OF(32, read_absent_lane<Absent::discarded>), BLOCK_OF(32, read_absent_lane<Absent::stored>),
        BLOCK_OF(32, read_absent_lane<Absent::in_a_minimum>), BLOCK_OF(32, read_unwritten),
        BLOCK_OF(32, race_harmlessly), BLOCK_OF(32, by_version), BLOCK_OF(32, by_architecture),
        BLOCK_OF(32, volatile_halves), COPY(launch_forms, forms::launch(row, stream)),
        COPY(opted_in, opt_in_and_launch(stage<0>, 90000, 90000, row, stream)),
        COPY(opted_in_to_less, opt_in_and_launch(stage<0>, 89999, 90000, row, stream)),
        COPY(opted_in_another, opt_in_and_launch(stage<1>, 90000, 90000, row, stream)),
        COPY(opted_in_to_all, opt_in_and_launch(stage<0>, (227 << 10) - 128, 90000, row, stream)),
        COPY(opted_in_past_all, opt_in_and_launch(stage<0>, 227 << 10, 90000, row, stream)),
        COPY(static_past_48k, opt_in_and_launch(stage<0, 12289>, 1024, 0, row, stream);
             stage<0, 12289><<<1, 32, 0, stream>>>(row)),
  };
}
