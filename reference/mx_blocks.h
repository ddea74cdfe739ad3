// How a matrix divides into MX blocks, and where their scales lie
// (docs/reference/ops/mx.md, "Scale layouts").
#pragma once

#include <cstdint>
#include <optional>

#include "reference/mx.h"

namespace lastbit::ref {

enum class ScaleLayout { plain, padded, swizzled };

struct Cell {
  std::int64_t row;
  std::int64_t col;
};

// A lane is a row if blocks run along rows, and a column otherwise.
struct BlockId {
  std::int64_t lane;
  std::int64_t block;
};

class MxBlocks {
 public:
  MxBlocks(std::int64_t rows, std::int64_t cols, bool along_rows, ScaleLayout layout);

  std::int64_t lanes() const { return lanes_; }
  std::int64_t blocks_in_lane() const { return blocks_; }

  BlockId block_of(Cell element) const;
  int length_of(BlockId id) const;
  bool is_short(BlockId id) const { return length_of(id) < kMxBlockLength; }
  Cell element_of(BlockId id, int position) const;

  // Swizzled scales are one row.
  Cell scales_shape() const;
  Cell scale_of(BlockId id) const;
  // Nothing for a byte of padding.
  std::optional<BlockId> block_under(Cell scale) const;

 private:
  Cell oriented(std::int64_t lane, std::int64_t along) const {
    return along_rows_ ? Cell{lane, along} : Cell{along, lane};
  }

  bool along_rows_;
  ScaleLayout layout_;
  std::int64_t lanes_;
  std::int64_t lane_length_;
  std::int64_t blocks_;
};

}  // namespace lastbit::ref
