// What the ranges of softmax and its gradient must reject and accept, at scores and gradients of any size.
#include <algorithm>

#include "properties/laws/generators.h"
#include "properties/softmax_inputs.h"
#include "reference/softmax_ranges.h"

namespace lastbit::laws {
namespace {

using formats::f32;
using softmax_inputs::read_row;

Code code_of(double value) { return encode(f32, value, Overflow::special); }

Case plain_row(Values values) {
  return any_case("softmax",
                  {"batch=1", "rows=1", "cols=1..200", "to=f32", "causal=0", "window_left=-1",
                   "window_right=-1", "lengths=0", "mask=0", "dropout=0", "math=fast"},
                  values);
}

RC_GTEST_PROP(SoftmaxFast, NoProbabilityIsNegativeOrOverOne, ()) {
  const Case test = plain_row(Values::any);
  const Expectations want = expectations(test.call());
  for (int64_t col = 0; col < test.params["cols"]; ++col)
    RC_ASSERT(!want["y"].accepts(0, col, code_of(1.001)) && !want["y"].accepts(0, col, code_of(-1e-30)));
}

RC_GTEST_PROP(SoftmaxFast, AHugelyNegativeScoreIsJudgedAsMinusInfinityIs, ()) {
  Rng rng = any_rng();
  std::vector<float> masked(any_between(1, 200));
  for (float& score : masked) score = static_cast<float>(4 * rng.normal());
  std::vector<float> hidden = masked;
  for (std::size_t j = 0; j + 1 < masked.size(); ++j) {
    if (rng.one_in(2)) continue;
    masked[j] = rng.pick({-1e9F, -1e30F, -0x1.fffffep127F});
    hidden[j] = -INFINITY;
  }
  const ref::SoftmaxRanges ranges = ref::softmax_ranges(masked, 1);
  const ref::SoftmaxRanges tightest = ref::softmax_ranges(hidden, 1);
  RC_ASSERT(!ranges.is_coarse && !ranges.may_overflow);
  for (std::size_t j = 0; j < masked.size(); ++j) {
    RC_ASSERT(ranges.p[j].low >= tightest.p[j].low * (1 - 0x1p-12));
    RC_ASSERT(code_of(ranges.p[j].high) <= code_of(tightest.p[j].high * (1 + 0x1p-12)));
  }
}

// The form that a large maximum harms most: max * c is rounded, and x * c is not.
RC_GTEST_PROP(SoftmaxFast, AcceptsTheFusedFormAtAnyMaximum, ()) {
  const Case test = plain_row(Values::finite);
  std::vector<float> terms = read_row(test.inputs.at("x"), 0);
  const float c = test.params.real("scale") * 0x1.715476p0F;
  const float top = std::ranges::max(terms) * c;
  float sum = 0;
  for (float& term : terms) sum += term = std::exp2(std::fma(term, c, -top));
  const Expectations want = expectations(test.call());
  for (int64_t col = 0; col < std::ssize(terms); ++col) {
    RC_ASSERT(want["y"].accepts(0, col, code_of(terms[col] / sum)));
    RC_ASSERT(want["y"].accepts(0, col, code_of(terms[col] * (1 / sum))));
  }
  RC_ASSERT(want["lse"].accepts(0, 0, code_of((top + std::log2(sum)) * 0x1.62e43p-1F)));
}

// It selects nothing, so every Inf and NaN in dy spreads.
RC_GTEST_PROP(SoftmaxFast, AcceptsTheTextbookGradientOnAnyValues, ()) {
  const Case test = any_case("softmax_backward",
                             {"batch=1", "rows=1", "cols=1..100", "dtype=f32", "dp_sum=0", "math=fast"});
  const std::vector<float> y = read_row(test.inputs.at("y"), 0);
  std::vector<float> g = read_row(test.inputs.at("dy"), 0);
  const float dropout = test.params.real("dropout");
  const float scale = test.params.real("scale");
  float d = 0;
  for (std::size_t j = 0; j < y.size(); ++j) {
    g[j] = g[j] / (1 - dropout) * (dropout > 0 && std::signbit(y[j]) ? 0.0F : 1.0F);
    d += std::fabs(y[j]) * g[j];
  }
  const Expectations want = expectations(test.call());
  for (int64_t j = 0; j < std::ssize(y); ++j) {
    const float p = std::fabs(y[j]);
    RC_ASSERT(want["dx"].accepts(0, j, code_of(p * (g[j] - d) * scale)));
    RC_ASSERT(want["dx"].accepts(0, j, code_of((p * g[j] - p * d) * scale)));
  }
}

}  // namespace
}  // namespace lastbit::laws
