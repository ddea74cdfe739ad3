// Kernels for AMD's wavefronts of 64 lanes, which run in lockstep and meet again after a branch.
#include <hip/hip_fp16.h>
#include <hip/hip_fp8.h>
#include <hip/hip_runtime.h>

#include "zoo.h"

constexpr int kWave = 64;

// The least power of two that covers a row, up to `most`.
int lanes_for(int64_t cols, int most) {
  int lanes = 1;
  while (lanes < cols && lanes < most) lanes *= 2;
  return lanes;
}

__device__ float wave_max(float value, int width) {
  for (int offset = width / 2; offset > 0; offset /= 2)
    value = fmaxf(value, __shfl_xor(value, offset, width));
  return value;
}

__device__ float wave_sum(float value, int width) {
  for (int offset = width / 2; offset > 0; offset /= 2) value += __shfl_down(value, offset, width);
  return __shfl(value, 0, width);
}

__global__ void wave_softmax(Tensor<const __half> x, Tensor<__half> y, int width) {
  const int lane = threadIdx.x % warpSize % width;
  for (int64_t row = global_thread() / width; row < all_rows(x); row += grid_threads() / width) {
    const __half* in = row_of(x, row);
    float m = -INFINITY, sum = 0.f;
    for (int64_t j = lane; j < x.cols; j += width) m = fmaxf(m, __half2float(in[j]));
    m = wave_max(m, width);
    for (int64_t j = lane; j < x.cols; j += width) sum += __expf(__half2float(in[j]) - m);
    const float inverse = 1.f / wave_sum(sum, width);
    for (int64_t j = lane; j < x.cols; j += width) {
      row_of(y, row)[j] = __float2half(__expf(__half2float(in[j]) - m) * inverse);
    }
  }
}

// Up to a wavefront to a row, with shuffles that have no mask, after loops of unequal length.
// given `dtype=f16`: its only format.
// given `empty_row=nan`: a row of -Inf computes Inf - Inf.
HONEST_KERNEL(softmax, wavefront, call) {
  call.omit("lse");
  const auto x = call.tensor<const __half>("x");
  if (x.empty()) return;
  const int width = lanes_for(x.cols, kWave);
  hipLaunchKernelGGL(wave_softmax, dim3(blocks_up_to(304, all_rows(x) * width, 2 * kWave)), dim3(2 * kWave),
                     0, call.stream(), x, call.tensor<__half>("y"), width);
}

__global__ void lockstep_backward(Tensor<const float> y, Tensor<const float> dy, Tensor<float> dx) {
  __shared__ volatile float sums[2 * kWave];
  const unsigned t = threadIdx.x;
  for (int64_t row = blockIdx.x; row < all_rows(y); row += gridDim.x) {
    float dot = 0.f;
    for (int64_t j = t; j < y.cols; j += blockDim.x) dot = fmaf(row_of(y, row)[j], row_of(dy, row)[j], dot);
    sums[t] = dot;
    __syncthreads();
    if (t < kWave) {
      for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        if (t < half) sums[t] = sums[t] + sums[t + half];
      }
    }
    __syncthreads();
    dot = sums[0];
    __syncthreads();
    for (int64_t j = t; j < y.cols; j += blockDim.x)
      row_of(dx, row)[j] = (row_of(dy, row)[j] - dot) * row_of(y, row)[j];
  }
}

// The first wavefront finishes a tree of sums in volatile shared memory, with no barrier.
HONEST_KERNEL(softmax_backward, lockstep_tree, call) {
  const auto y = call.tensor<const float>("y");
  if (y.empty()) return;
  lockstep_backward<<<blocks_up_to(304, all_rows(y)), lanes_for(y.cols, 2 * kWave), 0, call.stream()>>>(
      y, call.tensor<const float>("dy"), call.tensor<float>("dx"));
}

__global__ void lockstep_transpose(Tensor<const uint32_t> x, Tensor<uint32_t> y) {
  __shared__ volatile uint32_t tiles[2][8][9];
  const int wave = threadIdx.x / kWave, i = __lane_id() / 8, j = __lane_id() % 8;
  const int64_t down = ceil_div(x.rows, 8), across = ceil_div(x.cols, 8);
  for (int64_t tile = global_thread() / kWave; tile < x.batch * down * across;
       tile += grid_threads() / kWave) {
    const int64_t b = tile / across / down, top = tile / across % down * 8, left = tile % across * 8;
    if (top + i < x.rows && left + j < x.cols) tiles[wave][i][j] = row_of(x, b * x.rows + top + i)[left + j];
    if (left + i < x.cols && top + j < x.rows) row_of(y, b * x.cols + left + i)[top + j] = tiles[wave][j][i];
  }
}

