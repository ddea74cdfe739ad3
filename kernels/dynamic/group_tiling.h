// Deals rectangular groups of a matrix to teams of threads. A team holds one tile in its registers, a few
// chunks a thread. A group is one tile if a thread block can hold it, and is split into several otherwise.
#pragma once

#include <bit>

#include "kernels/common/chunk_grid.h"

namespace lb {

struct Extents {
  int64_t rows;
  int64_t cols;
};

// Division of a thread's index by a number of threads.
class ThreadDivider {
 public:
  explicit ThreadDivider(int64_t divisor) : multiplier_(static_cast<uint32_t>(ceil_div(1 << 20, divisor))) {}
  LB_DEVICE uint32_t quotient(uint32_t thread) const { return thread * multiplier_ >> 20; }

 private:
  uint32_t multiplier_;
};

// The chunks of a tile that one thread holds, each a fixed step from the one before.
struct Share {
  int64_t row;
  int64_t col;
  int head;       // How much of the first chunk lies before the group.
  int rows_left;  // From the first chunk to the group's end, or at least to the tile's.
  int cols_left;
};

struct GroupPlace {
  int64_t down;
  int64_t across;
};

// The threads of a team, and the tiles that cover a group.
struct TileShape {
  static constexpr int kMaxThreads = 512;
  static constexpr int kSplitThreads = 256;  // For the tiles of a split group, at most.
  static constexpr int kLeastThreads =
      128;  // Small teams share a block. On an H200, 128 is 2% faster than 256.

  static constexpr int kWidestWarp = 64;

  int share_chunks;
  bool steps_down;  // A thread's chunks lie in one column of chunks, not in one row.
  bool skewed;      // Each row's chunks start where its address is aligned, not where the group does.
  int64_t lanes_down;
  int64_t lanes_across;
  int64_t tiles_down = 1;
  int64_t tiles_across = 1;

  TileShape(Extents group, int chunks_a_thread, bool misaligned)
      : share_chunks(chunks_a_thread),
        steps_down(group.rows >= share_chunks && group.cols <= kWidestWarp * kChunk),
        // A skewed row takes one more chunk, which only a long one repays.
        skewed(misaligned && group.cols > kWidestWarp * kChunk) {
    group = {greater<int64_t>(group.rows, 1), greater<int64_t>(group.cols, 1)};
    const int64_t chunks = ceil_div(group.cols + (skewed ? kChunk - 1 : 0), kChunk);
    const int64_t down = steps_down ? ceil_div(group.rows, share_chunks) : group.rows;
    const int64_t across = steps_down ? chunks : ceil_div(chunks, share_chunks);
    lanes_across = fit_warps(across);
    lanes_down = fit_warps(down, ceil_div(kWidestWarp, lanes_across));
    if (lanes_down <= kMaxThreads / lanes_across) return;
    tiles_across = ceil_div(across, kSplitThreads);
    lanes_across = fit_warps(ceil_div(across, tiles_across));
    lanes_down = kSplitThreads / lanes_across;
    tiles_down = ceil_div(down, lanes_down);
  }

  int64_t tiles() const { return tiles_down * tiles_across; }

  // The next power of two up to `warp`, and beyond it the next multiple.
  static int64_t fit_warps(int64_t lanes, int64_t warp = kWidestWarp) {
    return lanes < warp ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(lanes)))
                        : ceil_div(lanes, warp) * warp;
  }
};

class GroupTiling {
 public:
  // `groups` counts the groups along each axis. An empty matrix has groups of no elements.
  // A group has fewer than 2^31 tiles.
  GroupTiling(Extents matrix, Extents group, Extents groups, const TileShape& tile)
      : group_(group),
        groups_(groups),
        last_{lesser(matrix.rows - (groups.rows - 1) * group.rows, group.rows),
              lesser(matrix.cols - (groups.cols - 1) * group.cols, group.cols)},
        tiles_(static_cast<uint32_t>(tile.tiles())),
        tiles_across_(static_cast<uint32_t>(tile.tiles_across)),
        by_groups_across_(greater<int64_t>(groups.cols, 1)),
        by_tiles_(tiles_),
        by_tiles_across_(tiles_across_),
        team_(static_cast<int>(tile.lanes_down * tile.lanes_across)),
        teams_(greater(TileShape::kLeastThreads / team_, 1)),
        lanes_across_(static_cast<int>(tile.lanes_across)),
        by_team_(team_),
        by_lanes_across_(lanes_across_),
        row_step_(tile.steps_down ? static_cast<int>(tile.lanes_down) : 0),
        col_step_(tile.steps_down ? 0 : lanes_across_ * kChunk),
        tile_rows_(static_cast<int>(tile.lanes_down) * (tile.steps_down ? tile.share_chunks : 1)),
        tile_cols_(lanes_across_ * kChunk * (tile.steps_down ? 1 : tile.share_chunks)),
        skewed_(tile.skewed) {}

