#include "reference/matmul/whole_rows.h"

#include <algorithm>

namespace lastbit::ref {

std::optional<WholeRow> as_whole_numbers(const Factors& row, std::span<float> numbers) {
  if (!row.is_finite || !row.is_tame || !is_zero_or_power_of_two(row.scale) ||
      !std::ranges::all_of(row.block_scales, is_zero_or_power_of_two))
    return std::nullopt;
  const std::int64_t block = row.block > 0 ? row.block : row.size();
  double quantum = HUGE_VAL;
  double peak = 0;
  for (std::int64_t first = 0; first < row.size(); first += block) {
    // Taking its lowest bit off a value leaves that bit as the difference, but for a power of two.
    std::uint32_t least = ~0U;
    std::uint32_t most = 0;
    for (const float value : std::span(row.values).subspan(first, std::min(block, row.size() - first))) {
      const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFFU;
      const std::uint32_t rest = bits & (bits - 1) & ((bits & 0x7FFFFFU) != 0 ? ~0U : 0);
      least = std::min(
          least, std::bit_cast<std::uint32_t>(std::bit_cast<float>(bits) - std::bit_cast<float>(rest)) - 1);
      most = std::max(most, bits);
    }
    const double scale = std::fabs(row.block_scale(first));
    if (most == 0 || scale == 0) continue;
    quantum = std::min(quantum, std::bit_cast<float>(least + 1) * scale);
    peak = std::max(peak, std::max<double>(std::bit_cast<float>(most), row.type.least_normal()) * scale);
  }
  if (peak == 0) quantum = 1;
  if (peak / quantum >= 0x1p24) return std::nullopt;

  std::int64_t total = 0;
  for (std::int64_t first = 0; first < row.size(); first += block) {
    const auto factor = static_cast<float>(row.block_scale(first) / quantum);
    const std::int64_t end = std::min(first + block, row.size());
    for (std::int64_t i = first; i < end; ++i) {
      numbers[i] = row.values[i] * factor;
      total += static_cast<std::int32_t>(std::fabs(numbers[i]));
    }
  }
  return WholeRow{quantum * row.scale, static_cast<double>(total), peak / quantum};
}

bool has_one_answer(const WholeRow& a, const WholeRow& b, double units, double bias,
                    const MatmulRecipe& recipe) {
  const double magnitudes = std::min(a.total * b.peak, a.peak * b.total);
  const double peak = a.peak * b.peak;
  // The larger of the positive and the negative total.
  const double bound = (magnitudes + std::fabs(units)) / 2;
  if (std::max(magnitudes, peak) >= 0x1p24 || !std::isfinite(bias)) return false;
  if (recipe.accumulate != Accumulate::f32) {
    const double in_a_chain =
        recipe.accumulate == Accumulate::fp8 ? bound : std::min(bound, kPromotedTerms * peak);
    if (std::max(in_a_chain, peak) >= pow2(kFp8Accumulator.fraction_bits + 1)) return false;
  }
  const double unit = std::fabs(a.unit * b.unit);
  const double step = bias == 0 ? unit : std::min(unit, quantum_of(bias));
  const double reach = bound * unit + std::fabs(bias);
  if (step < kF32Accumulator.least_step || std::max(reach, peak * unit) >= 0x1p24 * step) return false;
  const Format& to = *recipe.to;
  return !recipe.has_narrow_partials ||
         (reach <= std::min(pow2(to.fraction_bits + 1) * step, max_finite(to)) &&
          step >= pow2(to.emin() - to.fraction_bits));
}

}  // namespace lastbit::ref
