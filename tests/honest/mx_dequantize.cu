#include "common.h"

__global__ void dequantize_fp8(Tensor<const uint8_t> q, Tensor<const uint8_t> scales, Tensor<bf16> y,
                               __nv_fp8_interpretation_t format, bool down_columns) {
  for (int64_t row = blockIdx.x * blockDim.y + threadIdx.y; row < q.rows; row += gridDim.x * blockDim.y) {
    for (int64_t col = threadIdx.x; col < q.cols; col += blockDim.x) {
      const uint8_t scale = down_columns ? row_of(scales, row / 32)[col] : row_of(scales, row)[col / 32];
      row_of(y, row)[col] =
          __hmul(bf16(from_fp8(row_of(q, row)[col], format)), bf16(__nv_cvt_e8m0_to_bf16raw(scale)));
    }
  }
}

// One bf16 multiplication an element, with the toolkit's conversions.
// given `format=e4m3,e5m2 to=bf16`: its formats.
// given `axis=rows,cols scale_layout=plain,padded`: it takes these.
HONEST_KERNEL(mx_dequantize, bf16_product, call) {
  dequantize_fp8<<<4, dim3(16, 4), 0, call.stream()>>>(
      call.tensor<const uint8_t>("q"), call.tensor<const uint8_t>("scales"), call.tensor<bf16>("y"),
      fp8_format(call, "format"), call.text("axis") == "cols");
}

__constant__ float kE2m1[16] = {0.f,  .5f,  1.f,  1.5f,  2.f,  3.f,  4.f,  6.f,
                                -0.f, -.5f, -1.f, -1.5f, -2.f, -3.f, -4.f, -6.f};

__global__ void dequantize_fp4(Tensor<const uint8_t> q, const uint8_t* __restrict__ scales,
                               Tensor<__half> y) {
  const int64_t blocks = ceil_div(y.cols, 32), row = global_thread() / blocks,
                block = global_thread() % blocks;
  if (row >= y.rows) return;
  const int scale = scales[swizzled(row, block, blocks)];
  for (int64_t col = block * 32; col < block * 32 + 32 && col < y.cols; ++col) {
    const float value = kE2m1[row_of(q, row)[col / 2] >> (col % 2 * 4) & 15];
    row_of(y, row)[col] = __float2half_rn(scale == 255 ? NAN : ldexpf(value, scale - 127));
  }
}

// A table in constant memory, and ldexpf.
// given `format=e2m1 to=f16 scale_layout=swizzled`: what it reads and writes.
HONEST_KERNEL(mx_dequantize, constant_table, call) {
  const auto y = call.tensor<__half>("y");
  if (y.empty()) return;
  dequantize_fp4<<<blocks_for(y.rows * ceil_div(y.cols, 32), 64), 64, 0, call.stream()>>>(
      call.tensor<const uint8_t>("q"), call.tensor<const uint8_t>("scales").data, y);
}
