// Deals a matrix whose groups span rows to thread blocks. On each axis, a block takes whole groups where it
// can, and otherwise a part of one.
#pragma once

#include <initializer_list>
#include <numeric>

#include "kernels/common/tuning.h"
#include "kernels/quantize/columns.h"

namespace lb::ops::dynamic_quantize {

inline constexpr int kStackRows = 8;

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

  // Both the index and the group count from the start of a span.
  LB_DEVICE int group_of(int index) const { return static_cast<int>(by_group.small_quotient(index)); }
};

// A tile has `lanes` stacks across, and `downs` down.
struct Tiling {
  Cut down;
  Cut across;
  int lanes;
  int band_rows;  // Those of a band of groups, or the tile's if they are fewer.
  int cluster;    // The blocks that hold a group's parts together, or 1. Only one axis has parts then.
  // Rows go in pairs, and no pair may span two bands. So bands of an odd height each start a new stack.
  int stacked_rows =
      band_rows % 2 == 0 ? band_rows : static_cast<int>(ceil_div(band_rows, kStackRows)) * kStackRows;
  bool has_pairs = down.groups > 1 && stacked_rows % kStackRows != 0;  // Some stack spans bands.
  int downs = static_cast<int>(ceil_div(down.groups * stacked_rows, kStackRows));
  int threads = static_cast<int>(ceil_div(lanes * downs, kMinWarpSize)) * kMinWarpSize;
  // Maxima pass through slots in shared memory. If no chunk has two groups, a band has a slot for each group,
  // and otherwise for each column.
  bool wide = across.groups == 1 || across.period / across.groups % kChunk == 0;
  int slots_across = wide ? across.groups : lanes * kChunk;
  int slots = down.groups * padded(slots_across);
  int peers = cluster > 1 ? cluster : 0;
  bool stacks_blocks = peers > 0 && down.parts > 1;
  Divider by_spans_across{static_cast<uint64_t>(across.spans)};
  Divider by_cluster{static_cast<uint64_t>(cluster)};
  Divider by_lanes{static_cast<uint64_t>(lanes)};
  Divider by_stacked_rows{static_cast<uint64_t>(stacked_rows)};
  Divider by_slots_across{static_cast<uint64_t>(slots_across)};

  // A gap after every chunk spreads adjacent threads over the banks of shared memory.
  LB_HOST_DEVICE static int padded(int index) { return index + (index >> 3); }

  template <class Byte>
  bool is_whole(const Rows<Byte>& tensor, int bits) const {
    return lb::is_whole(tensor, bits, across.extent, kChunk) &&
           (across.spans == 1 || across.period % kChunk == 0);
  }
  bool reads_twice() const { return down.parts * across.parts > cluster; }

  // Shared memory holds the maxima, those of the cluster's blocks, the scales, `smooth` and the codes' image.
  int scales_at = (slots * (1 + peers) * 4 + 7) & ~7;
  int smooth_at = (scales_at + slots * static_cast<int>(sizeof(GroupScale)) + 15) & ~15;
  LB_HOST_DEVICE int image_at(bool smooths) const { return smooth_at + (smooths ? 4 * kChunk * lanes : 0); }

  LaunchShape shape(bool smooths, bool has_image) const {
    return {.blocks = down.spans > INT32_MAX / across.spans ? INT64_MAX : down.spans * across.spans,
            .threads = threads,
            .shared_bytes = image_at(smooths) + (has_image ? lanes * kChunk * down.span : 0),
            .cluster_blocks = cluster};
  }

  struct Spans {
    Span rows;
    Span cols;
  };

  // Blocks go along the rows, but those of a cluster are adjacent.
  LB_DEVICE Spans spans(uint32_t block) const {
    const uint32_t index = stacks_blocks ? by_cluster.small_quotient(block) : block;
    const uint32_t row = by_spans_across.small_quotient(index);
    return {down.at(stacks_blocks ? (row - index) * cluster + block : row),
            across.at(index - row * static_cast<uint32_t>(across.spans))};
  }

