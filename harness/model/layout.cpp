#include "harness/model/layout.h"

#include <algorithm>

namespace lastbit {
namespace {

// Far past any memory, and yet safe to add to.
constexpr int64_t kBeyondMemory = int64_t{1} << 59;

int64_t bounded_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::min<__int128_t>(static_cast<__int128_t>(a) * b, kBeyondMemory));
}

View without_strides(const Format& format, const Shape& shape) {
  View view{shape.rank, unit_bytes(format)};
  for (int i = 0; i + 1 < shape.rank; ++i) view.extents[i] = shape.extent(i);
  view.extents[shape.rank - 1] = row_bytes(format, shape.cols) / view.unit;
  return view;
}

// Calls visit(line, col, first line, first col) for each element and the first of those that it repeats.
template <class Visit>
void each_with_first(unsigned dimensions, const Shape& shape, const Visit& visit) {
  for (int64_t line = 0; line < shape.filled_lines(); ++line) {
    std::vector<int64_t> index = shape.index_of(line, 0);
    for (int from_last = 1; from_last < shape.rank; ++from_last) {
      if ((dimensions >> from_last & 1U) != 0) index[shape.rank - 1 - from_last] = 0;
    }
    const int64_t first_line = shape.line_of(index);
    for (int64_t col = 0; col < shape.cols; ++col)
      visit(line, col, first_line, (dimensions & 1U) != 0 ? 0 : col);
  }
}

}  // namespace

View View::of_rows(const Format& format, const Shape& shape, int64_t pitch) {
  View view = without_strides(format, shape);
  view.strides[view.rank - 1] = view.unit;
  for (int i = view.rank - 2; i >= 0; --i) {
    view.strides[i] = pitch;
    pitch = bounded_product(pitch, view.extents[i]);
  }
  return view;
}

int64_t View::line_offset(int64_t line) const {
  if (rank == 1) return 0;
  int64_t offset = 0;
  for (int i = rank - 2; i > 0; --i) {
    offset += line % extents[i] * strides[i];
    line /= extents[i];
  }
  return offset + line * strides[0];
}

int64_t View::span() const {
  int64_t bytes = unit;
  for (int i = 0; i < rank; ++i) {
    if (extents[i] == 0) return 0;
    bytes += bounded_product(extents[i] - 1, strides[i]);
  }
  return bytes;
}

bool View::is_rows() const {
  for (int i = 0; i + 2 < rank; ++i) {
    if (strides[i] != bounded_product(strides[i + 1], extents[i + 1])) return false;
  }
  return step() == unit && (rank == 1 || strides[rank - 2] >= extents[rank - 1] * unit);
}

std::set<std::string> View::oddities(const std::string& name) const {
  std::set<std::string> found;
  if (is_rows() || span() == 0) return found;
  int64_t even = rank > 1 ? strides[rank - 2] : 0;  // The stride that one pitch would give a dimension.
  for (int i = rank - 1; i >= 0; --i) {
    const bool is_last = i == rank - 1;
    if (extents[i] > 1) {
      if (strides[i] == 0) found.insert("a stride of 0 in " + name);
      if (is_last && strides[i] != unit)
        found.insert("elements that are not adjacent in the rows of " + name);
      if (!is_last && strides[i] != even) found.insert("an outer stride of its own in " + name);
    }
    if (!is_last) even = bounded_product(even, extents[i]);
  }
  return found;
}

View Layout::view(const Format& format, const Shape& shape) const {
  if (nesting == Nesting{}) return View::of_rows(format, shape, pitch_bytes(format, shape.cols));
  View view = without_strides(format, shape);
  int level = 0;
  int64_t stride = nesting.step * view.unit;
  int64_t inner_span = view.unit;
  for (const int from_last : nesting.order) {
    if (from_last >= view.rank || (nesting.repeated >> from_last & 1U) != 0) continue;
    const int i = view.rank - 1 - from_last;
    if (level == 1) stride = round_up(stride, pad_rows ? 16 : 1) + gap * view.unit;
    if (level > 1) stride += nesting.gaps[level - 2] * view.unit;
    // A gap is negative where a slice ends short of its last step, and must never make elements overlap.
    const int64_t extent = std::max<int64_t>(view.extents[i], 1);
    view.strides[i] = stride = std::max(stride, extent > 1 ? inner_span : view.unit);
    inner_span += bounded_product(extent - 1, stride);
    stride = bounded_product(stride, extent);
    ++level;
  }
  return view;
}

int64_t Layout::pitch_of(const Format& format, const Shape& shape) const {
  if (shape.rank == 1 || nesting == Nesting{}) return pitch_bytes(format, shape.cols);
  return view(format, shape).strides[shape.rank - 2];
}

std::optional<Layout> Layout::with_strides(const Format& format, const Shape& shape,
                                           const std::vector<int64_t>& strides) {
  View wanted = without_strides(format, shape);
  std::ranges::copy(strides, wanted.strides.begin());
  const auto at = [&](int from_last) { return wanted.rank - 1 - from_last; };
  Layout layout;
  Nesting& nesting = layout.nesting;
  const std::span order(nesting.order.data(), wanted.rank);
  std::ranges::stable_sort(order, {}, [&](int from_last) {
    return std::pair(wanted.strides[at(from_last)], wanted.extents[at(from_last)] > 1);
  });
  int level = 0;
  int64_t dense = 0;
  for (const int from_last : order) {
    const int64_t stride = wanted.strides[at(from_last)] / wanted.unit;
    if (stride == 0) {
      nesting.repeated |= 1U << from_last;
      continue;
    }
    (level == 0 ? nesting.step : level == 1 ? layout.gap : nesting.gaps[level - 2]) = stride - dense;
    dense = bounded_product(stride, std::max<int64_t>(wanted.extents[at(from_last)], 1));
    ++level;
  }
  if (shape.elements() > 0 && layout.view(format, shape) != wanted) return std::nullopt;
  return layout;
}

unsigned repeated_among(unsigned dimensions, const Tensor& tensor) {
  // The unit along a row of FP4 is a pair of elements, and an odd row's last is not like the others.
  if (tensor.format().storage_bits == 4) dimensions &= ~1U;
  unsigned found = 0;
  for (unsigned bit = 1; bit < 1U << tensor.shape().rank; bit *= 2) {
    if ((dimensions & bit) == 0) continue;
    bool alike = true;
    each_with_first(bit, tensor.shape(),
                    [&](int64_t line, int64_t col, int64_t first_line, int64_t first_col) {
                      alike &= tensor.at(line, col) == tensor.at(first_line, first_col);
                    });
    if (alike) found |= bit;
  }
  return found;
}

void repeat_along(unsigned dimensions, Tensor& tensor) {
  if (dimensions == 0) return;
  each_with_first(dimensions, tensor.shape(),
                  [&](int64_t line, int64_t col, int64_t first_line, int64_t first_col) {
                    tensor.set(line, col, tensor.at(first_line, first_col));
                  });
}

}  // namespace lastbit
