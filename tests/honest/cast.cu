#include "common.h"

__global__ void bf16_from_float4(const float* __restrict__ x, bf16* __restrict__ y, int64_t n) {
  const auto* in = reinterpret_cast<const float4*>(x);
  auto* out = reinterpret_cast<__nv_bfloat162*>(y);
  for (int64_t i = global_thread(); i < n / 4; i += grid_threads()) {
    const float4 v = __ldg(in + i);
    out[2 * i] = __floats2bfloat162_rn(v.x, v.y);
    out[2 * i + 1] = __floats2bfloat162_rn(v.z, v.w);
  }
  const int64_t tail = n / 4 * 4 + global_thread();
  if (tail < n) y[tail] = __float2bfloat16(x[tail]);
}

// A grid-stride loop over vectors, with a tail.
// given `to=bf16`: its only target.
// given `--layouts contiguous`: it takes the matrix as one aligned array.
HONEST_KERNEL(cast, flat_vectors, call) {
  const auto x = call.tensor<const float>("x");
  if (x.empty()) return;
  const int64_t n = x.rows * x.cols;
  bf16_from_float4<<<blocks_up_to(64, n, 1024), 256, 0, call.stream()>>>(x.data, call.tensor<bf16>("y").data,
                                                                         n);
}

__global__ void fp8_from_halves(Tensor<const __half> x, Tensor<uint8_t> y, __nv_saturation_t saturation,
                                __nv_fp8_interpretation_t format) {
  const int64_t col = 2 * global_thread();
  if (col >= x.cols) return;
  const bool paired = col + 1 < x.cols;
  for (int64_t row = blockIdx.y; row < x.rows; row += gridDim.y) {
    const __half* in = row_of(x, row) + col;
    const float2 pair = make_float2(__half2float(in[0]), paired ? __half2float(in[1]) : 0.f);
    const __nv_fp8x2_storage_t codes = __nv_cvt_float2_to_fp8x2(pair, saturation, format);
    row_of(y, row)[col] = codes & 0xff;
    if (paired) row_of(y, row)[col + 1] = codes >> 8;
  }
}

// cuda_fp8.h's paired conversion, with rows along the grid's y.
// given `dtype=f16 to=e4m3,e5m2`: its formats.
// given `overflow=saturate,special`: it takes both.
HONEST_KERNEL(cast, fp8_pairs, call) {
  const auto x = call.tensor<const __half>("x");
  if (x.empty()) return;
  const dim3 grid(blocks_for(x.cols, 64), blocks_up_to(65535, x.rows));
  const auto saturation = call.text("overflow") == "saturate" ? __NV_SATFINITE : __NV_NOSAT;
  fp8_from_halves<<<grid, 32, 0, call.stream()>>>(x, call.tensor<uint8_t>("y"), saturation,
                                                  fp8_format(call, "to"));
}

__global__ void __launch_bounds__(256)
    floats_from_fp8(Tensor<const uint8_t> x, Tensor<float> y, __nv_fp8_interpretation_t format) {
  __shared__ float table[256];
  table[threadIdx.x] = from_fp8(threadIdx.x, format);
  __syncthreads();
  for (int64_t i = global_thread(); i < x.rows * x.cols; i += grid_threads()) {
    row_of(y, i / x.cols)[i % x.cols] = table[row_of(x, i / x.cols)[i % x.cols]];
  }
}

// Decodes through a table in shared memory, on a grid that fills the device once.
// given `dtype=e4m3,e5m2`: its formats.
HONEST_KERNEL(cast, table_lookup, call) {
  int device = 0, multiprocessors = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  floats_from_fp8<<<multiprocessors, 256, 0, call.stream()>>>(
      call.tensor<const uint8_t>("x"), call.tensor<float>("y"), fp8_format(call, "dtype"));
}

