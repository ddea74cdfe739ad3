#include "common.h"

// The conversion saturates, and gives 0 for NaN.
__device__ int8_t clamp_to_int8(int value) { return max(-127, min(127, value)); }

__global__ void int8_per_token(Tensor<const __half> x, Tensor<int8_t> q, Tensor<float> scales) {
  const __half* in = row_of(x, blockIdx.x);
  float amax = 0.f;
  for (int64_t j = threadIdx.x; j < x.cols; j += blockDim.x) amax = fmaxf(amax, fabsf(__half2float(in[j])));
  amax = block_reduce(amax, Max{});
  if (threadIdx.x == 0) *row_of(scales, blockIdx.x) = amax / 127.f;
  const float multiplier = amax == 0.f ? 0.f : 127.f / amax;
  for (int64_t j = threadIdx.x; j < x.cols; j += blockDim.x) {
    row_of(q, blockIdx.x)[j] = clamp_to_int8(__float2int_rn(__half2float(in[j]) * multiplier));
  }
}

// A block to a row, which multiplies by 127 / amax.
// given `dtype=f16`: its only format.
// given `nonfinite=skip`: fmaxf ignores NaN.
HONEST_KERNEL(dynamic_quantize, int8_inverse, call) {
  const auto x = call.tensor<const __half>("x");
  if (x.rows == 0) return;
  int8_per_token<<<blocks_for(x.rows, 1), threads_for(x.cols, 256), 0, call.stream()>>>(
      x, call.tensor<int8_t>("q"), call.tensor<float>("scales"));
}

__global__ void fp8_per_token(Tensor<const bf16> x, Tensor<__nv_fp8_e4m3> q, Tensor<float> scales) {
  const int64_t row = global_thread() / 32;
  if (row >= x.rows) return;
  const int lane = threadIdx.x % 32;
  float amax = 0.f, v[8];
  for (int64_t j = lane * 8; j < x.cols; j += 256) {
    load_floats(v, row_of(x, row) + j, x.cols - j);
    for (float value : v) amax = fmaxf(amax, fabsf(value));
  }
  amax = __uint_as_float(__reduce_max_sync(kFullMask, __float_as_uint(amax)));
  const float scale = fmaxf(amax / 448.f, 1.f / (448.f * 512.f));
  if (lane == 0) *row_of(scales, row) = scale;
  for (int64_t j = lane; j < x.cols; j += 32)
    row_of(q, row)[j] = __nv_fp8_e4m3(float(row_of(x, row)[j]) / scale);
}

// A warp to a row, with vector loads, an integer reduction and true divisions.
// given `dtype=bf16`: its only format.
// given `preset=vllm-fp8`: its floor on the scale, and fmaxf ignores NaN.
// given `--layouts aligned`: it loads 16 bytes at a time.
HONEST_KERNEL(dynamic_quantize, fp8_division, call) {
  const auto x = call.tensor<const bf16>("x");
  if (x.rows == 0) return;
  fp8_per_token<<<blocks_for(x.rows, 4), 128, 0, call.stream()>>>(x, call.tensor<__nv_fp8_e4m3>("q"),
                                                                  call.tensor<float>("scales"));
}

__global__ void fp8_per_group(Tensor<const float> x, Tensor<uint8_t> q, Tensor<float> scales) {
  const int64_t group = global_thread() / 16;
  if (group >= x.rows * scales.cols) return;
  const int64_t row = group / scales.cols, first = group % scales.cols * 128 + threadIdx.x % 16;
  float amax = 1e-10f, v[8];
  for (int i = 0; i < 8; ++i) {
    v[i] = first + 16 * i < x.cols ? row_of(x, row)[first + 16 * i] : 0.f;
    amax = fmaxf(amax, fabsf(v[i]));
  }
  const float scale = warp_reduce<16>(amax, Max{}, group_mask<16>()) * (1.f / 448.f);
  if (threadIdx.x % 16 == 0) row_of(scales, row)[group % scales.cols] = scale;
  const float reciprocal = __fdividef(1.f, scale);
  for (int i = 0; i < 8 && first + 16 * i < x.cols; ++i)
    row_of(q, row)[first + 16 * i] = to_e4m3(v[i] * reciprocal);
}

// Half a warp to a group, with an approximate reciprocal. The other half may have left.
// given `to=e4m3 group=128 amax_floor=1e-10`: what it computes.
// given `nonfinite=skip`: fmaxf ignores NaN.
HONEST_KERNEL(dynamic_quantize, half_warp_groups, call) {
  const auto x = call.tensor<const float>("x");
  const auto scales = call.tensor<float>("scales");
  if (x.empty()) return;
  fp8_per_group<<<blocks_for(x.rows * scales.cols, 4), 64, 0, call.stream()>>>(x, call.tensor<uint8_t>("q"),
                                                                               scales);
}

// As integers, NaN is above Inf and Inf above all else.
__global__ void tensor_amax(const float* x, int64_t n, unsigned* amax) {
  unsigned mine = 0;
  for (int64_t i = global_thread(); i < n; i += grid_threads())
    mine = max(mine, __float_as_uint(x[i]) & 0x7fffffffu);
  if (mine != 0) atomicMax(amax, mine);
}