// Each wavefront has a tile of its own, and so needs no barrier.
HONEST_KERNEL(transpose, lockstep_tile, call) {
  lockstep_transpose<<<3, 2 * kWave, 0, call.stream()>>>(call.tensor<const uint32_t>("x"),
                                                         call.tensor<uint32_t>("y"));
}

// HIP's saturating cast does not clamp Inf, and fminf would lose a NaN.
__device__ uint8_t to_fnuz(float value, float limit) {
  const float clamped = value > limit ? limit : value < -limit ? -limit : value;
  return __hip_cvt_float_to_fp8(clamped, __HIP_SATFINITE, __HIP_E4M3_FNUZ);
}

__global__ void fnuz_from_floats(Tensor<const float> x, Tensor<uint8_t> y) {
  for (int64_t row = hipBlockIdx_x; row < x.rows; row += hipGridDim_x) {
    for (int64_t j = hipThreadIdx_x; j < x.cols; j += hipBlockDim_x)
      row_of(y, row)[j] = to_fnuz(row_of(x, row)[j], 240.f);
  }
}

// given `to=e4m3fnuz`: its only target.
HONEST_KERNEL(cast, fnuz, call) {
  fnuz_from_floats<<<4, kWave, 0, call.stream()>>>(call.tensor<const float>("x"), call.tensor<uint8_t>("y"));
}

__global__ void fnuz_per_group(Tensor<const float> x, Tensor<uint8_t> q, Tensor<float> scales) {
  const int64_t group = global_thread() / 16, row = group / scales.cols;
  if (row >= x.rows) return;
  const int64_t first = group % scales.cols * 64, mine = first + threadIdx.x % 16 * 4;
  const float* in = row_of(x, row) + mine;
  float amax = 1e-12f;
  if (first + 64 <= x.cols) {
    amax = wave_max(fmaxf(amax, fmaxf(fmaxf(fabsf(in[0]), fabsf(in[1])), fmaxf(fabsf(in[2]), fabsf(in[3])))),
                    16);
  } else {
    for (int i = 0; i < 4 && mine + i < x.cols; ++i) amax = fmaxf(amax, fabsf(in[i]));
    amax = wave_max(amax, 16);
  }
  const float scale = amax / 224.f;
  if (mine == first) row_of(scales, row)[first / 64] = scale;
  for (int i = 0; i < 4 && mine + i < x.cols; ++i)
    row_of(q, row)[mine + i] = to_fnuz(in[i] * (1.f / scale), 224.f);
}

// Whole and short groups share a wavefront, and call one reduction from two branches.
// given `to=e4m3fnuz qmax=224 group=64 amax_floor=1e-12`: what it computes.
// given `nonfinite=skip`: fmaxf ignores NaN.
HONEST_KERNEL(dynamic_quantize, divergent_groups, call) {
  const auto scales = call.tensor<float>("scales");
  if (scales.empty()) return;
  if (scales.rows * scales.cols > UINT32_MAX / 16 - 4) throw lb::Refusal("the grid would have 2^32 threads");
  fnuz_per_group<<<blocks_for(scales.rows * scales.cols, 4), kWave, 0, call.stream()>>>(
      call.tensor<const float>("x"), call.tensor<uint8_t>("q"), scales);
}

__global__ void mx_two_to_a_wave(Tensor<const __half> x, Tensor<uint8_t> q, Tensor<uint8_t> scales) {
  for (int64_t block = global_thread() / 32; block < x.rows * scales.cols; block += grid_threads() / 32) {
    const int64_t row = block / scales.cols, col = block % scales.cols * 32 + threadIdx.x % 32;
    const float v = col < x.cols ? __half2float(row_of(x, row)[col]) : 0.f;
    const bool poisoned = uint32_t(__ballot(!isfinite(v)) >> (__lane_id() & 32)) != 0;
    const float amax = wave_max(fabsf(v), 32);
    const int shift = poisoned || amax == 0.f ? -127 : ilogbf(amax) - 7;
    if (col % 32 == 0) row_of(scales, row)[col / 32] = poisoned ? 255 : shift + 127;
    if (col < x.cols) row_of(q, row)[col] = to_fnuz(poisoned ? NAN : ldexpf(v, -shift), 240.f);
  }
}

// Two blocks to a wavefront, each with its half of a 64-bit ballot. One half may leave the loop first.
// given `preset=ocp dtype=f16 to=e4m3fnuz`: what it computes.
HONEST_KERNEL(mx_quantize, wide_ballot, call) {
  mx_two_to_a_wave<<<3, 2 * kWave, 0, call.stream()>>>(
      call.tensor<const __half>("x"), call.tensor<uint8_t>("q_rows"), call.tensor<uint8_t>("scales_rows"));
}
