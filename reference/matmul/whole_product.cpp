// The one file that includes Eigen, which is slow to compile.
#include <Eigen/Core>

#include "reference/matmul/whole_rows.h"

namespace lastbit::ref {

void multiply_whole_numbers(const float* a, std::int64_t a_rows, const float* b, std::int64_t b_rows,
                            std::int64_t terms, double* sums, std::int64_t pitch) {
  using Rows = Eigen::Map<const Eigen::MatrixXf, 0, Eigen::OuterStride<>>;  // Each is a column here.
  constexpr std::int64_t kTermsAtOnce = 1024;  // That many products of int8 values stay within 2^24.
  const Eigen::OuterStride<> stride(terms);
  Eigen::MatrixXf part(b_rows, a_rows);
  for (std::int64_t i = 0; i < a_rows; ++i) std::fill_n(sums + i * pitch, b_rows, 0.0);
  for (std::int64_t first = 0; first < terms; first += kTermsAtOnce) {
    const std::int64_t count = std::min(kTermsAtOnce, terms - first);
    part.noalias() =
        Rows(b + first, count, b_rows, stride).transpose() * Rows(a + first, count, a_rows, stride);
    for (std::int64_t i = 0; i < a_rows; ++i) {
      for (std::int64_t j = 0; j < b_rows; ++j) sums[i * pitch + j] += part(j, i);
    }
  }
}

}  // namespace lastbit::ref
