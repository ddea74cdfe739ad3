#include "reference/attention/operands.h"

namespace lastbit::ref::attention {

Rounding Rounding::to(const Format& format) {
  const double relative = pow2(-format.fraction_bits - 1);
  // The subnormals of f32 and bf16 may be flushed.
  return {relative, std::max(pow2(format.emin()) * relative, kLeastNormalF32), max_finite(format)};
}

void Norms::cover(const Norms& other) {
  sum = std::max(sum, other.sum);
  euclidean = std::max(euclidean, other.euclidean);
  largest = std::max(largest, other.largest);
  nonzero = std::max(nonzero, other.nonzero);
  has_nan |= other.has_nan;
  is_finite &= other.is_finite;
}

void Vectors::measure(int64_t row) {
  const std::span<double> vector = values[row];
  const std::span<double> sizes = magnitudes[row];
  Norms found;
  for (std::size_t d = 0; d < vector.size(); ++d) {
    if (!std::isfinite(vector[d])) {
      found.has_nan |= std::isnan(vector[d]);
      found.is_finite = false;
      vector[d] = 0;
    }
    const double size = std::fabs(vector[d]);
    // Each error factor is at least 40 u of its term's.
    sizes[d] = size < kLeastNormalF32 ? size / kUnitRoundoff : size;
    found.sum += size;
    found.euclidean += size * size;
    found.largest = std::max(found.largest, size);
    found.nonzero += size > 0 ? 1 : 0;
  }
  found.euclidean = std::sqrt(found.euclidean);
  norms[row] = found;
}

void Vectors::finish() {
  std::vector<double> counts(values.cols());
  for (int64_t row = 0; row < values.rows(); ++row) {
    greatest.cover(norms[row]);
    if (norms[row].nonzero == 0) continue;
    const std::span<const double> sizes = magnitudes[row];
    for (std::size_t d = 0; d < counts.size(); ++d) counts[d] += sizes[d] > 0 ? 1 : 0;
  }
  for (const double count : counts) most_nonzero = std::max(most_nonzero, count);
}

double quantum_of(std::span<const double> values) {
  constexpr std::uint64_t kLeadingBit = std::uint64_t{1} << 52;
  int least = 500;
  for (const double value : values) {
    const int zeros = std::countr_zero(std::bit_cast<std::uint64_t>(value) | kLeadingBit);
    if (value != 0) least = std::min(least, floor_log2(value) - 52 + zeros);
  }
  return pow2(least);
}

}  // namespace lastbit::ref::attention
