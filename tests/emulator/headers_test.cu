// The stand-ins for CUDA's and HIP's headers, with no toolkit at hand.
#include <vector>

#include "reference/format.h"
#include "tests/unit/emulator_fixture.h"
// After the reference, which must not see their macros.
#include "emulator/source/include/cuda_fp4.h"
#include "emulator/source/include/hip/hip_fp8.h"
#include "emulator/source/include/hip/hip_runtime.h"

namespace {

namespace formats = lastbit::formats;
using lastbit::Overflow;

// Each tie of each format, and the floats on both sides of it.
template <class Convert>
void expect_as_the_reference(const lastbit::Format& format, Overflow overflow, Convert convert) {
  for (std::uint32_t step = 0; step < 1 << 20; step += format.storage_bits == 16 ? 1 : 16) {
    for (const std::uint32_t bits : {(step << 12) - 1, step << 12, (step << 12) + 1}) {
      const float value = __uint_as_float(bits);
      if (!std::isfinite(value)) continue;
      const std::uint32_t code = convert(value);
      const std::uint32_t expected = lastbit::encode(format, value, overflow);
      if (code == expected || (is_nan(format, code) && is_nan(format, expected))) continue;
      FAIL() << format.name << " of " << value << " is " << code << ", not " << expected;
    }
  }
}

TEST(EmulatorHeaders, ConversionsRoundAsTheReferenceDoes) {
  using Convert = std::uint32_t (*)(float);
  const auto expect = expect_as_the_reference<Convert>;
  expect(formats::f16, Overflow::special, [](float a) -> unsigned { return __half_as_ushort(a); });
  expect(formats::bf16, Overflow::special, [](float a) -> unsigned { return __bfloat16_as_ushort(a); });
  expect(formats::e4m3, Overflow::saturate, [](float a) -> unsigned { return __nv_fp8_e4m3(a).__x; });
  expect(formats::e5m2, Overflow::special,
         [](float a) -> unsigned { return __nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E5M2); });
  expect(formats::e2m1, Overflow::saturate, [](float a) -> unsigned { return __nv_fp4_e2m1(a).__x; });
  expect(formats::e4m3fnuz, Overflow::saturate,
         [](float a) -> unsigned { return __hip_fp8_e4m3_fnuz(a).__x; });
  expect(formats::e5m2fnuz, Overflow::special,
         [](float a) -> unsigned { return __hip_cvt_float_to_fp8(a, __HIP_NOSAT, __HIP_E5M2_FNUZ); });
}

TEST(EmulatorHeaders, OnlyNvidiaSaturatesInfinity) {
  EXPECT_EQ(static_cast<float>(__nv_fp8_e4m3(INFINITY)), 448);
  EXPECT_TRUE(std::isnan(static_cast<float>(__hip_fp8_e4m3_fnuz(INFINITY))));
  EXPECT_EQ(static_cast<float>(__hip_fp8_e4m3_fnuz(1e9)), 240);
}

TEST(EmulatorHeaders, ArithmeticIsAGpusWhereTheHostsDiffers) {
  EXPECT_EQ(std::fmax(__uint_as_float(0x7F800001), 1.0F), 1);
  EXPECT_EQ(__float_as_uint(fminf(0.0F, -0.0F)), 0x80000000U);
  EXPECT_EQ(__float2int_rn(3e9F), INT32_MAX);
  EXPECT_EQ(__float2int_rn(NAN), 0);
  EXPECT_EQ(__fadd_ru(1, 0x1p-100F), 1 + 0x1p-23F);
}

using Intrinsics = OnEmulator;

__global__ void vote(int* out) {
  const int lane = static_cast<int>(threadIdx.x);
  const int votes[] = {__any_sync(~0ULL, lane == 5),
                       __all_sync(~0ULL, lane != 5),
                       __popcll(__match_any_sync(~0ULL, lane / 4)),
                       __reduce_add_sync(~0ULL, lane),
                       __reduce_min_sync(~0ULL, 3 - lane),
                       __syncthreads_count(lane < 7),
                       __syncthreads_and(lane < 99)};
  // Half of these shift in a value from a lane that is not there.
  int sum = lane;
  if (lane < 8) {
    for (int distance = 4; distance > 0; distance /= 2) sum += __shfl_down(sum, distance) & 0xFF;
  }
  const int everyone = __popcll(__ballot(1));
  if (lane != 0) return;
  for (const int result : votes) *out++ = result;
  out[0] = sum;
  out[1] = everyone;
}

TEST_P(Intrinsics, VotesAndReductions) {
  const int lanes = GetParam();
  std::vector<int> out(9);
  hipLaunchKernelGGL(vote, 1, lanes, 0, nullptr, out.data());
  EXPECT_EQ(fault(), "");
  EXPECT_EQ(out, (std::vector{1, 0, 4, lanes * (lanes - 1) / 2, 4 - lanes, 7, 1, 28, lanes}));
}

__global__ void update(unsigned* words, __half2* pair) {
  atomicAdd(words, 2);
  atomicSub(words + 1, 1);
  atomicOr(words + 2, 1U << threadIdx.x);
  atomicInc(words + 3, 3);
  atomicMax(words + 4, threadIdx.x);
  atomicCAS(words + 5, 0, 9);
  atomicAdd(pair, __floats2half2_rn(1, 0.5));
}

TEST_P(Intrinsics, Atomics) {
  std::vector<unsigned> words(6);
  __half2 pair = __float2half2_rn(0);
  update<<<1, 10>>>(words.data(), &pair);
  EXPECT_EQ(words, (std::vector<unsigned>{20, -10U, 1023, 2, 9, 9}));
  EXPECT_EQ(__low2float(pair) + __high2float(pair), 15);
}

__global__ void stage(const int* from, int* to) {
  extern __shared__ int staged[];
  staged[20000] = __ldg(from);
  *to = staged[20000];
}

TEST_P(Intrinsics, TheRuntimeAllocatesCopiesAndRaisesTheSharedLimit) {
  int* memory = nullptr;
  int result = 0;
  ASSERT_EQ(cudaMalloc(&memory, 8), cudaSuccess);
  cudaMemsetAsync(memory, 1, 4);
  EXPECT_EQ(cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20),
            cudaErrorInvalidValue);
  cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 80004);
  stage<<<1, 1, 80004>>>(memory, memory + 1);
  EXPECT_EQ(cudaMemcpy(&result, memory + 1, 4, cudaMemcpyDeviceToHost), cudaSuccess);
  EXPECT_EQ(result, 0x01010101);
  stage<<<1, 1, 80004>>>(memory + 2, memory);
  EXPECT_FAULT("read outside an allocation");
  cudaFree(memory);
}

INSTANTIATE_TEST_SUITE_P(Warps, Intrinsics, testing::Values(32, 64));

}  // namespace
