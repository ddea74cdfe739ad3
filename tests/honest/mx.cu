#include "common.h"

// The OCP rule, for elements whose largest binade is 2^emax.
__device__ int floor_scale(float amax, int emax) { return max(0, int(__float_as_uint(amax) >> 23) - emax); }

// The least scale under which an E4M3 element does not clip.
__device__ uint8_t ceiling_scale(float amax) {
  return __nv_cvt_float_to_e8m0(amax * (1.f / 448.f), __NV_SATFINITE, cudaRoundPosInf);
}

// 2^(127 - scale), which for 254 is subnormal.
__device__ float multiplier_of(int scale) {
  return __int_as_float(scale == 254 ? 0x00400000 : (254 - scale) << 23);
}

__global__ void mxfp8_by_warps(Tensor<const float> x, Tensor<uint8_t> q, Tensor<uint8_t> scales,
                               __nv_fp8_interpretation_t format) {
  const int64_t block = global_thread() / 32;
  const int64_t row = block / scales.cols, col = block % scales.cols * 32 + threadIdx.x % 32;
  const bool inside = row < x.rows && col < x.cols;
  const unsigned active = __ballot_sync(kFullMask, inside);
  if (!inside) return;
  const float v = row_of(x, row)[col];
  const bool poisoned = __any_sync(active, !isfinite(v));
  const float amax = __uint_as_float(__reduce_max_sync(active, __float_as_uint(fabsf(v))));
  const int scale = poisoned ? 255 : floor_scale(amax, format == __NV_E4M3 ? 8 : 15);
  if (int(threadIdx.x % 32) == 31 - __clz(active)) row_of(scales, row)[col / 32] = scale;
  row_of(q, row)[col] =
      __nv_cvt_float_to_fp8(poisoned ? NAN : ldexpf(v, 127 - scale), __NV_SATFINITE, format);
}

// A warp to a block. Lanes past the row leave, and the rest vote and reduce under a ballot's mask.
// given `preset=ocp to=e4m3,e5m2`: what it computes.
HONEST_KERNEL(mx_quantize, warp_votes, call) {
  const auto x = call.tensor<const float>("x");
  const auto scales = call.tensor<uint8_t>("scales_rows");
  if (x.empty()) return;
  mxfp8_by_warps<<<blocks_for(x.rows * scales.cols, 4), 128, 0, call.stream()>>>(
      x, call.tensor<uint8_t>("q_rows"), scales, fp8_format(call, "to"));
}

__global__ void mxfp8_by_threads(Tensor<const bf16> x, Tensor<uint8_t> q, Tensor<uint8_t> scales) {
  const int64_t blocks = x.cols / 32, row = global_thread() / blocks, block = global_thread() % blocks;
  if (row >= x.rows) return;
  Pack<__nv_bfloat162, 4> in[4];
  __nv_bfloat162 amax = __float2bfloat162_rn(0.f);
  for (int i = 0; i < 4; ++i) {
    in[i] = reinterpret_cast<const Pack<__nv_bfloat162, 4>*>(row_of(x, row))[block * 4 + i];
    for (const __nv_bfloat162& pair : in[i].v) amax = __hmax2(amax, __habs2(pair));
  }
  const float largest = __bfloat162float(__hmax(amax.x, amax.y));
  const int scale = ceiling_scale(largest);
  row_of(scales, row)[block] = scale;
  const float m = multiplier_of(scale);
  for (int i = 0; i < 8; ++i) {
    const float2 a = __bfloat1622float2(in[i / 2].v[i % 2 * 2]),
                 b = __bfloat1622float2(in[i / 2].v[i % 2 * 2 + 1]);
    reinterpret_cast<__nv_fp8x4_e4m3*>(row_of(q, row))[block * 8 + i] =
        __nv_fp8x4_e4m3(make_float4(a.x * m, a.y * m, b.x * m, b.y * m));
  }
}

// A thread to a block, in paired bf16 arithmetic. The scales' padding is left to the caller.
// given `preset=te dtype=bf16`: what it computes.
// given `cols=0..1048576:32`: it takes whole blocks.
// given `--layouts aligned`: it loads 16 bytes at a time.
HONEST_KERNEL(mx_quantize, paired_bf16, call) {
  const auto x = call.tensor<const bf16>("x");
  if (x.empty()) return;
  mxfp8_by_threads<<<blocks_for(x.rows * x.cols / 32, 64), 64, 0, call.stream()>>>(
      x, call.tensor<uint8_t>("q_rows"), call.tensor<uint8_t>("scales_rows"));
}

__global__ void mxfp4_by_quads(Tensor<const __half> x, Tensor<uint8_t> q, uint8_t* scales) {
  const int64_t blocks = ceil_div(x.cols, 32), row = global_thread() / 4 / blocks;
  const int64_t col = global_thread() % (4 * blocks) * 8;
  if (row >= x.rows) return;
  float v[8], amax = 0.f;
  load_floats(v, row_of(x, row) + col, x.cols - col);
  for (float value : v) amax = fmaxf(amax, fabsf(value));
  amax = warp_reduce<4>(amax, Max{}, group_mask<4>());
  const int scale = floor_scale(__uint_as_float(__float_as_uint(amax) + 0x200000u), 2);
  if (col % 32 == 0) scales[swizzled(row, col / 32, blocks)] = scale;
  const float m = multiplier_of(scale);
  for (int i = 0; i < 8 && col + i < x.cols; i += 2)
    row_of(q, row)[(col + i) / 2] = to_e2m1_pair(v[i] * m, v[i + 1] * m);
}

