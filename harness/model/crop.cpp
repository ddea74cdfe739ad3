#include "harness/model/crop.h"

#include <algorithm>

namespace lastbit {

Tensor cropped(const Tensor& whole, const Shape& shape, bool keep_end) {
  const Format& format = whole.format();
  const Shape& from = whole.shape();
  const Shape kept = Shape::of(std::min(from.batch, shape.batch), std::min(from.rows, shape.rows),
                               std::min(from.cols, shape.cols));
  const Shape skip = keep_end
                         ? Shape::of(from.batch - kept.batch, from.rows - kept.rows, from.cols - kept.cols)
                         : Shape::of(0, 0, 0);
  const bool whole_bytes = format.storage_bits >= 8 || (skip.cols % 2 == 0 && kept.cols % 2 == 0);
  Tensor part(format, shape);
  for (int64_t line = 0; line < kept.filled_lines(); ++line) {
    const int64_t batch = line / kept.rows;
    const int64_t row = line % kept.rows;
    const int64_t source = (batch + skip.batch) * from.rows + row + skip.rows;
    const int64_t target = batch * shape.rows + row;
    if (whole_bytes) {
      std::ranges::copy(whole.row(source).subspan(row_bytes(format, skip.cols), row_bytes(format, kept.cols)),
                        part.row(target).begin());
    } else {
      for (int64_t col = 0; col < kept.cols; ++col) part.set(target, col, whole.at(source, col + skip.cols));
    }
  }
  return part;
}

}  // namespace lastbit
