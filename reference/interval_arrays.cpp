#include "reference/interval_arrays.h"

#include <mutex>

#include "reference/interval_arithmetic.h"
#include "reference/interval_outward.h"

namespace lastbit::ref {
namespace {

using Operands = IntervalStep::Operands;
using Results = std::span<PackedInterval>;

template <class Test>
bool holds_for_all(Intervals values, Test test) {
  int all = 1;  // With no early exit, the loop vectorizes.
  for (const PackedInterval& value : values) all &= test(value.first, value.second);
  return all != 0;
}

// None may be NaN, or be larger than `largest`.
bool are_ordinary(Intervals values, float largest = kLargestF32) {
  return holds_for_all(values, [=](float low, float high) -> int {
    return (-largest <= low) & (low <= high) & (high <= largest);
  });
}

bool are_safe_divisors(Intervals values) {
  constexpr float kLeast = kLeastNormalF32;
  return are_ordinary(values, outward::kLargestSafeDivisor) &&
         holds_for_all(values,
                       [](float low, float high) -> int { return (low >= kLeast) | (high <= -kLeast); });
}

// outward::flushable(), before the ends are widened to doubles: a vector holds twice as many.
Interval ordinary_operand(PackedInterval x) {
  constexpr float kLeast = kLeastNormalF32;
  return {(x.first > 0) & (x.first < kLeast) ? 0.0F : x.first,
          (x.second < 0) & (x.second > -kLeast) ? -0.0F : x.second};
}

PackedInterval pack_ordinary(const Interval& x) {
  return {static_cast<float>(x.low), static_cast<float>(x.high)};
}

template <auto kStep>
constexpr int kOperandCount = std::is_invocable_v<decltype(kStep), Interval>             ? 1
                              : std::is_invocable_v<decltype(kStep), Interval, Interval> ? 2
                                                                                         : 3;

template <auto kStep, auto kRead = unpack, auto kWrite = pack>
[[gnu::flatten]] void each(const Operands& operands, Results results) {
  const auto [a, b, c] = operands;
  PackedInterval* __restrict out = results.data();
  for (std::size_t i = 0; i < results.size(); ++i) {
    if constexpr (kOperandCount<kStep> == 1) out[i] = kWrite(kStep(kRead(a[i])));
    if constexpr (kOperandCount<kStep> == 2) out[i] = kWrite(kStep(kRead(a[i]), kRead(b[i])));
    if constexpr (kOperandCount<kStep> == 3) out[i] = kWrite(kStep(kRead(a[i]), kRead(b[i]), kRead(c[i])));
  }
}

template <auto kStep>
constexpr IntervalStep step(std::string_view name) {
  return {name, kOperandCount<kStep>, each<kStep>};
}

// `kOrdinary` gives the same as `kStep` for ordinary operands, in a loop that vectorizes.
template <auto kStep, auto kOrdinary, bool kDivides = false>
constexpr IntervalStep fast_step(std::string_view name) {
  return {name, kOperandCount<kStep>, [](const Operands& operands, Results results) {
            bool ordinary = !kDivides || are_safe_divisors({operands[1], results.size()});
            for (int i = 0; i < kOperandCount<kStep>; ++i)
              ordinary &= are_ordinary({operands[i], results.size()});
            ordinary ? each<kOrdinary, ordinary_operand, pack_ordinary>(operands, results)
                     : each<kStep>(operands, results);
          }};
}

void copy_intervals(const Operands& operands, Results results) {
  std::copy_n(operands[0], results.size(), results.data());
}

// round_to() for a value that does not overflow a floating format, with no branch.
struct OrdinaryRounding {
  double least_normal;
  double shift;

  explicit OrdinaryRounding(const Format& format)
      : least_normal(pow2(format.emin())), shift(1.5 * pow2(52 - format.fraction_bits)) {}

  float operator()(float value) const {
    // Adding this leaves no bit under the format's last.
    const double large = std::max(outward::binade(value), least_normal) * shift;
    return std::copysign(static_cast<float>((value + large) - large), value);
  }
};

// The value of each code of up to 16 bits.
const std::vector<float>& values_of_short_codes(const Format& format) {
  struct Table {
    std::once_flag made;
    std::vector<float> values;
  };
  static std::vector<Table> tables(all_formats().size());
  Table& table = tables.at(std::ranges::find(all_formats(), &format) - all_formats().begin());
  std::call_once(table.made, [&] {
    for (Code code = 0; code < 1 << 16; ++code)
      table.values.push_back(static_cast<float>(decode(format, code)));
  });
  return table.values;
}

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

}  // namespace

template <class T>
void enclose_each(const T* values, std::span<PackedInterval> results) {
  int all_exact = 1;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto nearest = static_cast<float>(values[i]);
    results[i] = {nearest, nearest};
    all_exact &= static_cast<int>(nearest == static_cast<double>(values[i]));
  }
  if (all_exact != 0) return;
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = pack(enclose(static_cast<double>(values[i])));
}

