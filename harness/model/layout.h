// Where a tensor's elements lie in memory.
#pragma once

#include <algorithm>
#include <optional>
#include <set>

#include "harness/model/tensor.h"

namespace lastbit {

// A tensor of one shape, with a stride for each dimension. Its units are elements, or bytes for FP4.
struct View {
  using Numbers = std::array<int64_t, kMaxRank>;

  int rank = 0;
  int64_t unit = 1;      // In bytes.
  Numbers extents = {};  // In units, outermost first.
  Numbers strides = {};  // In bytes.

  // Rows of adjacent elements, each `pitch` bytes after the one before, whatever its batch.
  static View of_rows(const Format& format, const Shape& shape, int64_t pitch);

  int64_t step() const { return strides[rank - 1]; }  // Along a row.
  int64_t line_offset(int64_t line) const;
  int64_t span() const;  // From the first byte to the end of the last element. Saturates.
  std::vector<int64_t> stride_list() const { return {strides.begin(), strides.begin() + rank}; }

  // Whether of_rows() could have made it.
  bool is_rows() const;
  // How it differs from that where a kernel must notice, as "a stride of 0 in x".
  std::set<std::string> oddities(const std::string& name) const;

  bool operator==(const View&) const = default;
};

// What a layout has beyond rows. Dimensions are counted from the last, which is 0.
struct Nesting {
  std::array<int, kMaxRank> order = {0, 1, 2, 3, 4, 5};  // The dimensions in memory, innermost first.
  int64_t step = 1;                                      // The innermost one's stride.
  std::array<int64_t, kMaxRank - 2> gaps = {};           // Added to the strides of the third and further.
  unsigned repeated = 0;                                 // A bit for each dimension of stride 0.

  static Nesting column_major() { return {.order = {1, 0, 2, 3, 4, 5}}; }
  bool operator==(const Nesting&) const = default;
};

// It counts units and holds no extent, so that it survives a change of shape or format.
struct Layout {
  int64_t offset = 0;     // From a 256-byte boundary to the first element.
  bool pad_rows = false;  // Rounds the pitch up to 16 bytes first.
  int64_t gap = 0;        // Added to the pitch, which is the stride of the second dimension in memory.
  Nesting nesting = {};
  std::string in_place_of = {};  // For an output: the input whose memory, and so whose layout, it has.

  int64_t offset_bytes(const Format& format) const { return offset * unit_bytes(format); }
  // Of a tensor that has no nesting.
  int64_t pitch_bytes(const Format& format, int64_t cols) const {
    return round_up(row_bytes(format, cols), pad_rows ? 16 : 1) +
           std::max<int64_t>(gap, 0) * unit_bytes(format);
  }
  View view(const Format& format, const Shape& shape) const;
  // From one row to the next, with any nesting. A tensor of one dimension has one too, as if it had more
  // rows.
  int64_t pitch_of(const Format& format, const Shape& shape) const;

  // The layout that gives these strides, in bytes. Nothing if they make dimensions overlap or interleave.
  static std::optional<Layout> with_strides(const Format& format, const Shape& shape,
                                            const std::vector<int64_t>& strides);

  bool operator==(const Layout&) const = default;
};

// Those of the dimensions along which the tensor's elements are all alike, so that the stride may be 0.
unsigned repeated_among(unsigned dimensions, const Tensor& tensor);

// Makes them alike, by copying the first.
void repeat_along(unsigned dimensions, Tensor& tensor);

}  // namespace lastbit
