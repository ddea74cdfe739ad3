// Where the scale of an MX block lies, in each layout.
#pragma once

#include "kernels/common/arguments.h"
#include "lastbit/device/mx.h"

namespace lb {

inline constexpr int kScaleTileLanes = 128;
inline constexpr int kScaleTileBlocks = 4;

// A scale is named by its `lane`, which is the row or column that its block lies in, and by which block of
// that lane it is.
class ScaleMap {
 public:
  ScaleMap() = default;
  ScaleMap(int64_t rows, int64_t cols, lb_axis axis, lb_scale_layout layout)
      : along_rows_(axis == LB_AXIS_ROWS), swizzled_(layout == LB_SCALES_SWIZZLED) {
    lanes = along_rows_ ? rows : cols;
    blocks = ceil_div(along_rows_ ? cols : rows, kMxBlock);
    const bool plain = layout == LB_SCALES_PLAIN;
    padded_lanes = plain ? lanes : ceil_div(lanes, kScaleTileLanes) * kScaleTileLanes;
    padded_blocks = plain ? blocks : ceil_div(blocks, kScaleTileBlocks) * kScaleTileBlocks;
  }

  lb_shape shape() const {
    if (swizzled_) return {1, padded_lanes * padded_blocks};
    return along_rows_ ? lb_shape{padded_lanes, padded_blocks} : lb_shape{padded_blocks, padded_lanes};
  }

  LB_HOST_DEVICE int64_t padding() const { return padded_lanes * padded_blocks - lanes * blocks; }
  LB_HOST_DEVICE bool along_rows() const { return along_rows_; }
  LB_HOST_DEVICE bool swizzled() const { return swizzled_; }

  template <class Byte>
  LB_DEVICE Byte* at(const Rows<Byte>& scales, int64_t lane, int64_t block) const {
    if (!swizzled_)
      return scales.data + (along_rows_ ? lane * scales.pitch + block : block * scales.pitch + lane);
    const auto low = static_cast<uint32_t>(lane);
    const uint32_t in_tile = low % 32 * 16 + low / 32 % 4 * 4 + static_cast<uint32_t>(block) % 4;
    return scales.data + ((lane & -kScaleTileLanes) * padded_blocks +
                          (block & -kScaleTileBlocks) * kScaleTileLanes + in_tile);
  }

  int64_t lanes = 0;
  int64_t blocks = 0;
  int64_t padded_lanes = 0;
  int64_t padded_blocks = 0;

 private:
  bool along_rows_ = true;
  bool swizzled_ = false;
};

}  // namespace lb
