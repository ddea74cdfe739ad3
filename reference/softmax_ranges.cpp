#include "reference/softmax_ranges.h"

#include <algorithm>
#include <cmath>

#include "reference/interval_sum.h"

namespace lastbit::ref {
namespace {

// Every constant below has at least u to spare, which covers this file's own roundings in doubles.
constexpr double kU = kUnitRoundoff;
constexpr double kTiny = kLeastNormalF32;  // What a flushed subnormal loses.
constexpr double kLargestFineScore = 0x1p26;
// How far past 1 a probability may be: the roundings of scores up to several hundred.
constexpr double kExcess = 0x1p-12;
constexpr double kNearOverflow = 0x1p126;

// The relative error of adding n terms in any order, whose shares of the total are `shares`, and of rescaling
// the running sum whenever the maximum grows.
// An addition errs by at most u of the total, and by at most its smaller operand. A rescaling is an exp2 and
// a product, 6u. A term of share P is rescaled only for a larger score, of which there are at most 1 / P, and
// the mean rank under P is at most (n - 1) / 2.
double summation_error(std::span<const double> shares, double n, double spread) {
  double additions = 0;
  double rescalings = 0;
  for (const double share : shares) {
    additions += std::min(share * spread, kU);
    rescalings += std::min(share * spread * n, 1.0);
  }
  return std::expm1(additions * (1 + n * kU) + 6 * kU * std::min(rescalings, (n - 1) / 2));
}

// The error of an exponential, as a logarithm, is fixed + kSlope * |t|, where t = scale * x - top.
// Scaling x and the maximum apart costs up to 3u of each, and both are at most |top| + |t|, even under a
// running maximum. The subtraction, the constants and a later correction to the final maximum cost 6u |t|.
// Two approximate exp2, at 5u each, and their product fit in 16u.
constexpr double kSlope = 12 * kU;
double fixed_error(double top) { return (6 * std::fabs(top) + 16) * kU; }

// An element is at most its own term over the maximum's, whatever becomes of the sum.
SoftmaxRanges coarse_ranges(std::span<const float> scores, double scale, double top) {
  const auto n = static_cast<double>(scores.size());
  const double error = fixed_error(top) + 1 + 6 * n * kU;
  const double rounding = error + 4 * kU * std::fabs(top);
  SoftmaxRanges ranges{.p = std::vector<Interval>(scores.size()),
                       .lse = {top - rounding, top + std::log(n) + rounding},
                       .is_coarse = true,
                       .may_overflow = std::fabs(top) > kLargestSafeScore};
  for (std::size_t j = 0; j < scores.size(); ++j) {
    const double most = std::exp((scores[j] * scale - top) * (1 - kSlope) + 2 * error);
    // Less than this rounds to 0, even when dropout has rescaled it by 2^24.
    ranges.p[j] = {0, most < 0x1p-175 ? 0 : std::min(most + kTiny, 1 + kExcess)};
  }
  // The row sums to 1, so an element that is alone has it all.
  const auto may_be_positive = [](const Interval& range) { return range.high > 0; };
  if (!ranges.may_overflow && std::ranges::count_if(ranges.p, may_be_positive) == 1) {
    std::ranges::find_if(ranges.p, may_be_positive)->low = 1 - kExcess;
    ranges.is_coarse = false;
  }
  return ranges;
}

// The row's D, and what may become of it.
struct DotProduct {
  double value = 0;  // Of the terms that are finite.
  double error = kTiny;
  double magnitude = 0;  // Interval every partial sum. Inf if a kernel may meet a factor that is not finite.
  bool surely_nan = false;
  bool surely_not_finite = false;
};

double gradient(const GradientRow& row, std::size_t j) {
  return row.passes_gradient(j) ? static_cast<double>(row.dy[j]) * row.rescale : 0;
}

// A kernel that flushes subnormals takes such a P for 0.
bool may_be_zero(double p) { return p < kTiny; }

// A kernel may multiply dy by a mask or by P = 0, where ours selects 0. Inf or NaN then gives NaN.
double unmasked_gradient(const GradientRow& row, std::size_t j) {
  return std::isfinite(row.dy[j]) ? std::fabs(static_cast<double>(row.dy[j])) * row.rescale : INFINITY;
}

DotProduct dot_product(const GradientRow& row) {
  if (row.dp_sum != nullptr) {
    const float given = *row.dp_sum;
    if (std::isfinite(given)) return {given, kTiny, std::fabs(given)};
    return {0, kTiny, INFINITY, std::isnan(given), true};
  }
  DotProduct d;
  double terms = 0;
  double largest_factor = 0;
  for (std::size_t j = 0; j < row.y.size(); ++j) {
    const double p = std::fabs(row.y[j]);
    const double g = gradient(row, j);
    largest_factor = std::max({largest_factor, unmasked_gradient(row, j), p * row.rescale});
    if (p == 0) continue;
    if (!std::isfinite(p * g)) {
      largest_factor = INFINITY;
      d.surely_nan |= std::isnan(p) || (std::isnan(g) && !may_be_zero(p));
      d.surely_not_finite |= !may_be_zero(p);
      continue;
    }
    terms += 1;
    d.value += p * g;
    d.magnitude += std::fabs(p * g);
    d.error += 2 * kTiny * (row.rescale * (1 + p) + std::fabs(g));
  }
  // The products, and their sum in any order.
  d.error += d.magnitude * rounding_error(terms + 8);
  d.magnitude = largest_factor < kNearOverflow ? d.magnitude + d.error : INFINITY;
  return d;
}

// Only dropout sets a sign bit. -0 and NaN may have one by chance.
bool is_from_no_forward_pass(const GradientRow& row, std::size_t j) {
  return !row.has_dropout && row.y[j] < 0;
}

}  // namespace

double exponential_error(double top, double t) { return fixed_error(top) + kSlope * std::fabs(t); }

SoftmaxRanges softmax_ranges(std::span<const float> scores, float scale) {
  const double top = static_cast<double>(std::ranges::max(scores)) * scale;
  if (std::fabs(top) > kLargestFineScore) return coarse_ranges(scores, scale, top);
  const double fixed = fixed_error(top);

  std::vector<double> shares(scores.size());
  std::vector<double> factors(scores.size(), 1);
  double n = 0;
  double sum = 0;
  double least_sum = 0;
  double most_sum = 0;
  for (std::size_t j = 0; j < scores.size(); ++j) {
    if (scores[j] == -INFINITY) continue;
    const double score = static_cast<double>(scores[j]) * scale;
    // Anything lower is far under every f32, whatever its error.
    const double t = std::max(score - top, -300.0);
    n += 1;
    shares[j] = std::exp(t);
    factors[j] = std::exp(fixed - kSlope * t);
    sum += shares[j];
    least_sum += shares[j] / factors[j];
    most_sum += shares[j] * factors[j];
  }
  for (double& share : shares) share /= sum;
  const double lost = summation_error(shares, n, std::exp(2 * (fixed + 300 * kSlope)));
  if (lost >= 0.5) return coarse_ranges(scores, scale, top);
  // An approximate division or reciprocal, dropout's factor, or the logarithm in exp(scale * x - lse).
  const double last_steps = std::exp((12 + 8 * std::log(sum)) * kU);
  const double least = least_sum / sum * (1 - lost) / last_steps;
  const double most = most_sum / sum * (1 + lost) * last_steps;

  const double lse = top + std::log(sum);
  const double rounding = 4 * kU * std::fabs(top);
  SoftmaxRanges ranges{.p = std::vector<Interval>(scores.size()),
                       .lse = {lse + std::log(least) - rounding, lse + std::log(most) + rounding}};
  const double flushed = 2 * kTiny * std::exp(2 * fixed);
  for (std::size_t j = 0; j < scores.size(); ++j) {
    if (scores[j] == -INFINITY) continue;
    // What the others leave, if their terms are as large as can be beside this one. They count twice, for
    // the rounding of lse in exp(scale * x - lse).
    const double others = std::max(most_sum / sum - shares[j] * factors[j], 0.0) * factors[j] / shares[j];
    const double left = (1 - kExcess) * (1 - lost) / (1 + others) / (1 + others);
    const double low = std::max(shares[j] / (factors[j] * most), left);
    const double high = std::min(shares[j] * factors[j] / least, 1 + kExcess);
    // Rounding to a subnormal can double a value, and never makes something of less than 2^-150.
    ranges.p[j] = {low < flushed ? 0 : low, high + std::min(flushed * kU * 4, 4 * high)};
  }
  return ranges;
}

std::vector<GradientRange> softmax_backward_ranges(const GradientRow& row) {
  using enum GradientRange::Kind;
  const DotProduct d = dot_product(row);
  const double scale = row.scale;
  std::vector<GradientRange> ranges(row.y.size());
  bool spoils_d = false;
  for (std::size_t j = 0; j < ranges.size(); ++j) spoils_d |= is_from_no_forward_pass(row, j);
  spoils_d &= row.dp_sum == nullptr;
  for (std::size_t j = 0; j < ranges.size(); ++j) {
    const double p = std::fabs(row.y[j]);
    const double g = gradient(row, j);
    // Any product of some of the factors, in whichever order they are multiplied, is at most these.
    const double gain = std::max(scale, 1.0) * std::max(p, 1.0) * row.rescale;
    const bool stays_finite = gain * (1 + unmasked_gradient(row, j) + d.magnitude) < kNearOverflow;
    if (p == 0) {
      ranges[j] = {stays_finite && !spoils_d ? range : range_or_nan, {0, 0}};
    } else if (spoils_d || is_from_no_forward_pass(row, j)) {
      ranges[j] = {anything};
    } else if (d.surely_not_finite || !std::isfinite(p * g)) {
      // A kernel that takes P for 0 may select 0 for g too, or for the result.
      const bool is_nan = d.surely_nan || std::isnan(p) || std::isnan(g);
      ranges[j] = {may_be_zero(p) ? range_or_not_finite : is_nan ? nan : not_finite, {0, 0}};
    } else {
      // Covers both P * (g - D) and P * g - P * D. An operand or product that may be flushed adds kTiny times
      // its other factors.
      const double operands = std::fabs(g) + std::fabs(d.value) + d.error;
      const double error = scale * p * (8 * kU * operands + d.error) + 4 * kTiny * gain * (1 + operands);
      const double dx = scale * p * (g - d.value);
      // Sums and products never make a finite value of an Inf, so a finite result has met no overflow.
      ranges[j] = {stays_finite ? range : range_or_not_finite, {dx - error, dx + error}};
    }
  }
  return ranges;
}

}  // namespace lastbit::ref
