#include "reference/matmul/dot_range.h"

#include <algorithm>
#include <numeric>

namespace lastbit::ref {
namespace {

using std::int64_t;

// Two roundings of scales on each side, and one of their product, with room for those of a double.
constexpr double kScaleError = 6 * 0x1p-24;

// A split has a tensor core's step of terms at least, but for an unaligned head and tail. cuBLAS 13.1 splits
// a sum of 9 terms on an H200.
int64_t most_splits(int64_t terms) { return (terms + 15) / 16 + 2; }

// IEEE's rules give a NaN or an Inf in any order, unless a finite step overflows or underflows on the way.
DotRange special_range(const Factors& a, const Factors& b, double bias, const MatmulRecipe& recipe) {
  const std::vector<double> terms = scaled_terms(a, b);
  const double value = std::accumulate(terms.begin(), terms.end(), bias);
  const auto has_infinite_scale = [](const Factors& row) {
    return std::isinf(row.scale) ||
           std::ranges::any_of(row.block_scales, [](float scale) { return std::isinf(scale); });
  };
  const bool may_overflow = !a.is_tame || !b.is_tame || recipe.has_narrow_partials;
  return {
      value, value, value,
      terms.empty() || has_infinite_scale(a) || has_infinite_scale(b) || (std::isinf(value) && may_overflow)};
}

// The terms as ranges. Each accumulator that they may pass through moves their ends out to its grid.
class TermRanges {
 public:
  TermRanges(const Factors& a, const Factors& b, const MatmulRecipe& recipe)
      : a_(a), b_(b), recipe_(recipe), count_(a.size()), lows_(count_ + 1) {
    for (int64_t i = 0; i < count_; ++i) lows_[i] = static_cast<double>(a.values[i]) * b.values[i];
    highs_ = lows_;
  }

  DotRange sum(double bias) {
    const int64_t block = a_.block;
    const int64_t chunk = block > 0                                        ? block
                          : recipe_.accumulate == Accumulate::fp8_promoted ? kPromotedTerms
                                                                           : count_;
    for (int64_t first = 0; first < count_; first += chunk) add_chunk(first, std::min(chunk, count_ - first));
    if (a_.scale != 1 || b_.scale != 1) {
      snap(0, count_, kF32Accumulator, largest_term_);
      scale(0, count_, a_.scale, b_.scale, {});
      largest_term_ = 0;
    }
    // The bias may be the first term as well as the last.
    if (bias != 0)
      largest_term_ =
          std::max(largest_term_, partial_sum_bound(lows_, highs_, recipe_.order) + std::fabs(bias));
    lows_.back() = highs_.back() = bias;
    const double bound = snap(0, count_ + 1, kF32Accumulator, largest_term_);

    DotRange range{value_ + bias, total_of(lows_), total_of(highs_)};
    if (recipe_.has_narrow_partials && !is_unbounded_) allow_for_partials(range, bound, bias != 0);
    if (is_unbounded_) range = {range.value, -HUGE_VAL, HUGE_VAL};
    range.may_not_be_finite = may_overflow_;
    range.is_open =
        range.high - range.low > std::max({std::fabs(range.value), std::sqrt(squares_), 0x1p-100});
    return range;
  }

 private:
  static double total_of(const std::vector<double>& ends) { return std::reduce(ends.begin(), ends.end()); }

  void add_chunk(int64_t first, int64_t count) {
    const double a_scale = a_.block_scale(first);
    const double b_scale = b_.block_scale(first);
    const double all_scales = a_scale * b_scale * a_.scale * b_.scale;
    const double* products = &lows_[first];
    value_ += all_scales * std::reduce(products, products + count);
    squares_ += all_scales * all_scales * std::transform_reduce(products, products + count, products, 0.0);

    double largest = 0;
    for (int64_t i = first; i < first + count && (a_.has_subnormals || b_.has_subnormals); ++i)
      largest = std::max(largest, a_.nominal(i) * b_.nominal(i));
    largest_term_ = std::max(largest_term_, largest * std::fabs(a_scale * b_scale));
    for (int64_t i = first; i < first + count && (a_.is_uncertain || b_.is_uncertain); ++i) {
      const auto [a_least, a_most] = readings_of(a_.type, a_.values[i]);
      const auto [b_least, b_most] = readings_of(b_.type, b_.values[i]);
      set(i, a_least * b_least, a_most * b_most);
    }
    if (recipe_.accumulate != Accumulate::f32) snap(first, count, kFp8Accumulator, largest);
    if (a_scale == 1 && b_scale == 1) return;
    snap(first, count, kF32Accumulator, largest);
    scale(first, count, a_scale, b_scale, {a_.scale, b_.scale});
  }