  LB_HOST_DEVICE int64_t groups() const { return groups_.rows * groups_.cols; }
  LB_HOST_DEVICE uint32_t tiles() const { return tiles_; }  // Of one group.
  LB_HOST_DEVICE int team_size() const { return team_; }
  LB_HOST_DEVICE int teams_per_block() const { return teams_; }  // 1 if groups are split.

  // A team for every tile.
  LaunchShape shape() const { return {ceil_div(groups() * tiles_, teams_), team_ * teams_}; }

  LB_DEVICE uint32_t team() const { return by_team_.quotient(threadIdx.x); }
  LB_DEVICE uint32_t group_of_tile(uint32_t tile) const { return by_tiles_.small_quotient(tile); }

  LB_DEVICE GroupPlace place(int64_t group) const {
    const int64_t down = by_groups_across_.quotient(group);
    return {down, group - down * groups_.cols};
  }
  LB_DEVICE bool exists(const GroupPlace& place) const { return place.down < groups_.rows; }

  // What thread `member` of a team holds of a group's tile. Past the last group, that is nothing.
  template <int Bits>
  LB_DEVICE Share share(const InputRows& from, const GroupPlace& place, uint32_t tile,
                        uint32_t member) const {
    const uint32_t lane_down = by_lanes_across_.quotient(member);
    const uint32_t lane_col = (member - lane_down * lanes_across_) * kChunk;
    const int64_t rows = place.down == groups_.rows - 1 ? last_.rows : group_.rows;
    const int64_t cols = place.across == groups_.cols - 1 ? last_.cols : group_.cols;
    Share share{place.down * group_.rows + lane_down, place.across * group_.cols + lane_col, 0,
                exists(place) ? static_cast<int>(rows) : 0, static_cast<int>(cols)};
    bool starts_row = lane_col == 0;
    if (tiles_ > 1) {
      const uint32_t tile_down = by_tiles_across_.small_quotient(tile);
      const int64_t top = int64_t{tile_down} * tile_rows_;
      const int64_t left = int64_t{tile - tile_down * tiles_across_} * tile_cols_;
      share = {share.row + top, share.col + left, 0, within_reach(rows - top), within_reach(cols - left)};
      starts_row = starts_row && left == 0;
    }
    share.rows_left -= static_cast<int>(lane_down);
    share.cols_left -= static_cast<int>(lane_col);
    if (skewed_) {
      const auto skew =
          static_cast<int>(detail::misalignment(from.at<Bits>(share.row, share.col), Bits) / (Bits / 8));
      share.col -= skew;
      share.cols_left += skew;
      share.head = starts_row ? skew : 0;
    }
    return share;
  }

  // Bit i is set if all 8 elements of chunk i belong to the group.
  template <int Chunks>
  LB_DEVICE uint32_t whole_chunks(const Share& share) const {
    uint32_t whole = 0;
    int rows = share.rows_left;
    int cols = share.cols_left;
#pragma unroll
    for (int i = 0; i < Chunks; ++i, rows -= row_step_, cols -= col_step_) {
      if (rows > 0 && cols >= kChunk) whole |= 1U << i;
    }
    return share.head == 0 ? whole : whole & ~1U;
  }

  // The part of a chunk that belongs to the group. If its count is 0, so is that of every later chunk.
  LB_DEVICE ChunkPlace piece(const Share& share, int chunk) const {
    const int skipped = chunk == 0 ? share.head : 0;
    const int count = greater(lesser(share.cols_left - chunk * col_step_, int{kChunk}) - skipped, 0);
    return {share.row + chunk * row_step_, share.col + (chunk * col_step_ + skipped),
            chunk * row_step_ < share.rows_left ? count : 0};
  }

  // The bytes from one chunk of a share to the next.
  int64_t step(int64_t pitch, int bits) const { return row_step_ * pitch + col_step_ * (bits / 8); }

 private:
  LB_DEVICE static int within_reach(int64_t distance) {
    constexpr int64_t kPastAnyTile = 1 << 20;
    return static_cast<int>(greater(lesser(distance, kPastAnyTile), -kPastAnyTile));
  }

  Extents group_;
  Extents groups_;
  Extents last_;  // Of the groups at the bottom and at the right.
  uint32_t tiles_;
  uint32_t tiles_across_;
  Divider by_groups_across_;
  Divider by_tiles_;
  Divider by_tiles_across_;
  int team_;
  int teams_;
  int lanes_across_;
  ThreadDivider by_team_;
  ThreadDivider by_lanes_across_;
  int row_step_;
  int col_step_;
  int tile_rows_;
  int tile_cols_;
  bool skewed_;
};

}  // namespace lb
