#include "reference/norm.h"

#include "reference/fl.h"
#include "reference/interval_arithmetic.h"
#include "reference/interval_reducer.h"

namespace lastbit::ref {
namespace {

// What a row is moved by, and then multiplied by.
struct RowStatistics {
  Interval mean;
  Interval rstd;
};

template <class Term>
Interval sum_of_each(const std::vector<Interval>& row, const Term& term) {
  std::vector<PackedInterval> terms(row.size());
  std::ranges::transform(row, terms.begin(), [&](const Interval& value) { return pack(term(value)); });
  return unpack(IntervalReducer("sum", kF32Accumulator).reduce(terms));
}

// Welford's running mean errs even where the sum is exact. The average term meets half of its roundings, or
// as many as a random walk reaches in ten deviations, and a difference, a reciprocal and a product of its
// own.
Interval fast_row_total(const std::vector<Interval>& row) {
  const auto count = static_cast<double>(row.size());
  const Interval share = enclose(rounding_error(std::min(count / 2, 4 * std::sqrt(count)) + 4));
  const Interval magnitudes = sum_of_each(row, interval::abs);
  // Each of its steps may also be flushed.
  const Interval flushed = enclose(magnitudes.is(0) ? 0 : count * count * kLeastNormalF32);
  const Interval drift = interval::add(interval::multiply(magnitudes, share), flushed);
  const Interval total = interval::widen(sum_of_each(row, std::identity()), {}, drift);
  return or_nan(total, total.holds_inf());
}

RowStatistics fast_statistics(const std::vector<Interval>& row, Norm norm, double eps) {
  using namespace interval;
  const Interval count = enclose(static_cast<double>(row.size()));
  const Interval mean = norm == Norm::layer ? divide(fast_row_total(row), count) : Interval{};
  const Interval squares = sum_of_each(row, [&](const Interval& h) { return square(subtract(h, mean)); });
  // Welford's method squares the distance between two means, and multiplies that by two counts.
  const auto is_huge = [&](const Interval& h) { return h.magnitude() * count.high > 0x1p62; };
  if (norm == Norm::layer && !squares.must_be_nan() && std::ranges::any_of(row, is_huge))
    return {mean, kAnyValue};
  return {mean, rsqrt(add(divide(squares, count), {eps, eps}))};
}

// The product of three. Another grouping has the same errors, unless its first step overflows or underflows.
Interval fast_weighted(const Interval& centered, const Interval& rstd, double weight, const Format& dtype) {
  using interval::multiply;
  const Interval w{weight, weight};
  const Interval usual = multiply(perhaps_rounded(multiply(centered, rstd), dtype), w);
  const auto is_tame = [](const Interval& x) {
    return x.magnitude() < 0x1p40 && (x.least_magnitude() > 0x1p-40 || x.is(0));
  };
  if (is_tame(centered) && is_tame(rstd) && is_tame(w)) return usual;
  return hull(usual, hull(multiply(multiply(centered, w), rstd), multiply(centered, multiply(rstd, w))));
}

}  // namespace

float order_free_sum(std::span<const float> terms, bool squared) {
  constexpr std::size_t kRun = 8;
  std::vector<float> runs((terms.size() + kRun - 1) / kRun);
  for (std::size_t i = 0; i < terms.size(); ++i)
    runs[i / kRun] = std::fma(terms[i], squared ? terms[i] : 1, runs[i / kRun]);
  float largest = 0;
  for (const float run : runs) largest = std::isnan(run) ? run : std::max(largest, std::fabs(run));
  if (!std::isfinite(largest)) return largest;
  const double step = pow2(std::max(floor_log2(largest), -96) - 30);
  std::int64_t steps = 0;
  for (const float run : runs) steps += std::llrint(run / step);
  return static_cast<float>(steps) * static_cast<float>(step);
}

double residual_sum(double x, double residual, const Format& dtype) {
  return round_to(dtype, fl(x + residual));
}

std::vector<float> normalized(const NormRow& row) {
  std::vector<float> v(row.x.begin(), row.x.end());
  for (std::size_t i = 0; i < row.residual.size(); ++i)
    v[i] = static_cast<float>(residual_sum(row.x[i], row.residual[i], *row.dtype));
  const auto count = static_cast<float>(v.size());
  const float mean = row.norm == Norm::layer ? order_free_sum(v, false) / count : 0;
  for (float& h : v) h -= mean;
  const float rstd = 1 / std::sqrt(order_free_sum(v, true) / count + static_cast<float>(row.eps));
  for (std::size_t i = 0; i < v.size(); ++i) {
    const float bias = row.bias.empty() ? -0.0F : static_cast<float>(row.bias[i]);
    v[i] = std::fma(v[i] * rstd, static_cast<float>(row.weight[i]), bias);
  }
  return v;
}

std::vector<Interval> fast_normalized(const NormRow& row) {
  const auto plus = [](const Interval& value, const std::vector<double>& addends, std::size_t i) {
    return addends.empty() ? value : interval::add(value, {addends[i], addends[i]});
  };
  std::vector<Interval> v(row.x.size());
  for (std::size_t i = 0; i < v.size(); ++i) v[i] = plus({row.x[i], row.x[i]}, row.residual, i);
  RowStatistics of_row = fast_statistics(v, row.norm, row.eps);
  // The statistics are those of all the rounded sums or of none, which is far tighter than of any mixture.
  if (!row.residual.empty() && *row.dtype != formats::f32) {
    std::vector<Interval> stored = v;
    for (Interval& h : stored) h = rounded(h, *row.dtype, Overflow::special);
    const RowStatistics other = fast_statistics(stored, row.norm, row.eps);
    of_row = {hull(of_row.mean, other.mean), hull(of_row.rstd, other.rstd)};
    for (std::size_t i = 0; i < v.size(); ++i) v[i] = hull(v[i], stored[i]);
  }
  for (std::size_t i = 0; i < v.size(); ++i) {
    const Interval product =
        fast_weighted(interval::subtract(v[i], of_row.mean), of_row.rstd, row.weight[i], *row.dtype);
    v[i] = perhaps_rounded(product, *row.dtype);
    if (!row.bias.empty()) v[i] = perhaps_rounded(plus(v[i], row.bias, i), *row.dtype);
  }
  return v;
}

}  // namespace lastbit::ref