  void set(int64_t term, double one_end, double other_end) {
    lows_[term] = std::min(one_end, other_end);
    highs_[term] = std::max(one_end, other_end);
  }

  double snap(int64_t first, int64_t count, const Accumulator& accumulator, double largest_term) {
    const double bound =
        snap_to_grid(std::span(lows_).subspan(first, count), std::span(highs_).subspan(first, count),
                     accumulator, largest_term, recipe_.order);
    is_unbounded_ |= std::isinf(bound);
    may_overflow_ |= bound > accumulator.largest;
    return bound;
  }

  // A kernel may multiply elements, scales and sums in any order, so any product of some of them is an f32.
  void scale(int64_t first, int64_t count, double a_scale, double b_scale, std::pair<double, double> later) {
    double least = a_.magnitudes.least * b_.magnitudes.least;
    double most = a_.magnitudes.most * b_.magnitudes.most * static_cast<double>(count_);
    for (const double one : {a_scale, b_scale, later.first, later.second}) {
      least *= one == 0 ? 1 : std::min(std::fabs(one), 1.0);
      most *= std::max(std::fabs(one), 1.0);
    }
    may_overflow_ |= most > kF32Accumulator.largest;
    const double error =
        is_zero_or_power_of_two(a_scale) && is_zero_or_power_of_two(b_scale) ? 0 : kScaleError;
    // A product that underflows is flushed, or at most doubled, and that may happen on both sides.
    const auto [shrunk, grown] = least < 0x1p-126 ? std::pair(0.0, 4.0) : std::pair(1 - error, 1 + error);
    const double factor = a_scale * b_scale;
    for (int64_t i = first; i < first + count; ++i) {
      const double low = std::min(lows_[i] * shrunk, lows_[i] * grown);
      const double high = std::max(highs_[i] * shrunk, highs_[i] * grown);
      set(i, low * factor, high * factor);
    }
  }

  // Each split is rounded once, and so is each sum of splits, which `bound` limits. The grid of the narrow
  // format is a second bound, and the one that leaves small whole numbers exact.
  void allow_for_partials(DotRange& range, double bound, bool has_bias) {
    double magnitudes = 0;
    int64_t nonzero = 0;
    for (int64_t i = 0; i <= count_; ++i) {
      magnitudes += std::max(-lows_[i], highs_[i]);
      nonzero += lows_[i] != 0 || highs_[i] != 0 ? 1 : 0;
    }
    const auto parts = static_cast<double>(std::min(nonzero, most_splits(count_) + (has_bias ? 1 : 0)));
    if (parts <= 1) return;
    const Format& to = *recipe_.to;
    const Accumulator narrow{to.fraction_bits, std::max(pow2(to.emin() - to.fraction_bits), 0x1p-126),
                             max_finite(to)};
    const double unit = pow2(-to.fraction_bits - 1);
    const double error = (unit * (magnitudes + (parts - 1) * bound) + 2 * parts * narrow.least_step) *
                         std::pow(1 + unit, parts);
    range.low -= error;
    range.high += error;
    double reach = bound + error;
    if (const double on_grid = snap_to_grid(lows_, highs_, narrow, 0, recipe_.order);
        std::isfinite(on_grid)) {
      range.low = std::max(range.low, total_of(lows_));
      range.high = std::min(range.high, total_of(highs_));
      reach = std::min(reach, on_grid);
    }
    may_overflow_ |= reach > narrow.largest;
  }

  const Factors& a_;
  const Factors& b_;
  const MatmulRecipe& recipe_;
  int64_t count_;
  std::vector<double> lows_;  // The last is the bias.
  std::vector<double> highs_;
  double value_ = 0;
  double squares_ = 0;
  double largest_term_ = 0;
  bool may_overflow_ = false;
  bool is_unbounded_ = false;
};

}  // namespace

std::vector<double> scaled_terms(const Factors& a, const Factors& b) {
  std::vector<double> terms(a.size());
  for (int64_t i = 0; i < a.size(); ++i)
    terms[i] = a.scale * b.scale * a.block_scale(i) * b.block_scale(i) * a.values[i] * b.values[i];
  return terms;
}

DotRange dot_range(const Factors& a, const Factors& b, double bias, const MatmulRecipe& recipe) {
  if (!a.is_finite || !b.is_finite || !std::isfinite(bias)) return special_range(a, b, bias, recipe);
  return TermRanges(a, b, recipe).sum(bias);
}

}  // namespace lastbit::ref
