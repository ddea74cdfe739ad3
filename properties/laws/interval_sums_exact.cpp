// The range of a sum holds the true sum and what any tree of additions gives.
#include "properties/laws/exact.h"
#include "properties/laws/interval_values.h"
#include "reference/interval_reducer.h"

namespace lastbit::laws {
namespace {

using ref::Interval;

// Values, and ranges that hold them.
struct Line {
  Line(int length, Rng& rng) {
    const int kind = rng.between(0, 5);
    const double scale = pow2(rng.pick({0, 0, -124, 124, rng.between(-60, 60)}));
    const double mean = rng.pick({0, 0, 3, -3});
    const bool are_points = rng.one_in(2);
    for (int i = 0; i < length; ++i) {
      const double normal = (rng.normal() + mean) * scale * (kind == 1 ? pow2(rng.between(-26, 0)) : 1);
      const float value =
          kind == 0 ? any_f32(rng) : static_cast<float>(kind == 2 ? round_to(formats::bf16, normal) : normal);
      values.push_back(value);
      ranges.push_back(ref::pack(
          are_points || !rng.one_in(length / 2 + 1) ? only(value) : any_interval_around(value, rng)));
    }
  }

  bool is_finite() const {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
  }

  std::vector<float> values;
  std::vector<ref::PackedInterval> ranges;
};

int any_length(Rng& rng) { return rng.pick({rng.between(0, 4), rng.between(0, 40), rng.between(0, 300)}); }

// Joins two of the terms at random, or the last two, until one is left.
template <class T, class Join>
T any_tree(std::vector<T> terms, T empty, Rng& rng, Join join) {
  const bool is_chain = rng.one_in(2);
  while (terms.size() > 1) {
    if (!is_chain) std::swap(terms[rng.below(std::ssize(terms))], terms.back());
    const T last = terms.back();
    terms.pop_back();
    T& other = is_chain ? terms.back() : terms[rng.below(std::ssize(terms))];
    other = join(other, last);
  }
  return terms.empty() ? empty : terms.front();
}

Interval reduced(std::string_view kind, ref::Intervals line,
                 const ref::Accumulator& accumulator = ref::kF32Accumulator) {
  return ref::unpack(ref::IntervalReducer(kind, accumulator).reduce(line));
}

void require_in(const Interval& range, double value) {
  if (!range.holds(value)) RC_FAIL(spelled(range) + " lacks " + spelled({value, value}));
}

RC_GTEST_PROP(IntervalSums, HoldTheTrueSumAndAnyTree, ()) {
  Rng rng = any_rng();
  const Line line(any_length(rng), rng);
  for (const std::string_view kind : {"sum", "rescaled_sum"}) {
    const Interval range = reduced(kind, line.ranges);
    for (int trial = 0; trial < 4; ++trial) {
      require_in(range, any_tree(line.values, 0.0F, rng, std::plus<>()));
      require_in(range, any_tree(line.values, 0.0F, rng, [](float a, float b) {
                   return flushed_f32(flushed_f32(a) + flushed_f32(b));
                 }));
    }
    if (!line.is_finite()) continue;
    Exact truth = 0;
    for (const float value : line.values) truth += value;
    RC_ASSERT(range.low <= truth && truth <= range.high);
  }
}

RC_GTEST_PROP(IntervalSums, HoldAnyTreeInANarrowAccumulator, ()) {
  Rng rng = any_rng();
  const Line line(any_length(rng), rng);
  const bool is_f16 = rng.one_in(2);
  const Format& format = is_f16 ? formats::f16 : formats::bf16;
  std::vector<double> terms;
  terms.reserve(line.values.size());
  for (const float value : line.values) terms.push_back(round_to(format, value));
  require_in(reduced("sum", line.ranges, is_f16 ? ref::kF16Accumulator : ref::kBf16Accumulator),
             any_tree(terms, 0.0, rng, [&](double a, double b) { return round_to(format, a + b); }));
}

RC_GTEST_PROP(IntervalSums, AreAPointIfEveryPartialSumIsExact, ()) {
  Rng rng = any_rng();
  const double unit = pow2(rng.between(-100, 100));
  std::vector<ref::PackedInterval> terms;
  double sum = 0;
  for (int i = any_length(rng); i > 0; --i) {
    const double term = rng.between(-50'000, 50'000) * unit;
    terms.push_back(ref::pack({term, term}));
    sum += term;
  }
  RC_ASSERT(reduced("sum", terms).is(sum));
}

RC_GTEST_PROP(IntervalSums, AreNoWiderThanTheTextbookBound, ()) {
  Rng rng = any_rng();
  std::vector<ref::PackedInterval> terms(any_length(rng));
  double magnitudes = 0;
  for (ref::PackedInterval& term : terms) {
    term = ref::pack(only(static_cast<float>(rng.normal() + 1)));
    magnitudes += std::fabs(term.first);
  }
  const Interval range = reduced("sum", terms);
  RC_ASSERT((range.high - range.low) / 2 <= ref::rounding_error(std::ssize(terms) + 2) * magnitudes);
}

RC_GTEST_PROP(IntervalSums, ScanAsTheyReduce, ()) {
  Rng rng = any_rng();
  const Line line(rng.between(1, 40), rng);
  const std::string_view kind =
      rng.pick({"sum", "sum", "rescaled_sum", "product", "maximum", "fmin", "hull"});
  std::vector<ref::PackedInterval> prefixes(line.ranges.size());
  ref::IntervalReducer(kind, ref::kF32Accumulator).scan(line.ranges, prefixes);
  for (std::size_t i = 0; i < prefixes.size(); ++i) {
    const Interval whole = reduced(kind, std::span(line.ranges).first(i + 1));
    if (!is_same_interval(ref::unpack(prefixes[i]), whole))
      RC_FAIL(spelled(ref::unpack(prefixes[i])) + " is not " + spelled(whole));
  }
}

RC_GTEST_PROP(IntervalSums, HoldAProductOrAMaximumInAnyOrder, ()) {
  Rng rng = any_rng();
  const Line line(rng.between(1, 12), rng);
  require_in(reduced("product", line.ranges), any_tree(line.values, 1.0F, rng, std::multiplies<>()));
  const auto dropping = [](float a, float b) { return std::isnan(a) || b > a ? b : a; };
  const auto keeping = [](float a, float b) { return std::isnan(b) || b > a ? b : a; };
  for (const std::string_view kind : {"either_max", "fmax"})
    require_in(reduced(kind, line.ranges), any_tree(line.values, 0.0F, rng, dropping));
  for (const std::string_view kind : {"either_max", "maximum"})
    require_in(reduced(kind, line.ranges), any_tree(line.values, 0.0F, rng, keeping));
}

// Groups of products and the accumulator are cut to the last bit that the largest exponent leaves, and so is
// their sum.
double tensor_core_dot(const Line& a, const Line& b, int fraction_bits, const Format& factors) {
  const auto cut = [&](double value, int exponent) {
    return std::trunc(value * pow2(fraction_bits - exponent)) * pow2(exponent - fraction_bits);
  };
  const auto exponent_of = [&](double factor) { return std::max(floor_log2(factor), factors.emin()); };
  double sum = 0;
  for (std::size_t first = 0; first < a.values.size(); first += 16) {
    const std::size_t end = std::min(first + 16, a.values.size());
    int top = std::max(floor_log2(sum), -500);
    for (std::size_t i = first; i < end; ++i) {
      if (a.values[i] != 0 && b.values[i] != 0)
        top = std::max(top, exponent_of(a.values[i]) + exponent_of(b.values[i]));
    }
    sum = cut(sum, top);
    for (std::size_t i = first; i < end; ++i) sum += cut(static_cast<double>(a.values[i]) * b.values[i], top);
    if (sum != 0) sum = cut(sum, floor_log2(sum));
  }
  return sum;
}

RC_GTEST_PROP(IntervalSums, HoldADotProductInAnyOrderAndOnATensorCore, ()) {
  Rng rng = any_rng();
  const int length = any_length(rng);
  const Line a(length, rng);
  const Line b(length, rng);
  const auto dot = [&](float addend, const ref::Accumulator& accumulator, const Format& factors) {
    return ref::unpack(
        ref::IntervalReducer("sum", accumulator).dot(a.ranges, b.ranges, ref::pack(only(addend)), factors));
  };
  const float addend = rng.one_in(2) ? 0 : any_f32(rng);
  std::vector<float> terms{addend};
  float fused = addend;
  for (int i = 0; i < length; ++i) {
    terms.push_back(a.values[i] * b.values[i]);
    fused = std::fma(a.values[i], b.values[i], fused);
  }
  require_in(dot(addend, ref::kF32Accumulator, formats::f32), fused);
  require_in(dot(addend, ref::kF32Accumulator, formats::f32), any_tree(terms, 0.0F, rng, std::plus<>()));
  if (!a.is_finite() || !b.is_finite()) return;
  for (const auto& [accumulator, factors] :
       {std::pair(ref::kF32Accumulator, &formats::f16), {ref::kFp8Accumulator, &formats::e4m3}})
    require_in(dot(0, accumulator, *factors), tensor_core_dot(a, b, accumulator.fraction_bits, *factors));
}

}  // namespace
}  // namespace lastbit::laws
