// Deals a matrix whose groups span rows to thread blocks. A block takes whole groups where it can, and
// otherwise a part of one, or the same rows of a few. It goes down its region a tile at a time, and most
// regions are one tile.
#pragma once

#include <initializer_list>
#include <numeric>

#include "kernels/common/chunk_grid.h"
#include "kernels/common/tuning.h"

namespace lb {

// A block's part of one axis.
struct Span {
  int64_t first;
  int64_t first_group;
  int count;
  uint32_t part;  // Of its groups.
};

// How one axis is cut into spans of at most `most`.
struct Cut {
  int64_t extent;
  int groups;      // Of a span.
  int64_t period;  // A span of whole groups, or a group of several spans.
  int span;
  int64_t parts = ceil_div(period, span);
  int64_t spans = ceil_div(extent, period) * parts;
  int last_count = static_cast<int>(lesser<int64_t>(extent - (spans - 1) * span, span));  // With one part.
  Divider by_parts{static_cast<uint64_t>(parts)};
  Divider by_group{static_cast<uint64_t>(lesser<int64_t>(period / groups, 1 << 30))};

  Cut(int64_t length, int64_t group, int64_t most)
      : extent(length),
        groups(static_cast<int>(greater<int64_t>(most / group, 1))),
        period(groups * group),
        span(static_cast<int>(lesser(period, most))) {}

  // Some parts of a short group may be empty.
  LB_DEVICE Span at(uint32_t index) const {
    if (parts == 1) {  // The same, in a quarter of the instructions.
      const bool last = index + 1 == static_cast<uint32_t>(spans);
      return {index * period, int64_t{index} * groups, last ? last_count : span, 0};
    }
    const uint32_t whole = by_parts.small_quotient(index);
    const uint32_t part = index - whole * static_cast<uint32_t>(parts);
    const int64_t into = int64_t{part} * span;
    const int64_t first = whole * period + into;
    const int64_t count = greater<int64_t>(lesser<int64_t>(lesser(period - into, extent - first), span), 0);
    return {first, int64_t{whole} * groups, static_cast<int>(count), part};
  }

  // Both count from the start of a span.
  LB_DEVICE int group_of(int index) const { return static_cast<int>(by_group.small_quotient(index)); }
};

// A tile has `lanes` threads across and `downs` down. Each moves `steps` pieces of 32 bytes.
struct ColumnTiling {
  static constexpr int kPieceBits = 256;

  Cut down;
  Cut across;
  int lanes;
  int downs;
  int steps;
  int width;    // Of a piece, in columns.
  int cluster;  // The blocks that hold a group's parts together, or 1. Only one axis has parts then.
  int group_rows = static_cast<int>(lesser<int64_t>(down.period / down.groups, down.span));
  int tile_rows = downs * steps;
  int tiles = static_cast<int>(ceil_div(down.span, tile_rows));
  // A slot holds a group's maximum and its factor. The columns that only fill up a piece have slots too.
  int slots_across = static_cast<int>(ceil_div(lanes * width, across.period / across.groups));
  int slots = down.groups * padded(slots_across);
  // The first halves of a tile's pieces lie together, and then the second, half the banks further on.
  int half_vectors = lanes * tile_rows | 4;
  int64_t blocks_across = across.spans;
  Divider by_blocks_across{static_cast<uint64_t>(blocks_across)};
  Divider by_cluster{static_cast<uint64_t>(cluster)};
  Divider by_lanes{static_cast<uint64_t>(lanes)};
  Divider by_slots_across{static_cast<uint64_t>(slots_across)};

  // A gap after every chunk spreads adjacent threads over the banks of shared memory.
  LB_HOST_DEVICE static int padded(int index) { return index + (index >> 3); }

  template <class Byte>
  bool is_whole(const Rows<Byte>& tensor, int bits) const {
    return lb::is_whole(tensor, bits, across.extent, width) &&
           (blocks_across == 1 || (across.period | across.span) % width == 0);
  }
  bool reads_twice() const { return down.parts * across.parts > cluster; }

  // Of shared memory, in whole vectors: the tile, the factors, the maxima, and those of a cluster's blocks.
  LB_HOST_DEVICE int words(int factor_bytes) const {
    return 8 * half_vectors + ((slots * (factor_bytes / 4 + 1 + (cluster > 1 ? cluster : 0)) + 3) & ~3);
  }