__device__ unsigned e2m1_by_thresholds(float value) {
  if (isnan(value)) return 7;
  const float a = fabsf(value);
  const unsigned code =
      (a > 0.25f) + (a >= 0.75f) + (a > 1.25f) + (a >= 1.75f) + (a > 2.5f) + (a >= 3.5f) + (a > 5.f);
  return code | __float_as_uint(value) >> 31 << 3;
}

__global__ void fp4_from_floats(Tensor<const float> x, Tensor<uint8_t> y) {
  const int lane = threadIdx.x % 32;
  for (int64_t row = global_thread() / 32; row < x.rows; row += grid_threads() / 32) {
    for (int64_t first = 0; first < x.cols; first += 32) {
      const int64_t col = first + lane;
      const unsigned active = __ballot_sync(kFullMask, col < x.cols);
      if (col < x.cols) {
        const unsigned code = e2m1_by_thresholds(row_of(x, row)[col]);
        const unsigned next = __shfl_xor_sync(active, code, 1);  // Not used where that lane is absent.
        if (lane % 2 == 0) row_of(y, row)[col / 2] = col + 1 < x.cols ? code | next << 4 : code;
      }
    }
  }
}

// Lanes trade nibbles under the mask of a ballot.
// given `to=e2m1`: its only target.
HONEST_KERNEL(cast, fp4_partial_mask, call) {
  const auto x = call.tensor<const float>("x");
  if (x.empty()) return;
  fp4_from_floats<<<blocks_up_to(256, x.rows, 4), 128, 0, call.stream()>>>(x, call.tensor<uint8_t>("y"));
}

template <class In, class Out, class Convert>
__global__ void elementwise(Tensor<const In> x, Tensor<Out> y, Convert convert) {
  const int64_t i = global_thread();
  const int64_t row = i / x.cols, col = i % x.cols;
  if (row < x.rows) row_of(y, row)[col] = convert(row_of(x, row)[col]);
}

template <class In, class Out, class Convert>
void launch_elementwise(const lb::Call& call, Convert convert) {
  const auto x = call.tensor<const In>("x");
  if (x.empty()) return;
  elementwise<In, Out>
      <<<blocks_for(x.rows * x.cols, 64), 64, 0, call.stream()>>>(x, call.tensor<Out>("y"), convert);
}

struct Bf16ByBits {
  __device__ uint16_t operator()(uint32_t bits) const {
    if ((bits & 0x7fffffffu) > 0x7f800000u) return 0x7fc0;
    return (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
  }
};

// Rounds with an integer addition, and drops a NaN's sign.
// given `to=bf16`: its only target.
HONEST_KERNEL(cast, bf16_by_bits, call) { launch_elementwise<uint32_t, uint16_t>(call, Bf16ByBits{}); }

struct E8m0ByToolkit {
  cudaRoundMode mode;
  __device__ uint8_t operator()(float value) const {
    return __nv_cvt_float_to_e8m0(value, __NV_SATFINITE, mode);
  }
};

// given `to=e8m0 round=up,down`: what the toolkit's function does.
HONEST_KERNEL(cast, e8m0_by_toolkit, call) {
  launch_elementwise<float, uint8_t>(
      call, E8m0ByToolkit{call.text("round") == "up" ? cudaRoundPosInf : cudaRoundZero});
}

struct NearestE8m0 {
  __device__ uint8_t operator()(uint32_t bits) const {
    const uint32_t exponent = bits >> 23 & 0xff, fraction = bits & 0x7fffff;
    if (exponent == 0xff) return 0xff;
    return exponent + (fraction >= (exponent == 0 ? 0x600000u : 0x400000u));
  }
};

// The nearest power of two, for subnormals too.
// given `to=e8m0 round=nearest`: what it computes.
// given `overflow=special`: it gives NaN past 2^127.
HONEST_KERNEL(cast, e8m0_nearest, call) { launch_elementwise<uint32_t, uint8_t>(call, NearestE8m0{}); }