  LB_DEVICE int band_of(int stacked_row) const {
    return static_cast<int>(by_stacked_rows.small_quotient(stacked_row));
  }
};

// Takes a matrix that is not empty, in groups no larger than it is.
struct Planner {
  lb_shape matrix;
  lb_shape group;
  int threads;  // Of a block, at most.
  int most_cluster;

  // Where slots take too much memory, it tries a smaller cluster, and then a smaller block.
  Tiling plan() {
    constexpr int kMostSharedBytes = (48 << 10) - 64;  // More would need leave from the driver.
    for (;;) {
      const Tiling tiling = with_fewest_parts();
      if (tiling.shape(true, true).shared_bytes <= kMostSharedBytes) return tiling;
      (tiling.cluster > 1 ? most_cluster : threads) /= 2;
    }
  }

 private:
  static constexpr int kSector = 32;  // Of codes. Tiles start on one, if the groups allow it.

  // The tiles that give a group the fewest blocks, if those make a cluster.
  Tiling with_fewest_parts() const {
    constexpr int64_t kGoodCols = 256;  // With half as many columns, a row of codes is still a cache line.
    const int64_t most = threads * kChunk;
    const auto widest = [&](int64_t rows) {
      return threads / ceil_div(rows, kStackRows) * kChunk / kSector * kSector;
    };
    const int64_t usual = matrix.cols < 2 * kGoodCols && parts_down(matrix.cols) == 1
                              ? matrix.cols
                              : greater(kGoodCols, widest(matrix.rows));
    int64_t best = 0;
    int64_t fewest = most_cluster + 1;
    for (const int64_t cols : {usual, kGoodCols / 2, group.cols, widest(group.rows)}) {
      if (cols < lesser(kGoodCols / 2, matrix.cols) || cols > most) continue;
      const int64_t across = ceil_div(group.cols, cols);
      const int64_t down = parts_down(lesser(cols, matrix.cols));
      if ((across > 1 && down > 1) || across * down >= fewest) continue;
      best = cols;
      fewest = across * down;
    }
    if (best != 0) return tiling(best, true);
    return tiling(group.cols > kGoodCols || matrix.cols < 2 * kGoodCols ? lesser(matrix.cols, 2 * kGoodCols)
                                                                        : kGoodCols,
                  false);
  }

  int64_t tile_rows(int64_t cols) const { return threads / ceil_div(cols, kChunk) * kStackRows; }
  int64_t parts_down(int64_t cols) const { return ceil_div(group.rows, tile_rows(cols)); }

  // The length of the fewest equal spans of whole units, none over `most`, that cover `length`.
  static int64_t even_span(int64_t length, int64_t most, int64_t unit) {
    const int64_t units = ceil_div(length, unit);
    return ceil_div(units, ceil_div(units, most / unit)) * unit;
  }

  Tiling tiling(int64_t most_cols, bool reads_once) const {
    const int64_t aligned = std::lcm<int64_t>(lesser(group.cols, most_cols), kSector);
    const int64_t cols = group.cols > most_cols ? even_span(group.cols, most_cols, kSector)
                         : matrix.cols <= most_cols
                             ? ceil_div(matrix.cols, group.cols) * group.cols
                             : even_span(matrix.cols, most_cols, aligned <= most_cols ? aligned : group.cols);
    const int64_t used = lesser(cols, matrix.cols);
    const int64_t most_rows = tile_rows(used);
    const int64_t bands =
        most_rows / (group.rows % 2 == 0 ? group.rows : ceil_div(group.rows, kStackRows) * kStackRows);
    const int64_t rows = bands == 0 ? even_span(group.rows, most_rows, kStackRows)
                                    : even_span(matrix.rows, bands * group.rows, group.rows);
    const Cut down(matrix.rows, group.rows, rows);
    const Cut across(matrix.cols, group.cols, cols);
    return {down, across, static_cast<int>(ceil_div(used, kChunk)),
            static_cast<int>(lesser(rows, group.rows)),
            reads_once ? static_cast<int>(down.parts * across.parts) : 1};
  }
};

}  // namespace lb::ops::dynamic_quantize
