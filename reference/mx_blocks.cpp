#include "reference/mx_blocks.h"

#include <algorithm>

namespace lastbit::ref {
namespace {

using std::int64_t;

// cuBLAS's tile of scales.
constexpr int64_t kTileLanes = 128;
constexpr int64_t kTileBlocks = 4;
constexpr int64_t kTileBytes = kTileLanes * kTileBlocks;

int64_t parts(int64_t count, int64_t each) { return (count + each - 1) / each; }

}  // namespace

MxBlocks::MxBlocks(int64_t rows, int64_t cols, bool along_rows, ScaleLayout layout)
    : along_rows_(along_rows),
      layout_(layout),
      lanes_(along_rows ? rows : cols),
      lane_length_(along_rows ? cols : rows),
      blocks_(parts(lane_length_, kMxBlockLength)) {}

BlockId MxBlocks::block_of(Cell element) const {
  return along_rows_ ? BlockId{element.row, element.col / kMxBlockLength}
                     : BlockId{element.col, element.row / kMxBlockLength};
}

int MxBlocks::length_of(BlockId id) const {
  return static_cast<int>(std::min<int64_t>(kMxBlockLength, lane_length_ - id.block * kMxBlockLength));
}

Cell MxBlocks::element_of(BlockId id, int position) const {
  return oriented(id.lane, id.block * kMxBlockLength + position);
}

Cell MxBlocks::scales_shape() const {
  if (layout_ == ScaleLayout::plain) return oriented(lanes_, blocks_);
  const Cell padded =
      oriented(parts(lanes_, kTileLanes) * kTileLanes, parts(blocks_, kTileBlocks) * kTileBlocks);
  if (layout_ == ScaleLayout::padded) return padded;
  // An impossible shape stays impossible, for the caller to refuse.
  int64_t bytes = 0;
  return {1, __builtin_mul_overflow(padded.row, padded.col, &bytes) ? int64_t{1} << 58
                                                                    : std::min(bytes, int64_t{1} << 58)};
}

Cell MxBlocks::scale_of(BlockId id) const {
  if (layout_ != ScaleLayout::swizzled) return oriented(id.lane, id.block);
  const int64_t tile = id.lane / kTileLanes * parts(blocks_, kTileBlocks) + id.block / kTileBlocks;
  return {0,
          tile * kTileBytes + 16 * (id.lane % 32) + 4 * (id.lane % kTileLanes / 32) + id.block % kTileBlocks};
}

std::optional<BlockId> MxBlocks::block_under(Cell scale) const {
  BlockId id = along_rows_ ? BlockId{scale.row, scale.col} : BlockId{scale.col, scale.row};
  if (layout_ == ScaleLayout::swizzled) {
    const int64_t tile = scale.col / kTileBytes;
    const int64_t byte = scale.col % kTileBytes;
    const int64_t tiles_across = parts(blocks_, kTileBlocks);
    id = {tile / tiles_across * kTileLanes + byte % 16 / 4 * 32 + byte / 16,
          tile % tiles_across * kTileBlocks + byte % 4};
  }
  if (id.lane >= lanes_ || id.block >= blocks_) return std::nullopt;
  return id;
}

}  // namespace lastbit::ref
