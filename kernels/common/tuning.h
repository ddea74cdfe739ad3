// The numbers that were chosen by timing, each with what was measured. No result depends on them.
#pragma once

#include <cstdint>

namespace lb {

// Figures are in percent of a copy's speed on an H200.
struct H200Tuning {
  // Moving tiles.

  // How far a block's prefetch runs ahead of its loads. It gains 3 points on odd rows, and 5 with FP4.
  static constexpr std::int64_t kLookaheadBytes = 4 << 20;
  // The same for calls that mostly write: 2 points for aligned dequantizing, and up to 10 for an odd cast.
  static constexpr std::int64_t kWideningLookaheadBytes = 2 << 20;
  // Rows of an output up to this length have their end sectors prefetched: 17 points at 201, and 2 at 1,001.
  static constexpr std::int64_t kMostGappedRowBytes = 2048;

  // Transposing.

  // A box's shared memory and threads. Half of each loses up to 12 points on large calls with 16 bits.
  static constexpr std::int64_t kBoxBytes = 40 << 10;
  static constexpr int kBoxThreads = 512;
  // Small boxes, with half the threads, serve a call that would have few. For bytes they also gain up to 12
  // points if x is misaligned or not tall.
  static constexpr std::int64_t kSmallBoxBytes = 24 << 10;
  static constexpr std::int64_t kLeastBoxes = 264;
  static constexpr std::int64_t kTallRows = 2048;
  // A box's usual width is the lesser of these. Rows of 256 bytes gain 3 points over 128 with 16 and 32 bits,
  // and lose 5 with 8, for which they make the box too short.
  static constexpr std::int64_t kBoxCols = 128;
  static constexpr std::int64_t kBoxRowBytes = 256;
  // Aligned tiles lead boxes up to this span of a tensor, if they are a third full or this few.
  static constexpr std::int64_t kMostTiledBytes = 128 << 20;
  static constexpr std::int64_t kFewTiles = 1024;

  // Teams and softmax.

  static constexpr int kLaneTeamThreads = 128;  // Of a block whose teams are a warp or less.
  // Rows that would take fewer threads than this get larger teams.
  static constexpr int kThreadsOfFewRows = 1 << 16;
  // The blocks that sweep a few rows. Softmax of 16x2000000 reaches 46 with these, and 39 with four times as
  // many.
  static constexpr int kSweepBlocks = 792;
  // Softmax's lookahead for long 16-bit rows. 16384x4096 reaches 92 with none, 97 with this, and 90 at 12 MB.
  // f32 has too little to compute for each byte to gain.
  static constexpr std::int64_t kSoftmaxAheadBytes = 7 << 20;
  // A call of up to so many elements is a matter of latency, and fetches its input before it may read it.
  static constexpr std::int64_t kSmallSoftmax = 2 << 20;

  // Quantizing groups along rows.

  // Blocks of 256 lose 3 points. A call of one wave takes 0.08 us less with the smaller block.
  static constexpr int kGroupThreads = 128;
  static constexpr int kSmallCallGroupThreads = 64;
  // More spill registers, which costs 12 points.
  static constexpr int kResidentNvfp4Blocks = 9;
  // For a thread that loads so many bytes. With 10 blocks for 12, MX lost 7 points.
  static constexpr int resident_group_blocks(int bytes, bool whole) {
    return bytes <= 32 && whole ? 12 : bytes <= 64 ? 7 : 5;
  }

  // Quantizing whole rows.

  // Of a cluster's blocks. Rows of 28,672 reach 85 with 256, and 74 with 512.
  static constexpr int kRowClusterThreads = 256;
  // Of the blocks that take a group in two passes.
  static constexpr int kRowPartThreads = 256;
  // A norm to FP8 at 16384x4096 reaches 89 with none, 93 with 5 MB, 96 with 7 and 95 with 12.
  static constexpr std::int64_t kNormLookaheadBytes = 7 << 20;

  // Quantizing groups that span rows.

  // Of dynamic_quantize. In bf16, groups of 128x128 reach 90 with 256 threads, and 87 with 128.
  static constexpr int kTileThreads = 256;
  // The chunks across a tile of MX. At 4096x7168, 16 gain 4 points with columns alone, if all is aligned.
  // They lose 3 with both axes, and up to 9 on odd rows.
  static constexpr int kMxLanes = 32;
  static constexpr int kMxColumnLanes = 16;
};

// Another GPU gets a struct of its own, derived from this one, once it has been measured.
using Tuning = H200Tuning;

}  // namespace lb
