// Ordinary CUDA, good and bad, on the emulator.
#include <numeric>
#include <string>
#include <vector>

#include "tests/unit/emulator_fixture.h"

namespace {

using Emulator = OnEmulator;

template <bool WithBarrier>
__global__ void __launch_bounds__(256) sum_rows(const int* values, int* sums) {
  __shared__ int partial[8];
  int sum = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0ULL, sum, lanes);
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = sum;
  if (WithBarrier) __syncthreads();
  if (threadIdx.x == 0) sums[blockIdx.x] = std::accumulate(partial, partial + blockDim.x / warpSize, 0LL);
}

TEST_P(Emulator, ReducesAcrossLanesAndWarpsUnderAnySchedule) {
  std::vector<int> values(768);
  std::iota(values.begin(), values.end(), 0);
  for (int schedule = 0; schedule < 8; ++schedule) {
    lb::emu::reset(GetParam(), schedule);
    std::vector<int> sums(3);
    sum_rows<true><<<3, 256>>>(values.data(), sums.data());
    EXPECT_EQ(sums, (std::vector{32640, 98176, 163712}));
    EXPECT_EQ(fault(), "");
  }
}

TEST_P(Emulator, AnAllowedRaceReadsJunkInEveryBlock) {
  lb::emu::allow(lb::emu::Hazard::race);
  lb::emu::allow(lb::emu::Hazard::unwritten_read);
  const std::vector<int> values(512, 1);
  std::vector<int> sums(2);
  sum_rows<false><<<2, 256>>>(values.data(), sums.data());
  EXPECT_NE(sums[0], 256);
  EXPECT_NE(sums[1], 256);
  EXPECT_NE(sums[1], 0);
  EXPECT_EQ(fault(), "");
}

__global__ void reverse(int* values) {
  extern __shared__ int staged[];
  const unsigned index = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned count = blockDim.x * blockDim.y * blockDim.z;
  values += (blockIdx.z * gridDim.y + blockIdx.y) * count;
  staged[index] = values[index];
  __syncthreads();
  values[index] = staged[count - 1 - index];
}

TEST_P(Emulator, RunsThreeDimensionsWithDynamicSharedMemory) {
  std::vector<int> values(420);
  std::iota(values.begin(), values.end(), 0);
  reverse<<<dim3(1, 2, 3), dim3(5, 7, 2), 70 * sizeof(int)>>>(values.data());
  for (int i = 0; i < 420; ++i) ASSERT_EQ(values[i], i / 70 * 70 + 69 - i % 70);
}

__global__ void exchange(int* out) {
  const int lane = static_cast<int>(threadIdx.x);
  out += 4 * threadIdx.x;
  out[0] = __shfl_sync(~0ULL, lane, 3, 8);
  out[1] = __shfl_up_sync(~0ULL, lane, 2, 8);
  out[2] = __shfl_xor_sync(~0ULL, lane, 5);
  out[3] = __builtin_popcountll(__ballot_sync(~0ULL, lane % 2));
}

TEST_P(Emulator, ShufflesAndVotes) {
  std::vector<int> out(256);
  exchange<<<1, GetParam()>>>(out.data());
  for (int lane = 0; lane < GetParam(); ++lane) {
    const auto own = out.begin() + 4L * lane;
    EXPECT_EQ(std::vector(own, own + 4),
              (std::vector{lane / 8 * 8 + 3, lane % 8 < 2 ? lane : lane - 2, lane ^ 5, GetParam() / 2}));
  }
}

__global__ void copy_vector(const char* from, char* to) {
  *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
}

TEST_P(Emulator, AMisalignedLoadOrStoreIsAFault) {
  alignas(16) char bytes[64] = {};
  copy_vector<<<1, 1>>>(bytes, bytes + 32);
  EXPECT_EQ(fault(), "");
  copy_vector<<<1, 1>>>(bytes + 8, bytes + 32);
  EXPECT_FAULT("misaligned access: an address that needs 16-byte alignment is off by 8, at emulator_test.cu");
  SetUp();
  copy_vector<<<1, 1>>>(bytes, bytes + 34);
  EXPECT_FAULT("off by 2");
}

__global__ void diverge(int how) {
  if (how == 0 && threadIdx.x < 100) __syncthreads();
  if (how == 0) __syncthreads();
  if (how == 1 && threadIdx.x % 2 == 0) __syncthreads();
  if (how == 1 && threadIdx.x % 2 == 1) __syncthreads();
  if (how == 2 && threadIdx.x % 2 == 0) __syncwarp();
  if (how == 2) __syncthreads();
}

TEST_P(Emulator, DivergenceIsAFaultAndTheNextLaunchIsClean) {
  const char* const faults[] = {"only 100 of 128 threads reach the barrier at emulator_test.cu",
                                "only 64 of 128", "waits for lanes that never arrive"};
  for (int how = 0; how < 3; ++how) {
    diverge<<<2, 128>>>(how);
    EXPECT_FAULT(faults[how]);
    SetUp();
    diverge<<<2, 128>>>(3);
    EXPECT_EQ(fault(), "");
  }
}

__global__ void hoard(float* out) {
  __shared__ float first[8192], second[32769];
  *out = first[0] = second[0] = 0;
}

TEST_P(Emulator, ALaunchThatAGpuWouldRefuseIsAFault) {
  const auto expect_refused = [&](dim3 grid, dim3 block, int shared_bytes, const std::string& words) {
    SetUp();
    diverge<<<grid, block, shared_bytes>>>(3);
    EXPECT_FAULT("launch refused: " + words);
    EXPECT_NE(cudaGetLastError(), cudaSuccess);
  };
  expect_refused(0, 32, 0, "gridDim.x is 0");
  expect_refused(dim3(1, 65536), 32, 0, "gridDim.y is 65536");
  if (GetParam() == 64) expect_refused(1 << 24, 256, 0, "gridDim.x * blockDim.x is 4294967296");
  expect_refused(1, 1025, 0, "blockDim.x is 1025");
  expect_refused(1, dim3(64, 32), 0, "the number of threads in a block is 2048");
  expect_refused(1, 32, 1 << 20, "dynamic shared memory");
  if (GetParam() == 32) expect_refused(1, 32, 49153, "the kernel uses at least 49153 bytes");
  SetUp();
  sum_rows<true><<<1, 512>>>(nullptr, nullptr);
  EXPECT_FAULT("exceeds __launch_bounds__(256)");
  SetUp();
  float out = 0;
  hoard<<<1, 1>>>(&out);
  EXPECT_FAULT("the kernel uses at least 163844 bytes of ");
}

INSTANTIATE_TEST_SUITE_P(Warps, Emulator, testing::Values(32, 64));

}  // namespace
