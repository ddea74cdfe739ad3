// The fused ops' recipes against the true values, and their fast ranges against the ways that kernels work.
#include <boost/math/special_functions/erf.hpp>
#include <numeric>

#include "harness/files/case_file.h"
#include "harness/judge/check.h"
#include "properties/laws/exact.h"
#include "properties/laws/generators.h"
#include "reference/activation.h"
#include "reference/norm.h"

namespace lastbit::laws {
namespace {

ref::NormRow any_norm_row(Values values) {
  const Case test = any_case("norm_quantize", {"rows=1", "cols=1..300", "scheme=none"}, values);
  RC_LOG() << to_json(SavedCase{test});
  const auto row_of = [&](const char* name) {
    std::vector<double> row(test.inputs.contains(name) ? test.params["cols"] : 0);
    if (!row.empty()) test.inputs.at(name).get_values({0, 0}, row);
    return row;
  };
  return {&test.params.format("dtype"),
          test.params.as<ref::Norm>("norm"),
          test.params.real("eps"),
          row_of("x"),
          row_of("weight"),
          row_of("bias"),
          row_of("residual")};
}

std::vector<float> summed_inputs(const ref::NormRow& row) {
  std::vector<float> h(row.x.begin(), row.x.end());
  for (std::size_t i = 0; i < row.residual.size(); ++i) h[i] += static_cast<float>(row.residual[i]);
  return h;
}

void assert_within(const std::vector<ref::Interval>& ranges, const auto& values) {
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    RC_LOG() << i << ": " << values[i] << " in " << ranges[i].low << " to " << ranges[i].high << "\n";
    RC_ASSERT(ranges[i].holds(values[i]));
  }
}

RC_GTEST_PROP(NormLaws, TheSumIsTheSameWhereverARunLies, ()) {
  std::vector<float> terms = summed_inputs(any_norm_row(Values::finite));
  terms.resize(round_up(std::ssize(terms), 8));
  const bool squared = any_between(0, 1) == 1;
  const float before = ref::order_free_sum(terms, squared);
  const int64_t run = any_between(0, static_cast<int>(terms.size() / 8));
  std::ranges::rotate(terms, terms.begin() + 8 * run);
  const float after = ref::order_free_sum(terms, squared);
  RC_ASSERT(after == before || (std::isnan(after) && std::isnan(before)));
}

RC_GTEST_PROP(NormLaws, TheSumIsWithinTenRoundingsOfTheTrueOne, ()) {
  const std::vector<float> terms = summed_inputs(any_norm_row(Values::moderate));
  const bool squared = any_between(0, 1) == 1;
  Exact sum = 0;
  Exact magnitudes = 0;
  for (const float term : terms) {
    const Exact value = Exact(term) * (squared ? term : 1);
    sum += value;
    magnitudes += abs(value);
  }
  const bool is_near = abs(ref::order_free_sum(terms, squared) - sum) <= magnitudes * 10 * ref::kUnitRoundoff;
  RC_ASSERT(is_near);
}

RC_GTEST_PROP(NormLaws, FastHoldsTheTrueValue, ()) {
  const ref::NormRow row = any_norm_row(Values::finite);
  std::vector<Exact> h(row.x.begin(), row.x.end());
  for (std::size_t i = 0; i < row.residual.size(); ++i) h[i] += row.residual[i];
  const Exact mean =
      row.norm == ref::Norm::layer ? std::accumulate(h.begin(), h.end(), Exact(0)) / h.size() : 0;
  Exact squares = 0;
  for (const Exact& value : h) squares += (value - mean) * (value - mean);
  const Exact deviation = sqrt(squares / h.size() + row.eps);
  std::vector<double> truth;
  for (std::size_t i = 0; i < h.size(); ++i) {
    const Exact v = (h[i] - mean) / deviation * row.weight[i] + (row.bias.empty() ? 0 : row.bias[i]);
    truth.push_back(static_cast<double>(v));
  }
  assert_within(ref::fast_normalized(row), truth);
}

RC_GTEST_PROP(NormLaws, FastHoldsTheExactRecipe, ()) {
  const ref::NormRow row = any_norm_row(Values::any);
  assert_within(ref::fast_normalized(row), ref::normalized(row));
}

// One thread's work, with every choice that the op leaves open made at random.
RC_GTEST_PROP(NormLaws, FastHoldsARunningMeanAndAnyRoundings, ()) {
  const ref::NormRow row = any_norm_row(Values::moderate);
  const auto any_rounding = [&] {
    const Format* format = any_between(0, 1) == 1 ? row.dtype : &formats::f32;
    return [format](float value) { return static_cast<float>(round_to(*format, value)); };
  };
  const std::array round{any_rounding(), any_rounding(), any_rounding(), any_rounding(), any_rounding()};
  std::vector<float> h = summed_inputs(row);
  float mean = 0;
  float squares = 0;
  for (std::size_t i = 0; i < h.size(); ++i) {
    const float step = round[0](h[i]) - mean;
    if (row.norm == ref::Norm::layer) mean += step * (1 / static_cast<float>(i + 1));
    squares += step * (round[0](h[i]) - mean);
  }
  const float rstd = 1 / std::sqrt(squares / static_cast<float>(h.size()) + static_cast<float>(row.eps));
  for (std::size_t i = 0; i < h.size(); ++i) {
    const float product = round[2]((round[1](h[i]) - mean) * rstd) * static_cast<float>(row.weight[i]);
    h[i] = round[4](round[3](product) + static_cast<float>(row.bias.empty() ? 0 : row.bias[i]));
  }
  assert_within(ref::fast_normalized(row), h);
}

TEST(NormLaws, WholeNumbersPinALongRowToAFewRoundings) {
  ref::NormRow row{&formats::f32, ref::Norm::rms, 1e-6F, std::vector(1 << 16, 3.0),
                   std::vector(1 << 16, 1.0)};
  const ref::Interval range = ref::fast_normalized(row).front();
  EXPECT_LT(range.high - range.low, 64 * ref::kUnitRoundoff);
  row.x.back() = 0;
  EXPECT_FALSE(range.holds(ref::normalized(row).front()));
}

TEST(GluLaws, GeluByErfIsWithinItsBoundAndItsFastRangeOnEverySixteenBitInput) {
  for (const Format* format : {&formats::bf16, &formats::f16}) {
    for (Code code = 0; code <= format->storage_mask(); ++code) {
      const auto x = static_cast<float>(decode(*format, code));
      const float value = ref::activate(ref::Activation::gelu_erf, x);
      const ref::Interval range = ref::fast_activation(ref::Activation::gelu_erf, x);
      ASSERT_TRUE(range.holds(value)) << x;
      if (!std::isfinite(x)) continue;
      const double truth = x * boost::math::erfc(-x / std::sqrt(2.0)) / 2;
      ASSERT_TRUE(range.holds(truth)) << x;
      ASSERT_LE(std::fabs(value - truth), 7 * ref::kUnitRoundoff * std::fabs(x) + 0x1p-149) << x;
    }
  }
}

TEST(GluLaws, FastTellsTheTwoGelusApart) {
  using enum ref::Activation;
  EXPECT_FALSE(ref::fast_gated(gelu_erf, 1, 1, formats::f32).holds(ref::activate(gelu, 1)));
  EXPECT_FALSE(ref::fast_gated(gelu, -0.6F, 1, formats::f32).holds(ref::activate(silu, -0.6F)));
}

// Our own kernels may give their exact bits for math=fast.
RC_GTEST_PROP(FusedLaws, FastAcceptsTheExactOutputs, ()) {
  const Case exact =
      any_case(*rc::gen::element("norm_quantize", "glu_quantize"), {"rows=1..3", "cols=1..70", "math=exact"});
  const Tensors outputs = reference_outputs(exact);
  Case fast = exact;
  fast.params.set("math", fast.op().param("math").parse("fast"));
  const Expectations want = expectations(fast.call(&outputs));
  RC_LOG() << fast.params.describe();
  for (const auto& [name, output] : outputs) {
    output.for_each([&, &name = name, &output = output](int64_t line, int64_t col) {
      if (!want[name].accepts(line, col, output.at(line, col)))
        RC_FAIL(describe_element(outputs, {name, line, col}) + " is not " + want[name].describe(line, col));
    });
  }
}

}  // namespace
}  // namespace lastbit::laws
