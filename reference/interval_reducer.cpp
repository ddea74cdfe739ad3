#include "reference/interval_reducer.h"

#include "reference/interval_arithmetic.h"
#include "reference/interval_outward.h"

namespace lastbit::ref {
namespace {

// A product in any order, one factor after another.
class RunningProduct {
 public:
  Interval times(const Interval& factor) {
    product_ = interval::multiply(product_, factor);
    most_ *= std::max(factor.magnitude(), 1.0) * (1 + kUnitRoundoff);
    least_ *= std::min(factor.least_magnitude(), 1.0) * (1 - kUnitRoundoff);
    if (product_.must_be_nan()) return product_;
    // Another order may overflow on the way, or underflow, where a rounding can double a value.
    if (most_ > kLargestF32) return kAnyValue;
    if (least_ >= kLeastNormalF32 || product_.is(0)) return product_;
    return interval::widen(product_, {}, enclose(2 * kLeastNormalF32 * most_));
  }

 private:
  Interval product_{1, 1};
  double most_ = 1;
  double least_ = 1;
};

using ExactStep = Interval (*)(const Interval&, const Interval&);

ExactStep exact_step(std::string_view kind) {
  using namespace interval;
  constexpr std::pair<std::string_view, ExactStep> kSteps[] = {{"maximum", maximum},
                                                               {"minimum", minimum},
                                                               {"fmax", interval::fmax},
                                                               {"fmin", interval::fmin},
                                                               {"either_max", either_max},
                                                               {"either_min", either_min},
                                                               {"hull", hull}};
  for (const auto& [name, combine] : kSteps) {
    if (name == kind) return combine;
  }
  return nullptr;
}

// Calls take(i, what the elements up to i give), for any kind but the sums.
template <class Take>
void fold(std::string_view kind, Intervals line, Take take) {
  const ExactStep combine = exact_step(kind);
  RunningProduct product;
  Interval total;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const Interval x = unpack(line[i]);
    total = combine == nullptr ? product.times(x) : combine(i == 0 ? x : total, x);
    take(i, total);
  }
}

// With no NaN, the kinds of maximum agree, and so do the kinds of minimum.
template <auto kStep>
Interval ordinary_extreme(Intervals line) {
  Interval total = unpack(line.front());
  for (const PackedInterval x : line) total = kStep(total, {x.first, x.second});
  return outward::flushable(total);
}

}  // namespace

bool IntervalReducer::knows(std::string_view kind) {
  return kind == "sum" || kind == "rescaled_sum" || kind == "product" || needs_an_element(kind);
}

bool IntervalReducer::needs_an_element(std::string_view kind) { return exact_step(kind) != nullptr; }

IntervalReducer::IntervalReducer(std::string_view kind, const Accumulator& accumulator)
    : kind_(kind), accumulator_(accumulator) {}

std::size_t IntervalReducer::take_terms(Intervals line) {
  lows_.resize(line.size());
  highs_.resize(line.size());
  for (std::size_t i = 0; i < line.size(); ++i) {
    const Interval term = outward::flushable(unpack(line[i]));
    lows_[i] = term.low;
    highs_[i] = term.high;
  }
  if (outward::are_ordinary(line, INFINITY)) return line.size();
  return std::ranges::find_if(line, [](PackedInterval x) { return unpack(x).may_be_nan; }) - line.begin();
}

PackedInterval IntervalReducer::reduce(Intervals line) {
  const bool is_max = kind_.find("max") != std::string_view::npos;
  if ((is_max || kind_.find("min") != std::string_view::npos) && outward::are_ordinary(line, INFINITY))
    return pack(is_max ? ordinary_extreme<outward::maximum>(line) : ordinary_extreme<outward::minimum>(line));
  if (!kind_.ends_with("sum")) {
    Interval result{1, 1};
    fold(kind_, line, [&](std::size_t, const Interval& total) { result = total; });
    return pack(result);
  }
  const bool may_be_nan = take_terms(line) < line.size();
  return pack(or_nan(kind_ == "sum" ? nearest_sum(lows_, highs_, accumulator_) : rescaled_sum(lows_, highs_),
                     may_be_nan));
}

void IntervalReducer::scan(Intervals line, std::span<PackedInterval> results) {
  if (!kind_.ends_with("sum"))
    return fold(kind_, line, [&](std::size_t i, const Interval& total) { results[i] = pack(total); });
  const std::size_t first_nan = take_terms(line);
  kind_ == "sum" ? nearest_prefix_sums(lows_, highs_, accumulator_, results)
                 : rescaled_prefix_sums(lows_, highs_, results);
  for (PackedInterval& result : results.subspan(first_nan)) result = pack(or_nan(unpack(result)));
}

PackedInterval IntervalReducer::dot(Intervals a, Intervals b, PackedInterval addend, const Format& factors) {
  const std::size_t count = a.size();
  lows_.resize(count + 1);
  highs_.resize(count + 1);
  const auto set = [lows = lows_.data(), highs = highs_.data()](std::size_t i, const Interval& term) {
    lows[i] = term.low;
    highs[i] = term.high;
    return term.may_be_nan;
  };
  bool may_be_nan = set(count, outward::flushable(unpack(addend)));
  if (outward::are_ordinary(a) && outward::are_ordinary(b)) {
    for (std::size_t i = 0; i < count; ++i)
      set(i, outward::true_product(outward::ordinary_operand(a[i]), outward::ordinary_operand(b[i])));
  } else {
    for (std::size_t i = 0; i < count; ++i)
      may_be_nan |= set(i, interval::true_product(unpack(a[i]), unpack(b[i])));
  }

  // A tensor core takes a subnormal factor to have its format's least exponent.
  const auto least = static_cast<float>(pow2(factors.emin()));
  const auto has_no_subnormal = [=](float low, float high) -> int {
    const float magnitude = std::max(std::fabs(low), std::fabs(high));
    return (magnitude == 0) | (magnitude >= least);
  };
  double largest_term = 0;
  if (!outward::holds_for_all(a, has_no_subnormal) || !outward::holds_for_all(b, has_no_subnormal)) {
    const auto counted = [&](PackedInterval x) {
      const double magnitude = unpack(x).magnitude();
      return magnitude == 0 ? 0 : std::max<double>(magnitude, least);
    };
    for (std::size_t i = 0; i < count; ++i)
      largest_term = std::max(largest_term, counted(a[i]) * counted(b[i]));
  }
  return pack(or_nan(grid_sum(lows_, highs_, accumulator_, largest_term), may_be_nan));
}

}  // namespace lastbit::ref