// Four lanes to a block of FP4, with a memset for the padding of swizzled scales.
// given `dtype=f16 to=e2m1 rule=even scale_layout=swizzled`: what it computes.
// given `--values finite`: it has no case for an Inf or a NaN.
// given `--layouts aligned`: it loads 16 bytes at a time.
HONEST_KERNEL(mx_quantize, swizzled_fp4, call) {
  const auto x = call.tensor<const __half>("x");
  const auto scales = call.tensor<uint8_t>("scales_rows");
  if (x.empty()) return;
  cudaMemsetAsync(scales.data, 0, scales.cols, call.stream());
  mxfp4_by_quads<<<blocks_for(x.rows * ceil_div(x.cols, 32), 16), 64, 0, call.stream()>>>(
      x, call.tensor<uint8_t>("q_rows"), scales.data);
}

__device__ void atomic_max(float* address, float value) {
  int* word = reinterpret_cast<int*>(address);
  int seen = *word, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(word, assumed, __float_as_int(fmaxf(__int_as_float(assumed), value)));
  } while (seen != assumed);
}

__global__ void mxfp8_down_columns(Tensor<const float> x, Tensor<uint8_t> q, Tensor<uint8_t> scales,
                                   float* dbias, float* tensor_amax) {
  float largest = 0.f;
  for (int64_t i = global_thread(); i < scales.rows * x.cols; i += grid_threads()) {
    const int64_t top = i / x.cols * 32, col = i % x.cols, end = top + 32 < x.rows ? top + 32 : x.rows;
    float amax = 0.f, sum = 0.f;
    for (int64_t row = top; row < end; ++row) {
      amax = fmaxf(amax, fabsf(row_of(x, row)[col]));
      sum += row_of(x, row)[col];
    }
    atomicAdd(dbias + col, sum);
    largest = fmaxf(largest, amax);
    const int scale = row_of(scales, top / 32)[col] = ceiling_scale(amax);
    for (int64_t row = top; row < end; ++row)
      row_of(q, row)[col] = to_e4m3(row_of(x, row)[col] * multiplier_of(scale));
  }
  largest = warp_reduce(largest, Max{});
  if (threadIdx.x % 32 == 0) atomic_max(tensor_amax, largest);
}

// Blocks that run down columns, with atomicAdd for the bias's gradient and a loop of atomicCAS for amax.
// given `axis=cols dbias=1 amax=1`: what it computes.
// given `nonfinite=skip`: fmaxf ignores NaN.
HONEST_KERNEL(mx_quantize, atomic_dbias, call) {
  const auto dbias = call.tensor<float>("dbias");
  if (!dbias.empty()) cudaMemsetAsync(dbias.data, 0, dbias.cols * sizeof(float), call.stream());
  mxfp8_down_columns<<<6, 64, 0, call.stream()>>>(
      call.tensor<const float>("x"), call.tensor<uint8_t>("q_cols"), call.tensor<uint8_t>("scales_cols"),
      dbias.data, call.tensor<float>("amax").data);
}

// The block of `count` values that lie `step` apart.
__device__ uint8_t quantize_run(const float* v, int step, int count, uint8_t* q, int64_t q_step) {
  float amax = 0.f;
  for (int i = 0; i < count; ++i) amax = fmaxf(amax, fabsf(v[i * step]));
  const uint8_t scale = ceiling_scale(amax);
  for (int i = 0; i < count; ++i) q[i * q_step] = to_e4m3(scalbnf(v[i * step], 127 - scale));
  return scale;
}

__global__ void silu_both_axes(Tensor<const bf16> x, Tensor<uint8_t> q_rows, Tensor<uint8_t> scales_rows,
                               Tensor<uint8_t> q_cols, Tensor<uint8_t> scales_cols) {
  __shared__ float tile[32][33];
  const int64_t top = blockIdx.x / scales_rows.cols * 32, left = blockIdx.x % scales_rows.cols * 32;
  const int rows = x.rows - top < 32 ? x.rows - top : 32, cols = x.cols - left < 32 ? x.cols - left : 32;
  const int t = threadIdx.x;
  for (int i = 0; i < rows && t < cols; ++i) {
    const float v = row_of(x, top + i)[left + t];
    tile[i][t] = bf16(v / (1.f + __expf(-v)));
  }
  __syncwarp();
  if (t < rows)
    row_of(scales_rows, top + t)[left / 32] =
        quantize_run(tile[t], 1, cols, row_of(q_rows, top + t) + left, 1);
  if (t < cols) {
    row_of(scales_cols, top / 32)[left + t] =
        quantize_run(&tile[0][0] + t, 33, rows, row_of(q_cols, top) + left + t, q_cols.stride);
  }
}

// A fused activation with __expf, and both axes from one tile, which a single warp owns.
// given `dtype=bf16 act=silu axis=both`: what it computes.
// given `nonfinite=skip`: fmaxf ignores NaN.
HONEST_KERNEL(mx_quantize, fused_silu, call) {
  const auto x = call.tensor<const bf16>("x");
  if (x.empty()) return;
  silu_both_axes<<<blocks_for(ceil_div(x.rows, 32) * ceil_div(x.cols, 32), 1), 32, 0, call.stream()>>>(
      x, call.tensor<uint8_t>("q_rows"), call.tensor<uint8_t>("scales_rows"), call.tensor<uint8_t>("q_cols"),
      call.tensor<uint8_t>("scales_cols"));
}
