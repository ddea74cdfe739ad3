#include "reference/interval_arrays.h"

#include <mutex>
#include <vector>

#include "reference/interval_arithmetic.h"
#include "reference/interval_outward.h"

namespace lastbit::ref {
namespace {

using outward::are_ordinary;
using outward::holds_for_all;
using outward::ordinary_operand;
using Operands = IntervalStep::Operands;
using Results = std::span<PackedInterval>;

bool are_safe_divisors(Intervals values) {
  constexpr float kLeast = kLeastNormalF32;
  return are_ordinary(values, outward::kLargestSafeDivisor) &&
         holds_for_all(values,
                       [](float low, float high) -> int { return (low >= kLeast) | (high <= -kLeast); });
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

}  // namespace lastbit::ref
