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

  static constexpr int kTilePieces = 1024;
  static constexpr int kTileSteps = 8;
  static constexpr int kTileLanes = 16;
  static constexpr int kMostTileCols = 2048;
  static constexpr int kMostTiles = 4;
  static constexpr int kSplitTiles = 1;
  static constexpr int kMostTileCluster = 16;
  static constexpr int kFusedTileThreads = 192;

  // Packing scales.

  static constexpr int kGroupsPerStep = 256;
};

// Another GPU gets a struct of its own, derived from this one, once it has been measured.
using Tuning = H200Tuning;

}  // namespace lb
