#include "reference/matmul/factors.h"

#include <algorithm>

namespace lastbit::ref {
namespace {

constexpr std::uint32_t kBelowTf32 = 0x1FFF;

}  // namespace

Factors::Factors(ElementType of, std::vector<float> elements, std::vector<float> scales_of_blocks,
                 std::int64_t terms_in_a_block, double scale_of_row)
    : type(of),
      values(std::move(elements)),
      block_scales(std::move(scales_of_blocks)),
      block(terms_in_a_block),
      scale(scale_of_row) {
  // On bits, since that loop is vectorized. Zero less one is the largest of all.
  constexpr std::uint32_t kInfinity = 0x7F800000;
  std::uint32_t least = std::bit_cast<std::uint32_t>(1.0F) - 1;
  std::uint32_t most = 0;
  std::uint32_t any = 0;
  for (const float value : values) {
    const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFFU;
    least = std::min(least, bits - 1);
    most = std::max(most, bits);
    any |= bits;
  }
  is_finite = most < kInfinity && std::isfinite(scale);
  magnitudes.add(std::bit_cast<float>(least + 1));
  magnitudes.add(std::bit_cast<float>(most));
  if (most >= kInfinity) {
    for (const float value : values) magnitudes.add(value);
  }
  has_subnormals = magnitudes.least < type.least_normal();
  is_uncertain = (has_subnormals && (type.may_flush || magnitudes.least < 0x1p-126)) ||
                 (type.is_tf32 && (any & kBelowTf32) != 0);

  Magnitudes all = magnitudes;
  all.add(scale);
  for (const float one : block_scales) {
    all.add(one);
    is_finite &= std::isfinite(one);
  }
  // A term is a product of six such numbers at most.
  is_tame = !is_uncertain && all.least >= 0x1p-17 && all.most <= 0x1p17;
}

std::pair<double, double> readings_of(const ElementType& type, float value) {
  std::pair<double, double> readings{value, value};
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (type.is_tf32 && (bits & kBelowTf32) != 0) {
    readings.first = std::bit_cast<float>(bits & ~kBelowTf32);
    readings.second =
        readings.first + std::copysign(pow2(std::max(floor_log2(readings.first), -126) - 10), value);
  }
  if (std::fabs(value) < (type.may_flush ? type.least_normal() : 0x1p-126)) readings.first = 0;
  return readings;
}

double quantum_of(double value) {
  const std::uint64_t significand = std::bit_cast<std::uint64_t>(value) | std::uint64_t{1} << 52;
  return pow2(floor_log2(value) - 52 + std::countr_zero(significand));
}

}  // namespace lastbit::ref