__global__ void fp8_per_tensor(const float* x, int64_t n, const float* amax, __nv_fp8_e5m2* q, float* scale) {
  const float s = isfinite(*amax) ? *amax / 57344.f : NAN;
  if (global_thread() == 0) *scale = s;
  for (int64_t i = global_thread(); i < n; i += grid_threads())
    q[i] = __nv_fp8_e5m2(s == 0.f ? 0.f : x[i] / s);
}

HONEST_SCRATCH(dynamic_quantize, atomic_amax, /*call*/) { return sizeof(float); }

// One scale for the tensor, from atomicMax on the bits of magnitudes.
// given `to=e5m2 group_rows=0`: what it computes.
// given `--layouts contiguous`: it takes the matrix as one array.
HONEST_KERNEL(dynamic_quantize, atomic_amax, call) {
  const auto x = call.tensor<const float>("x");
  const int64_t n = x.rows * x.cols;
  const unsigned blocks = 1 + blocks_up_to(31, n, 1024);
  cudaMemsetAsync(call.scratch(), 0, sizeof(float), call.stream());
  tensor_amax<<<blocks, 128, 0, call.stream()>>>(x.data, n, static_cast<unsigned*>(call.scratch()));
  fp8_per_tensor<<<blocks, 128, 0, call.stream()>>>(x.data, n, static_cast<float*>(call.scratch()),
                                                    call.tensor<__nv_fp8_e5m2>("q").data,
                                                    call.tensor<float>("scales").data);
}

__global__ void fp8_per_block(Tensor<const bf16> x, Tensor<uint8_t> q, Tensor<float> scales) {
  __shared__ float maxima[128];
  const int64_t down = blockIdx.x / scales.cols, across = blockIdx.x % scales.cols;
  const int64_t col = across * 128 + threadIdx.x;
  const int64_t end = col >= x.cols ? 0 : down * 128 + 128 < x.rows ? down * 128 + 128 : x.rows;
  float amax = 1e-4f;
  for (int64_t row = down * 128; row < end; ++row) amax = fmaxf(amax, fabsf(float(row_of(x, row)[col])));
  maxima[threadIdx.x] = amax;
  __syncthreads();
  for (unsigned half = 64; half > 0; half >>= 1) {
    if (threadIdx.x < half) maxima[threadIdx.x] = fmaxf(maxima[threadIdx.x], maxima[threadIdx.x + half]);
    __syncthreads();
  }
  const float scale = __uint_as_float((__float_as_uint(maxima[0] / 448.f) + 0x7fffffu) & 0x7f800000u);
  if (threadIdx.x == 0) row_of(scales, down)[across] = scale;
  for (int64_t row = down * 128; row < end; ++row)
    row_of(q, row)[col] = to_e4m3(float(row_of(x, row)[col]) * (1.f / scale));
}

// Blocks of 128 x 128 under powers of two, with a tree of maxima in shared memory.
// given `dtype=bf16`: its only format.
// given `preset=deepgemm group_rows=128 pow2=1`: what it computes.
// given `nonfinite=skip`: fmaxf ignores NaN.
HONEST_KERNEL(dynamic_quantize, power_of_two_blocks, call) {
  const auto scales = call.tensor<float>("scales");
  if (scales.empty()) return;
  fp8_per_block<<<blocks_for(scales.rows * scales.cols, 1), 128, 0, call.stream()>>>(
      call.tensor<const bf16>("x"), call.tensor<uint8_t>("q"), scales);
}

__global__ void int8_per_channel(Tensor<const float> x, const float* smooth, Tensor<int8_t> q, bf16* scales) {
  const int64_t col = global_thread();
  if (col >= x.cols) return;
  float amax = 0.f;
  for (int64_t row = 0; row < x.rows; ++row) {
    const float a = fabsf(row_of(x, row)[col] * smooth[col]);
    if (a > amax) amax = a;
  }
  const float scale = fmaxf(__fdividef(amax, 127.f), 1e-8f);
  scales[col] = __float2bfloat16_rn(scale);
  for (int64_t row = 0; row < x.rows; ++row) {
    row_of(q, row)[col] = clamp_to_int8(__float2int_rz(__fdividef(row_of(x, row)[col] * smooth[col], scale)));
  }
}

// A thread to a column, with approximate divisions.
// given `group_rows=0 group=1 smooth=1 scale_floor=1e-8 scale_type=bf16 round=truncate`: what it computes.
// given `nonfinite=skip`: its comparison ignores NaN.
HONEST_KERNEL(dynamic_quantize, smooth_channels, call) {
  const auto x = call.tensor<const float>("x");
  if (x.cols == 0) return;
  int8_per_channel<<<blocks_for(x.cols, 64), 64, 0, call.stream()>>>(
      x, call.tensor<const float>("smooth").data, call.tensor<int8_t>("q"), call.tensor<bf16>("scales").data);
}
