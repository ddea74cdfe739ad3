// An ordinary CUDA kernel that knows nothing of lastbit: bf16 to MXFP8, by the OCP rule. It has one bug.
#include "quantize.h"

namespace {

constexpr int kBlock = 32;  // Elements that share a scale, and lanes that work on them.
constexpr int kThreads = 128;

__global__ void quantize_kernel(QuantizeArgs args, int64_t blocks_in_row) {
  const int64_t block = (int64_t{blockIdx.x} * kThreads + threadIdx.x) / kBlock;
  const int64_t row = block / blocks_in_row;
  const int64_t col = block % blocks_in_row * kBlock + threadIdx.x % kBlock;
  if (row >= args.rows) return;

  // The bug is here. The fix is to load only if col < args.cols, and to take 0 otherwise.
  const float value = __bfloat162float(args.x[row * args.x_stride + col]);

  unsigned largest = __float_as_uint(fabsf(value));  // As bits, NaN is above Inf.
  for (int lanes = kBlock / 2; lanes > 0; lanes /= 2)
    largest = max(largest, __shfl_xor_sync(~0U, largest, lanes));
  const int exponent = static_cast<int>(largest >> 23);
  const int scale = exponent == 255 ? 255 : max(exponent - 8, 0);

  if (col % kBlock == 0) args.scales[row * args.scales_stride + col / kBlock] = scale;
  if (col < args.cols)
    args.q[row * args.q_stride + col] = __nv_fp8_e4m3(scale == 255 ? NAN : ldexpf(value, 127 - scale));
}

}  // namespace

void quantize(const QuantizeArgs& args, cudaStream_t stream) {
  const int64_t blocks_in_row = (args.cols + kBlock - 1) / kBlock;
  const auto grid = static_cast<unsigned>((args.rows * blocks_in_row * kBlock + kThreads - 1) / kThreads);
  if (grid > 0) quantize_kernel<<<grid, kThreads, 0, stream>>>(args, blocks_in_row);
}
