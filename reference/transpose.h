// docs/reference/ops/transpose.md
#pragma once

#include <cstdint>

namespace lastbit::ref {

// An element of a batch of matrices, whose rows are counted through the whole batch.
struct Position {
  std::int64_t line;
  std::int64_t col;
};

// Where the element at `in_y` comes from, when each matrix of x has `rows` x `cols` elements.
constexpr Position transpose_source(Position in_y, std::int64_t rows, std::int64_t cols) {
  const std::int64_t matrix = in_y.line / cols;
  return {matrix * rows + in_y.col, in_y.line % cols};
}

}  // namespace lastbit::ref
