// A plain tiled GEMM that ends in lastbit's quantizing epilogue. The product is simple on purpose, but the
// accumulators lie as a tensor-core kernel's do: a pair of columns a thread, and four lanes to a row.
#include "examples/gemm_epilogue/gemm.h"
#include "lastbit/device/quantize_epilogue.h"

namespace {

constexpr int kThreads = 256;
constexpr int kDepth = 16;
constexpr int kOwnRows = 2;
constexpr int kOwnCols = 8;

// Every 32 threads hold 16 rows by 32 columns of the block's 32 by 128.
struct Layout {
  static constexpr int kRows = 32;
  static constexpr int kRun = 2;
  static constexpr int kLanes = 4;
  static constexpr int kSlices = 4;
  int thread;

  __device__ int slice() const { return thread / 32 % kSlices; }
  __device__ int row(int i) const { return thread / 128 * 16 + thread % 32 / kLanes + 8 * i; }
  __device__ int col(int run) const { return slice() * 32 + 8 * run + thread % kLanes * kRun; }
};

// Zeros past the matrix's edges.
template <int Rows>
__device__ void stage(float (&tile)[kDepth][Rows], const float* matrix, int top, int rows, int first,
                      int depth) {
  for (int at = static_cast<int>(threadIdx.x); at < Rows * kDepth; at += kThreads) {
    const int row = top + at / kDepth;
    const int k = first + at % kDepth;
    tile[at % kDepth][at / kDepth] = row < rows && k < depth ? matrix[int64_t{row} * depth + k] : 0.0F;
  }
}

__global__ void __launch_bounds__(kThreads) quantized_gemm(QuantizedGemm gemm, lb::DynamicScaler scaler) {
  __shared__ float a[kDepth][Layout::kRows];
  __shared__ float b[kDepth][kGemmGroup];
  const Layout layout{static_cast<int>(threadIdx.x)};
  const int top = static_cast<int>(blockIdx.x) * Layout::kRows;
  const int left = static_cast<int>(blockIdx.y) * kGemmGroup;

  float sums[kOwnRows][kOwnCols] = {};
  for (int first = 0; first < gemm.k; first += kDepth) {
    stage(a, gemm.a, top, gemm.m, first, gemm.k);
    stage(b, gemm.b, left, gemm.n, first, gemm.k);
    __syncthreads();
    for (int k = 0; k < kDepth; ++k) {
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) {
#pragma unroll
        for (int j = 0; j < kOwnCols; ++j) {
          sums[i][j] =
              fmaf(a[k][layout.row(i)], b[k][layout.col(j / Layout::kRun) + j % Layout::kRun], sums[i][j]);
        }
      }
    }
    __syncthreads();
  }

  const int64_t scale_bytes = scaler.scale_bytes();
  const int64_t scales_pitch = scale_bytes * gridDim.y;
  const lb::QuantizedTile tile{
      .q = {gemm.q + int64_t{top} * gemm.n + left, gemm.n},
      .scales = {gemm.scales + top * scales_pitch + blockIdx.y * scale_bytes, scales_pitch},
      .rows = gemm.m - top,
      .cols = gemm.n - left,
  };
  lb::quantize_tile_rows(scaler, layout, sums, tile);
}

}  // namespace

void launch_quantized_gemm(const QuantizedGemm& gemm) {
  if (gemm.m == 0 || gemm.n == 0) return;
  const dim3 blocks(lb::ceil_div(gemm.m, Layout::kRows), lb::ceil_div(gemm.n, kGemmGroup));
  quantized_gemm<<<blocks, kThreads>>>(gemm, lb::DynamicScaler(gemm.recipe));
}
