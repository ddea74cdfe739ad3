#include "harness/model/crop.h"

#include <algorithm>

namespace lastbit {
namespace {

// The extent `from_last` dimensions before the last. A shape of lower rank has 1 there.
int64_t extent_from_last(const Shape& shape, int from_last) {
  return from_last < shape.rank ? shape.extent(shape.rank - 1 - from_last) : 1;
}

// The line of `from` that a line of `to` is cut from. Nothing if it lies beyond.
std::optional<int64_t> source_line(const Shape& from, const Shape& to, int64_t line, bool keep_end) {
  int64_t source = 0;
  int64_t lines_within = 1;
  for (int from_last = 1; from_last < std::max(from.rank, to.rank); ++from_last) {
    const int64_t had = extent_from_last(from, from_last);
    const int64_t has = extent_from_last(to, from_last);
    const int64_t index = line % has + (keep_end ? std::max<int64_t>(had - has, 0) : 0);
    if (index >= had) return std::nullopt;
    source += index * lines_within;
    lines_within *= had;
    line /= has;
  }
  return source;
}

}  // namespace

Tensor cropped(const Tensor& whole, const Shape& shape, bool keep_end) {
  const Format& format = whole.format();
  const Shape& from = whole.shape();
  const int64_t cols = std::min(from.cols, shape.cols);
  const int64_t skip = keep_end ? from.cols - cols : 0;
  const bool whole_bytes = format.storage_bits >= 8 || (skip % 2 == 0 && cols % 2 == 0);
  Tensor part(format, shape);
  for (int64_t line = 0; line < shape.filled_lines(); ++line) {
    const std::optional<int64_t> source = source_line(from, shape, line, keep_end);
    if (!source) continue;
    if (whole_bytes) {
      std::ranges::copy(whole.row(*source).subspan(row_bytes(format, skip), row_bytes(format, cols)),
                        part.row(line).begin());
    } else {
      for (int64_t col = 0; col < cols; ++col) part.set(line, col, whole.at(*source, col + skip));
    }
  }
  return part;
}

}  // namespace lastbit