  // With `more` floats for the kernel's own use.
  LaunchShape shape(int factor_bytes, int more) const {
    const int64_t blocks = down.spans > INT32_MAX / blocks_across ? INT64_MAX : down.spans * blocks_across;
    return {blocks,
            static_cast<int>(ceil_div(lanes * downs, kMinWarpSize)) * kMinWarpSize,
            4 * (words(factor_bytes) + more),
            1,
            1,
            cluster};
  }
};

// Takes a matrix that is not empty, in groups no wider than it is.
struct ColumnPlanner {
  lb_shape matrix;
  lb_shape group;
  int width;    // Of a piece.
  int threads;  // Of a block, at most.
  int steps;
  int most_cluster = 1;
  int lane_multiple = 1;

  // Of the plans that read x once, the one with the fewest tiles to a block, and then the fewest blocks to a
  // group. Narrow tiles are a little slower than wide ones.
  ColumnTiling plan() const {
    const int64_t good = Tuning::kTileLanes * width;
    const int64_t usual = matrix.cols < 2 * good && parts_down(matrix.cols, 1) == 1 ? matrix.cols : good;
    const int64_t most = lesser<int64_t>(Tuning::kMostTileCols, threads * width);
    for (int tiles = 1; tiles <= Tuning::kMostTiles; tiles *= 2) {
      const int64_t widest = threads / ceil_div(group.rows, tiles * steps) * width / kSector * kSector;
      int64_t best = 0;
      int64_t fewest = most_cluster + 1;
      for (const int64_t cols : {usual, good / 2, group.cols, lesser(widest, most)}) {
        if (cols < lesser(good / 2, matrix.cols) || cols > most) continue;
        const int64_t across = ceil_div(group.cols, cols);
        const int64_t down = parts_down(lesser(cols, matrix.cols), tiles);
        if ((across > 1 && down > 1) || across * down >= fewest) continue;
        best = cols;
        fewest = across * down;
      }
      if (best != 0) return tiling(best, tiles, true);
    }
    const int64_t only = lesser(matrix.cols, 2 * good);
    return tiling(group.cols > good || matrix.cols == only ? only : good, Tuning::kSplitTiles, false);
  }

 private:
  static constexpr int kSector = 32;  // Of codes. Tiles start on one, if the groups allow it.

  int lanes(int64_t cols) const {
    return static_cast<int>(ceil_div(cols, width * lane_multiple)) * lane_multiple;
  }
  int64_t tile_rows(int64_t cols) const { return threads / lanes(cols) * steps; }
  int64_t parts_down(int64_t cols, int tiles) const { return ceil_div(group.rows, tile_rows(cols) * tiles); }

  // The length of the fewest equal spans of whole units, none over `most`, that cover `length`.
  static int64_t even_span(int64_t length, int64_t most, int64_t unit) {
    const int64_t units = ceil_div(length, unit);
    return ceil_div(units, ceil_div(units, most / unit)) * unit;
  }

  ColumnTiling tiling(int64_t most_cols, int tiles, bool once) const {
    const int64_t aligned = std::lcm<int64_t>(lesser(group.cols, most_cols), kSector);
    const int64_t cols = group.cols > most_cols ? even_span(group.cols, most_cols, kSector)
                         : matrix.cols <= most_cols
                             ? ceil_div(matrix.cols, group.cols) * group.cols
                             : even_span(matrix.cols, most_cols, aligned <= most_cols ? aligned : group.cols);
    const int64_t used = lesser(cols, matrix.cols);
    const int64_t most_rows = tile_rows(used) * tiles;
    const int64_t rows = group.rows > most_rows
                             ? even_span(group.rows, most_rows, 1)
                             : even_span(matrix.rows, greater(tile_rows(used), group.rows), group.rows);
    const Cut down(matrix.rows, group.rows, rows);
    const Cut across(matrix.cols, group.cols, cols);
    const int64_t downs = ceil_div(rows, ceil_div(rows, tile_rows(used)) * steps);
    return {down,
            across,
            lanes(used),
            static_cast<int>(downs),
            steps,
            width,
            once ? static_cast<int>(down.parts * across.parts) : 1};
  }
};

}  // namespace lb
