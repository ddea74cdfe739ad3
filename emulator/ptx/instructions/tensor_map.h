// What a CUtensorMap's 128 bytes hold here. A GPU's own layout is undocumented, so kernels cannot depend on
// it.
#pragma once

#include <string>

#include "emulator/ptx/types.h"

namespace lb::ptx {

inline constexpr int kMostTensorRank = 5;
inline constexpr u32 kTensorMapBytes = 128;

// Each field is as tensormap.replace gives it.
struct TensorMap {
  u64 address;
  u64 strides[kMostTensorRank - 1];
  u32 extents[kMostTensorRank];
  u32 box[kMostTensorRank];
  u32 element_strides[kMostTensorRank];
  u32 last_axis;
  u32 element_type;
  u32 interleave;
  u32 swizzle;
  u32 fills_with_nan;

  // These need a map in which fault() finds nothing.
  Type type() const;
  u32 element_bytes() const { return bits_of(type()) / 8; }
  bool flushes() const { return element_type == 8; }
  u32 swizzle_bytes() const { return 16U << swizzle; }
  u32 row_pitch() const {
    return swizzle == 0 ? box[0] * element_bytes() : swizzle_bytes();
  }  // In shared memory.
  u32 steps_along(u64 axis) const { return (box[axis] + element_strides[axis] - 1) / element_strides[axis]; }

  // Why the driver would refuse it, or nothing.
  std::string fault() const;
  // What of it the executor lacks, or null.
  const char* lack() const;
};
static_assert(sizeof(TensorMap) <= kTensorMapBytes);

}  // namespace lb::ptx
