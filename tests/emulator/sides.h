// The sides of the comparison of the emulator's CUDA headers with the real ones.
#pragma once

#include <cstdint>

#ifndef HAS_BLACKWELL_TYPES
#define HAS_BLACKWELL_TYPES 1
#endif

enum class Group {
  narrowing,
  to_half,
  to_bfloat16,
  from_integers,
  widening,
  from_fp8,
  packed_fp8,
  to_integers,
  scales_and_fp4,
  arithmetic_16,
  extremes_16,
  comparisons_16,
  // CUDA has the rest only on the device.
  fma_16,
  sums,
  products,
  quotients,
  roots,
  fma,
  extremes,
  rounding_to_integers,
  integers,
  end
};

inline constexpr uint32_t kBatch = 1 << 16;

// A batch has every upper half, and one lower half.
void evaluate_emulated(Group group, uint32_t lower_half, uint64_t* results);
void evaluate_on_host(Group group, uint32_t lower_half, uint64_t* results);
bool evaluate_on_gpu(Group group, uint32_t lower_half, uint64_t* results);  // False if it cannot.
