#include "common.h"

// A thread's block of 16, with zeros past the row. Returns its largest magnitude.
template <class T>
__device__ float load_block(float (&v)[16], const T* from, int64_t left) {
  float amax = 0.f;
  for (int i = 0; i < 16; ++i) {
    v[i] = i < left ? float(from[i]) : 0.f;
    amax = fmaxf(amax, fabsf(v[i]));
  }
  return amax;
}

__device__ void store_block(uint8_t* to, const float (&v)[16], float multiplier, int64_t left) {
  for (int i = 0; i < 16 && i < left; i += 2) {
    to[i / 2] = to_e2m1_pair(v[i] * multiplier, i + 1 < left ? v[i + 1] * multiplier : 0.f);
  }
}

__device__ float approximate_reciprocal(float value) { return __fdividef(1.f, value); }

__global__ void nvfp4_swizzled(Tensor<const __half> x, const float* encode, Tensor<uint8_t> q,
                               uint8_t* scales) {
  const int64_t blocks = ceil_div(x.cols, 16);
  for (int64_t row = blockIdx.x; row < x.rows; row += gridDim.x) {
    for (int64_t block = threadIdx.x; block < blocks; block += blockDim.x) {
      float v[16];
      const float amax = load_block(v, row_of(x, row) + block * 16, x.cols - block * 16);
      const uint8_t code = to_e4m3(*encode * (amax * approximate_reciprocal(6.f)));
      scales[swizzled(row, block, blocks)] = code;
      const float multiplier =
          code == 0 ? 0.f : approximate_reciprocal(from_fp8(code) * approximate_reciprocal(*encode));
      store_block(row_of(q, row) + block * 8, v, multiplier, x.cols - block * 16);
    }
  }
}

// As inference engines do it: three approximate reciprocals, and zeros under a scale of zero.
// given `dtype=f16 tensor_scale_is=encode min_scale=zero scale_layout=swizzled`: what it computes.
// given `padding=any`: it leaves the scales' padding to the caller.
// given `nonfinite=skip`: fmaxf ignores NaN.
HONEST_KERNEL(nvfp4_quantize, approximate_reciprocals, call) {
  const auto x = call.tensor<const __half>("x");
  if (x.empty()) return;
  nvfp4_swizzled<<<blocks_up_to(128, x.rows), threads_for(x.cols / 16, 256), 0, call.stream()>>>(
      x, call.tensor<const float>("tensor_scale").data, call.tensor<uint8_t>("q"),
      call.tensor<uint8_t>("scales").data);
}

__global__ void nvfp4_from_amax(Tensor<const bf16> x, const float* tensor_amax, Tensor<uint8_t> q,
                                Tensor<uint8_t> scales) {
  constexpr float kLargest = 3.402823466e38f;
  __shared__ float encode;
  if (threadIdx.x == 0) {
    const float ratio = fminf(448.f * 6.f / *tensor_amax, kLargest);
    encode = *tensor_amax == 0.f || ratio == 0.f ? 1.f : ratio;
  }
  const int64_t row = global_thread() / scales.cols, col = global_thread() % scales.cols * 16;
  if (row >= x.rows) return;
  float v[16];
  const float amax = load_block(v, row_of(x, row) + col, x.cols - col);
  __syncthreads();
  const uint8_t code = row_of(scales, row)[col / 16] = to_e4m3(amax / 6.f * encode);
  store_block(row_of(q, row) + col / 2, v, fminf(1.f / (from_fp8(code) * (1.f / encode)), kLargest),
              x.cols - col);
}

// One thread derives the tensor's scale from its amax, and spare threads return before the barrier.
// given `dtype=bf16 tensor_scale_is=amax min_scale=zero`: what it computes.
// given `nonfinite=skip`: fmaxf ignores NaN.
HONEST_KERNEL(nvfp4_quantize, from_amax, call) {
  const auto scales = call.tensor<uint8_t>("scales");
  if (scales.empty()) return;
  nvfp4_from_amax<<<blocks_for(scales.rows * scales.cols, 64), 64, 0, call.stream()>>>(
      call.tensor<const bf16>("x"), call.tensor<const float>("tensor_scale").data, call.tensor<uint8_t>("q"),
      scales);
}

__global__ void nvfp4_by_lanes(Tensor<const float> x, const float* decode, Tensor<uint8_t> q,
                               Tensor<uint8_t> scales) {
  const int64_t row = global_thread() / 8 / scales.cols, col = global_thread() % (8 * scales.cols) * 2;
  const int64_t left = row < x.rows ? x.cols - col : 0;
  const float a = left > 0 ? row_of(x, row)[col] : 0.f, b = left > 1 ? row_of(x, row)[col + 1] : 0.f;
  const bool poisoned = ~__ballot_sync(kFullMask, isfinite(a) && isfinite(b)) & group_mask<8>();
  const float amax = warp_reduce<8>(fmaxf(fabsf(a), fabsf(b)), Max{});
  if (left <= 0) return;
  const uint8_t code = poisoned ? 0x7f : to_e4m3(fminf(fmaxf(amax / 6.f / *decode, 0x1p-6f), 448.f));
  if (col % 16 == 0) row_of(scales, row)[col / 16] = code;
  const float divisor = from_fp8(code) * *decode;
  row_of(q, row)[col / 2] = poisoned ? 0 : to_e2m1_pair(a / divisor, b / divisor) & (left > 1 ? 0xff : 0x0f);
}

// Eight lanes to a block, a ballot for what is not finite, and a true division for each element.
HONEST_KERNEL(nvfp4_quantize, divisions, call) {
  const auto scales = call.tensor<uint8_t>("scales");
  if (scales.empty()) return;
  nvfp4_by_lanes<<<blocks_for(scales.rows * scales.cols, 8), 64, 0, call.stream()>>>(
      call.tensor<const float>("x"), call.tensor<const float>("tensor_scale").data, call.tensor<uint8_t>("q"),
      scales);
}
