// The last step of dbias (docs/reference/ops/mx.md). The sums of a column's bands are dealt to 32
// accumulators in turn, which are then added in order. No sum is -0, so a term of +0 changes none.
#include <bit>

#include "kernels/mx/mx_quantize.h"

namespace lb::ops::mx_quantize {

struct ColumnSums {
  static constexpr int kAccumulators = 32;
  static constexpr int kThreads = 256;

  const float* of_bands;  // [bands, cols]
  int64_t bands;
  int64_t cols;
  float* dbias;
  // A short matrix needs fewer accumulators, and has more columns to a block.
  int log2_width =
      std::countr_zero(kThreads / std::bit_ceil<uint64_t>(lesser<int64_t>(bands, kAccumulators)));

  LaunchShape shape() const { return {ceil_div(cols, 1 << log2_width), kThreads}; }
};

__global__ void __launch_bounds__(ColumnSums::kThreads, 2) sum_columns(ColumnSums sums) {
  await_earlier_kernels();
  constexpr int kAccumulators = ColumnSums::kAccumulators;
  __shared__ float dealt[ColumnSums::kThreads];
  const int width = 1 << sums.log2_width;
  const int own = threadIdx.x >> sums.log2_width;
  const int64_t col = int64_t{blockIdx.x} * width + (threadIdx.x & (width - 1));
  const float* from = sums.of_bands + own * sums.cols + col;
  int64_t left = col < sums.cols ? ceil_div(sums.bands - own, kAccumulators) : 0;
  float sum = 0;
  // A tall matrix is a long chain of additions, so many loads go at once.
  const auto add = [&]<int Count>() {
    float terms[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i, from += kAccumulators * sums.cols) terms[i] = i < left ? *from : 0;
#pragma unroll
    for (const float term : terms) sum += term;
    left -= Count;
  };
  while (left > 8) add.template operator()<24>();
  if (left > 0) add.template operator()<8>();
  dealt[threadIdx.x] = sum;
  __syncthreads();
  if (own > 0 || col >= sums.cols) return;
#pragma unroll
  for (int other = 1; other < kAccumulators; ++other)
    sum += other * width < ColumnSums::kThreads ? dealt[threadIdx.x + other * width] : 0;
  sums.dbias[col] = sum;
}

lb_status launch_tiles_and_sums(const Problem& problem, lb_format dtype, Fusion fusion, float* dbias,
                                lb_stream stream) {
  const ColumnSums sums{problem.block_sums, ceil_div(problem.rows, kMxBlock), problem.cols, dbias};
  if (!fits_a_grid(sums.shape())) return LB_INVALID_ARGUMENT;
  const lb_status status = launch_tiles(problem, dtype, fusion, stream);
  return status == LB_OK ? launch<sum_columns>(sums.shape(), stream, sums) : status;
}

}  // namespace lb::ops::mx_quantize
