// The numbers that were chosen by timing, each with what was measured. No result depends on them.
#pragma once

#include <cstdint>

namespace lb {

// Figures are in percent of a copy's speed on an H200.
struct H200Tuning {
  // Moving tiles.

  // How far a block's prefetch runs ahead of its loads. It gains 3 points on odd rows, and 5 with FP4.
  static constexpr std::int64_t kLookaheadBytes = 4 << 20;

  // Teams and softmax.

  // Quantizing groups along rows.

  static constexpr int kGroupThreads = 256;

  // Quantizing whole rows.

  // Quantizing groups that span rows.

  static constexpr int kTileCols = 256;
  static constexpr int kTileThreads = 256;
  static constexpr int kMostTileThreads = 512;
  static constexpr int kMostTileCluster = 16;
  static constexpr int kMxLanes = 32;
  static constexpr int kTileAhead = 0;

  // Packing scales.

  static constexpr int kGroupsPerStep = 256;
};

// Another GPU gets a struct of its own, derived from this one, once it has been measured.
using Tuning = H200Tuning;

}  // namespace lb
