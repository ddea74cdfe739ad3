#include "harness/judge/wrong_map.h"

#include <algorithm>
#include <cctype>

#include "harness/base/text.h"

namespace lastbit {
namespace {

int64_t cell_length(int64_t extent, int64_t most_cells) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(extent, most_cells))));
}

}  // namespace

Shape WrongMap::cell() const {
  return Shape::of(cell_length(shape.lines(), kMostLines), cell_length(shape.cols, kMostCols));
}

Shape WrongMap::grid() const {
  return Shape::of(ceil_div(shape.lines(), cell().rows), ceil_div(shape.cols, cell().cols));
}

bool WrongMap::has_valid_cells() const {
  const auto is_valid = [&](const std::string& row) {
    return std::ssize(row) == grid().cols &&
           lower_case(row).find_first_not_of(std::string(kLetters) + kRight) == std::string::npos;
  };
  return std::ssize(cells) == grid().rows && std::ranges::all_of(cells, is_valid);
}

bool WrongMap::is_clearer_than(const WrongMap& other) const {
  const auto rank = [](const WrongMap& map) {
    // Many cells show more, and coarse ones blur.
    const int64_t detail = map.grid().elements() * 64 / map.cell().elements();
    return std::tuple(detail, -map.wrong, map.shape.dims(), map.block.dims(), map.format->name, map.cells);
  };
  return rank(*this) > rank(other);
}

WrongMapper::WrongMapper(const TensorSpec& spec)
    : map_{spec.name, spec.format, spec.shape, spec.block, {}},
      cell_(map_.cell()),
      grid_(map_.grid()),
      bins_(grid_.elements()) {}

void WrongMapper::add(const WrongElement& element, Severity severity) {
  Bin& bin = bins_[element.line / cell_.rows * grid_.cols + element.col / cell_.cols];
  ++bin.wrong;
  bin.worst = std::max(bin.worst, static_cast<int>(severity));
  ++map_.wrong;
}

SharedMap WrongMapper::finish(const WrongElement& first) {
  map_.first = first;
  map_.cells.assign(grid_.rows, std::string(grid_.cols, WrongMap::kRight));
  for (int64_t down = 0; down < grid_.rows; ++down) {
    for (int64_t across = 0; across < grid_.cols; ++across) {
      const Bin& bin = bins_[down * grid_.cols + across];
      if (bin.wrong == 0) continue;
      const int64_t elements = std::min(cell_.rows, map_.shape.lines() - down * cell_.rows) *
                               std::min(cell_.cols, map_.shape.cols - across * cell_.cols);
      const char letter = WrongMap::kLetters[bin.worst];
      map_.cells[down][across] = bin.wrong == elements ? static_cast<char>(std::toupper(letter)) : letter;
    }
  }
  return std::make_shared<const WrongMap>(std::move(map_));
}

}  // namespace lastbit
