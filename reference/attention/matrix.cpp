// Eigen is slow to compile, so nothing else is in this file.
#include "reference/attention/matrix.h"

#include <Eigen/Core>

namespace lastbit::ref::attention {

void add_product(const MatrixView& a, const MatrixView& b, Transposed transposed, Matrix& sum,
                 int64_t first_row) {
  if (a.rows * a.cols == 0 || b.rows * b.cols == 0) return;
  // Eigen sees each row as a column, so the factors change places.
  using Columns = Eigen::Map<const Eigen::MatrixXd, 0, Eigen::OuterStride<>>;
  const Columns right(a.data, a.cols, a.rows, Eigen::OuterStride<>(a.pitch));
  const Columns left(b.data, b.cols, b.rows, Eigen::OuterStride<>(b.pitch));
  Eigen::Map<Eigen::MatrixXd> result(sum[first_row].data(), sum.cols(),
                                     transposed == Transposed::a ? a.cols : a.rows);
  switch (transposed) {
    case Transposed::neither: result.noalias() += left * right; break;
    case Transposed::a: result.noalias() += left * right.transpose(); break;
    case Transposed::b: result.noalias() += left.transpose() * right; break;
  }
}

}  // namespace lastbit::ref::attention
