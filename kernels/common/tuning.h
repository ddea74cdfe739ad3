// The numbers that were chosen by timing, each with what was measured. No result depends on them.
#pragma once

#include <cstdint>

#ifndef RES
#define RES 7
#endif
namespace lb {

// Figures are in percent of a copy's speed on an H200.
struct H200Tuning {
  // Moving tiles.

  // How far a block's prefetch runs ahead of its loads. It gains 3 points on odd rows, and 5 with FP4.
  static constexpr std::int64_t kLookaheadBytes = 4 << 20;

  // Teams and softmax.

  // Quantizing groups along rows.

  // Blocks of 256 lose 3 points. A call of one wave takes 0.08 us less with the smaller block.
  static constexpr int kGroupThreads = 128;
  static constexpr int kSmallCallGroupThreads = 64;
  // For a thread that loads so many bytes. With 10 blocks for 12, MX lost 7 points.
  static constexpr int resident_group_blocks(int bytes, bool whole) {
    return bytes <= 32 && whole ? 12 : bytes <= 64 ? RES : 5;
  }

  // Quantizing whole rows.

  // Quantizing groups that span rows.

  static constexpr int kTileCols = 256;
  static constexpr int kTileThreads = 256;
  static constexpr int kMostTileThreads = 512;
  static constexpr int kMostTileCluster = 16;
  static constexpr int kMxLanes = 32;
  static constexpr int kTileAhead = 0;

  // Packing scales.
};

// Another GPU gets a struct of its own, derived from this one, once it has been measured.
using Tuning = H200Tuning;

}  // namespace lb
