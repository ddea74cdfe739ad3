// Copies of 64 values in HIP, right and wrong, for test_emulator.py. Most count lanes, and copy if the counts
// are those of AMD's wavefront.
#include <hip/hip_runtime.h>

#include "copies.h"

constexpr int kLanes = warpSize;

__device__ void copy_if(bool right, Row row) { row.y[threadIdx.x] = right ? row.x[threadIdx.x] : 0; }

__device__ int active() { return __popcll(__ballot(1)); }

template <int Width>
__device__ int sum(int value) {
#pragma unroll
  for (int lanes = Width / 2; lanes > 0; lanes /= 2) value += __shfl_xor(value, lanes);
  return value;
}

__global__ void groups_then_wave(Row row) {
  int total = 0;
  for (unsigned round = 0; round < threadIdx.x / 16; ++round) total += sum<16>(1);
  copy_if(sum<kLanes>(total) == 16 * 16 * (1 + 2 + 3), row);
}

__global__ void one_function_in_two_arms(Row row) {
  int count = 0;
  if (threadIdx.x < 10)
    count = active() - 10;
  else if (threadIdx.x < 30)
    count = active() - 20;
  else
    count = active() - 34;
  copy_if(count == 0 && active() == 64, row);
}

// Lanes that skip the end of a round wait for the others before the next.
__global__ void skip_the_end_of_a_round(Row row) {
  bool right = true;
  int round = 0;
  do {
    right &= active() == 64;
    if (threadIdx.x % 2 == 0) continue;
    switch (threadIdx.x % 4) {
      case 1: right &= active() == 16; [[fallthrough]];
      default: break;
    }
    __syncwarp();
    right &= active() == 32;
  } while (__any(++round < 3 && threadIdx.x == 0));
  copy_if(right && round == 3, row);
}

__device__ int some_vote(bool votes) {
  const int before = active();
  if (!votes) return before;
  return before + active();
}

__global__ void calls_in_one_statement(Row row) {
  __shared__ int ones[64];
  ones[threadIdx.x] = 1;
  const auto load = [&](unsigned at) {
    const int value = ones[at];
    return value;
  };
  const bool low = threadIdx.x < 8;
  const int twice = some_vote(low) + some_vote(low);
  const int some = sum<64>(low ? load(63 - threadIdx.x) : 0);
  copy_if(twice == (low ? 144 : 128) && some == 8, row);
}

// With 128 threads, the values come from another wavefront.
__global__ void swap_with_no_barrier(Row row) {
  __shared__ volatile float tile[128];
  const unsigned other = blockDim.x - 1 - threadIdx.x;
  tile[other] = row.x[other % 64];
  const float value = tile[threadIdx.x];
  if (threadIdx.x < 64) row.y[threadIdx.x] = value;
}

__global__ void scan_in_lockstep(Row row) {
  __shared__ volatile unsigned sums[64];
  sums[threadIdx.x] = 1;
  for (unsigned step = 1; step < 64; step *= 2) {
    if (threadIdx.x >= step) sums[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x - step];
  }
  copy_if(sums[63 - threadIdx.x] == 64 - threadIdx.x, row);
}

__global__ void rotate_vectors_in_place(Row row) {
  __shared__ uint4 tile[64];
  tile[threadIdx.x] = make_uint4(threadIdx.x, 0, 0, 0);
  __builtin_amdgcn_wave_barrier();
  tile[threadIdx.x] = tile[(threadIdx.x + 1) % 64];
  copy_if(tile[threadIdx.x].x == (threadIdx.x + 1) % 64, row);
}

__global__ void store_to_one_word(Row row) {
  __shared__ volatile unsigned winner;
  winner = threadIdx.x;
  copy_if(winner < 64, row);
}

// On AMD's GPUs this mask is empty.
__global__ void shift_by_the_width(Row row) { copy_if((1ULL << row.cols) - 1 == __ballot(1), row); }

template <int Kilobytes>
__global__ void stage(Row row) {
  __shared__ volatile float tile[Kilobytes * 256];
  tile[threadIdx.x] = row.x[threadIdx.x];
#if HIP_VERSION_MAJOR >= 6 && !defined(CUDART_VERSION)
  row.y[threadIdx.x] = tile[threadIdx.x];
#endif
#ifdef __gfx950__
  row.y[threadIdx.x] = 0;
#endif
}

Copies copies() {
  return {
      BLOCK_OF(64, groups_then_wave),
      BLOCK_OF(64, one_function_in_two_arms),
      BLOCK_OF(64, skip_the_end_of_a_round),
      BLOCK_OF(64, calls_in_one_statement),
      BLOCK_OF(64, swap_with_no_barrier),
      COPY(swap_between_wavefronts, hipLaunchKernelGGL(swap_with_no_barrier, 1, 128, 0, stream, row)),
      BLOCK_OF(64, scan_in_lockstep),
      BLOCK_OF(64, rotate_vectors_in_place),
      BLOCK_OF(64, store_to_one_word),
      BLOCK_OF(64, shift_by_the_width),
      BLOCK_OF(64, stage<64>),
      BLOCK_OF(64, stage<160>),
      BLOCK_OF(64, stage<161>),
  };
}