template void enclose_each(const float*, std::span<PackedInterval>);
template void enclose_each(const double*, std::span<PackedInterval>);
template void enclose_each(const std::int64_t*, std::span<PackedInterval>);
template void enclose_each(const bool*, std::span<PackedInterval>);

template <class T>
void decode_each(const Format& format, const T* codes, std::span<PackedInterval> results) {
  if constexpr (sizeof(T) > 2) {
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = pack(enclose(decode(format, codes[i])));
  } else {
    const float* values = values_of_short_codes(format).data();
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = {values[codes[i]], values[codes[i]]};
  }
}

template void decode_each(const Format&, const std::uint8_t*, std::span<PackedInterval>);
template void decode_each(const Format&, const std::uint16_t*, std::span<PackedInterval>);
template void decode_each(const Format&, const std::uint32_t*, std::span<PackedInterval>);

std::span<const IntervalStep> interval_steps() {
  static constexpr std::array kSteps{
      IntervalStep{"copy", 1, copy_intervals},
      fast_step<interval::add, outward::add>("add"),
      fast_step<interval::subtract, outward::subtract>("subtract"),
      fast_step<interval::multiply, outward::multiply>("multiply"),
      fast_step<interval::square, outward::square>("square"),
      fast_step<interval::divide, outward::divide, true>("divide"),
      step<interval::divide_ieee>("divide_ieee"),
      step<interval::reciprocal>("reciprocal"),
      fast_step<interval::widen, outward::widen>("widen"),
      step<hull>("hull"),
      step<intersect>("intersect"),
      fast_step<interval::negate, outward::negate>("negate"),
      fast_step<interval::abs, outward::abs>("abs"),
      step<interval::floor>("floor"),
      step<interval::ceil>("ceil"),
      step<interval::round>("round"),
      step<interval::trunc>("trunc"),
      step<interval::sign>("sign"),
      step<interval::tf32>("tf32"),
      fast_step<interval::maximum, outward::maximum>("maximum"),
      fast_step<interval::minimum, outward::minimum>("minimum"),
      step<interval::clamp>("clamp"),
      fast_step<interval::fmax, outward::maximum>("fmax"),
      fast_step<interval::fmin, outward::minimum>("fmin"),
      fast_step<interval::either_max, outward::maximum>("either_max"),
      fast_step<interval::either_min, outward::minimum>("either_min"),
      step<interval::less>("less"),
      step<interval::less_equal>("less_equal"),
      step<interval::equal>("equal"),
      step<interval::not_equal>("not_equal"),
      step<interval::is_nan>("is_nan"),
      step<interval::is_inf>("is_inf"),
      step<interval::logical_not>("logical_not"),
      step<interval::select>("select"),
      step<interval::sqrt>("sqrt"),
      step<interval::rsqrt>("rsqrt"),
      step<interval::exp>("exp"),
      step<interval::exp2>("exp2"),
      step<interval::expm1>("expm1"),
      step<interval::log>("log"),
      step<interval::log2>("log2"),
      step<interval::log1p>("log1p"),
      step<interval::pow>("pow"),
      step<interval::sin>("sin"),
      step<interval::cos>("cos"),
      step<interval::erf>("erf"),
      step<interval::tanh>("tanh"),
      step<interval::sigmoid>("sigmoid"),
      step<interval::tanh_approx>("tanh_approx"),
      step<interval::sigmoid_approx>("sigmoid_approx"),
  };
  return kSteps;
}

Interval IntervalCast::operator()(const Interval& x) const {
  Interval result = rounded(x, *to, may_overflow ? Overflow::special : Overflow::saturate);
  if (may_overflow && may_saturate) result = hull(result, rounded(x, *to, Overflow::saturate));
  return is_optional ? hull(result, x) : result;
}

void IntervalCast::in_place(std::span<PackedInterval> values) const {
  if (to->kind != Format::Kind::floating || !are_ordinary(values, static_cast<float>(max_finite(*to)))) {
    for (PackedInterval& value : values) value = pack((*this)(unpack(value)));
    return;
  }
  const OrdinaryRounding round(*to);
  if (is_optional) {
    for (auto& [low, high] : values) low = std::min(round(low), +low), high = std::max(round(high), +high);
  } else {
    for (auto& [low, high] : values) low = round(low), high = round(high);
  }
}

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
  if (are_ordinary(line, INFINITY)) return line.size();
  return std::ranges::find_if(line, [](PackedInterval x) { return unpack(x).may_be_nan; }) - line.begin();
}

PackedInterval IntervalReducer::reduce(Intervals line) {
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
  if (are_ordinary(a) && are_ordinary(b)) {
    for (std::size_t i = 0; i < count; ++i)
      set(i, outward::true_product(ordinary_operand(a[i]), ordinary_operand(b[i])));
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
  if (!holds_for_all(a, has_no_subnormal) || !holds_for_all(b, has_no_subnormal)) {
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
