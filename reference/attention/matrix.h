// Matrices of doubles, and their products.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lastbit::ref::attention {

using std::int64_t;

// Rows that are `pitch` elements apart.
struct MatrixView {
  const double* data;
  int64_t rows;
  int64_t cols;
  int64_t pitch;

  MatrixView rows_from(int64_t first, int64_t count) const {
    return {data + first * pitch, count, cols, pitch};
  }
  MatrixView cols_from(int64_t first, int64_t count) const { return {data + first, rows, count, pitch}; }
};

class Matrix {
 public:
  Matrix() = default;
  Matrix(int64_t rows, int64_t cols) : rows_(rows), cols_(cols), values_(rows * cols) {}

  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  std::span<double> operator[](int64_t row) { return std::span(values_).subspan(row * cols_, cols_); }
  std::span<const double> operator[](int64_t row) const {
    return std::span(values_).subspan(row * cols_, cols_);
  }
  MatrixView view() const { return {values_.data(), rows_, cols_, cols_}; }

 private:
  int64_t rows_ = 0;
  int64_t cols_ = 0;
  std::vector<double> values_;
};

enum class Transposed { neither, a, b };

// Adds a b to the rows of `sum` from `first_row` on.
void add_product(const MatrixView& a, const MatrixView& b, Transposed transposed, Matrix& sum,
                 int64_t first_row = 0);

}  // namespace lastbit::ref::attention
