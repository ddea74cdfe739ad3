// The range of a dot product holds for every kernel that it claims to, and for little else.
#include <gtest/gtest.h>

#include <algorithm>

#include "harness/draw/draw.h"
#include "harness/draw/fill.h"
#include "properties/ops.h"
#include "reference/fl.h"
#include "reference/matmul/dot_range.h"
#include "reference/matmul/tensor_core.h"
#include "reference/matmul/whole_rows.h"

namespace lastbit::ref::matmul_laws {
namespace {

enum class Data { normal, positive, uneven, small_whole };

Factors draw_row(const Format& format, int64_t terms, Data data, int64_t block, bool is_scaled, Rng& rng) {
  std::vector<float> values(terms);
  for (float& value : values) {
    double drawn = data == Data::small_whole ? rng.between(-2, 3) : rng.normal();
    if (data == Data::uneven) drawn *= pow2(rng.between(-16, 4));
    value = static_cast<float>(round_to(format, data == Data::positive ? std::fabs(drawn) : drawn));
  }
  const auto scale = [&] { return fl(data == Data::small_whole ? pow2(rng.between(-1, 1)) : rng.normal()); };
  std::vector<float> scales(block == 0 ? 0 : ceil_div(terms, block));
  for (float& one : scales) one = static_cast<float>(scale());
  return {{&format}, values, scales, block, is_scaled ? scale() : 1};
}

// Rounds as badly as it may: mostly in one direction, so that the errors add up.
struct Adder {
  int fraction_bits;
  int direction;

  double round(double value) const {
    if (value == 0) return 0;
    const double step = pow2(floor_log2(value) - fraction_bits);
    const double steps = value / step;
    return step * (direction < 0   ? std::floor(steps)
                   : direction > 0 ? std::ceil(steps)
                                   : std::nearbyint(steps));
  }

  // A random tree over consecutive terms, which is often a chain.
  double sum(std::span<const double> terms, Rng& rng) const {
    if (terms.size() <= 1) return terms.empty() ? 0 : round(terms[0]);
    const std::size_t left = rng.one_in(8) ? 1 + rng.below(std::ssize(terms) - 1) : terms.size() - 1;
    const double first = sum(terms.first(left), rng);
    return round(first + sum(terms.subspan(left), rng));
  }
};

// Chains, which are promoted and scaled, in splits, which may be narrow.
double some_kernel(const Factors& a, const Factors& b, double bias, const MatmulRecipe& recipe, Rng& rng) {
  const int direction = rng.between(-1, 1);
  const Adder wide{23, direction};
  const Adder narrow{recipe.accumulate == Accumulate::f32 ? 23 : 13, direction};
  const int64_t promoted = recipe.accumulate == Accumulate::fp8_promoted ? kPromotedTerms : a.size();
  const int64_t chain = a.block > 0 ? a.block : promoted;
  const int64_t split = a.size() < 24 ? 8 : 16 << rng.below(7);
  const auto stored = [&](double value) {
    return recipe.has_narrow_partials ? round_to(*recipe.to, value) : value;
  };
  double total = 0;
  for (int64_t start = 0; start < a.size(); start += split) {
    std::vector<double> chains;
    const int64_t end = std::min(start + split, a.size());
    for (int64_t first = start; first < end; first = (first / chain + 1) * chain) {
      std::vector<double> terms;
      for (int64_t i = first; i < std::min((first / chain + 1) * chain, end); ++i)
        terms.push_back(static_cast<double>(a.values[i]) * b.values[i]);
      for (int64_t i = std::ssize(terms) - 1; i > 0 && recipe.order == SumOrder::any; --i)
        std::swap(terms[i], terms[rng.below(i + 1)]);
      chains.push_back(fl(narrow.sum(terms, rng) * fl(a.block_scale(first) * b.block_scale(first))));
    }
    total = stored(wide.round(total + stored(fl(fl(wide.sum(chains, rng) * a.scale) * b.scale))));
  }
  return round_to(*recipe.to, wide.round(total + bias));
}

struct Trial {
  explicit Trial(Rng& rng, Data data)
      : format(rng.pick({&formats::bf16, &formats::f16, &formats::e4m3, &formats::e5m2})),
        terms(1 + rng.below(rng.pick({4, 40, 700}))),
        block(rng.pick({0, 0, 32, 128})),
        is_scaled(rng.one_in(3)),
        a(draw_row(*format, terms, data, block, is_scaled, rng)),
        b(draw_row(*format, terms, data, block, is_scaled, rng)),
        bias(rng.one_in(3) ? rng.between(-9, 9) : 0),
        recipe{rng.pick({&formats::f32, &formats::f32, &formats::bf16, &formats::f16}),
               static_cast<Accumulate>(format->storage_bits == 8 ? rng.below(3) : 0),
               static_cast<SumOrder>(rng.below(2))} {
    recipe.has_narrow_partials = recipe.to != &formats::f32 && rng.one_in(2);
  }

  bool holds(double result) const {
    const DotRange range = dot_range(a, b, bias, recipe);
    if (!std::isfinite(result) && range.may_not_be_finite) return true;
    return round_to(*recipe.to, range.low) <= result && result <= round_to(*recipe.to, range.high);
  }

  const Format* format;
  int64_t terms;
  int64_t block;
  bool is_scaled;
  Factors a;
  Factors b;
  double bias;
  MatmulRecipe recipe;
};

TEST(DotRange, HoldsForAnyTreeSplitAndDirectionOfRounding) {
  for (int seed = 0; seed < 8000; ++seed) {
    Rng rng(seed);
    const Trial trial(rng, static_cast<Data>(seed % 4));
    ASSERT_TRUE(trial.holds(some_kernel(trial.a, trial.b, trial.bias, trial.recipe, rng))) << seed;
  }
}

TEST(DotRange, HoldsForEveryTensorCore) {
  for (int seed = 0; seed < 8000; ++seed) {
    Rng rng(seed);
    Trial trial(rng, static_cast<Data>(seed % 4));
    const auto core = tensor_core_of(static_cast<TensorCoreModel>(rng.below(4)), trial.a.type);
    if (!core) continue;
    const bool promotes = rng.one_in(2);
    trial.recipe.accumulate = core->fraction_bits > 23 ? Accumulate::f32
                              : promotes               ? Accumulate::fp8_promoted
                                                       : Accumulate::fp8;
    const ExactKernel kernel{*core, promotes ? kPromotedTerms : 0, rng.pick({0, 256}), rng.one_in(2)};
    for (const double result : exact_dot(trial.a, trial.b, trial.bias, trial.recipe, kernel))
      ASSERT_TRUE(trial.holds(round_to(*trial.recipe.to, result))) << seed;
  }
}

TEST(DotRange, IsAPointWhereverTheShortcutSaysSo) {
  int points = 0;
  constexpr int kTrials = 4000;
  for (int seed = 0; seed < kTrials; ++seed) {
    Rng rng(seed);
    const Trial trial(rng, seed % 4 == 0 ? Data::normal : Data::small_whole);
    std::vector<float> a_numbers(trial.terms);
    std::vector<float> b_numbers(trial.terms);
    const auto a = as_whole_numbers(trial.a, a_numbers);
    const auto b = as_whole_numbers(trial.b, b_numbers);
    double units = 0;
    multiply_whole_numbers(a_numbers.data(), 1, b_numbers.data(), 1, trial.terms, &units, 1);
    if (!a || !b || !has_one_answer(*a, *b, units, trial.bias, trial.recipe)) continue;
    ++points;
    const DotRange range = dot_range(trial.a, trial.b, trial.bias, trial.recipe);
    const double value = units * a->unit * b->unit + trial.bias;
    ASSERT_TRUE(range.low == value && range.high == value && !range.may_not_be_finite) << seed;
  }
  EXPECT_GT(points, kTrials / 2);
}

TEST(DotRange, IsOneStepWideForEachTermThatIsOffTheGrid) {
  const Factors a({&formats::f32}, {1, 0x1p-30F, -0x1p-30F, 0x1p-23F});
  const Factors ones({&formats::f32}, {1, 1, 1, 1});
  const DotRange range = dot_range(a, ones, 0, {});
  EXPECT_EQ(range.low, 1);
  EXPECT_EQ(range.high, 1 + 0x1p-22);
}

TEST(DotRange, AllowsForFlushingAndOverflowOnlyWhereTheyCanHappen) {
  const auto range_of = [](const Format& format, std::vector<float> a, std::vector<float> b) {
    return dot_range({{&format}, std::move(a)}, {{&format}, std::move(b)}, 0, {});
  };
  EXPECT_EQ(range_of(formats::bf16, {0x1p-130F}, {0x1p100F}).low, 0);
  EXPECT_EQ(range_of(formats::f16, {0x1p-24F}, {1}).low, 0x1p-24);
  EXPECT_TRUE(range_of(formats::bf16, {0x1p127F, 0x1p127F, -0x1p127F}, {1, 1, 1}).may_not_be_finite);
  EXPECT_FALSE(range_of(formats::bf16, {0x1p127F, -0x1p127F}, {1, 1}).may_not_be_finite);
  EXPECT_TRUE(std::isnan(range_of(formats::f16, {HUGE_VALF}, {0}).value));
}

TEST(MatmulDraws, ReachLargeShapesAndHalfHaveOneAnswer) {
  constexpr int kCases = 200;
  const Op& op = find_op(all_ops(), "matmul");
  for (const char* setting : {"dtype=bf16", "preset=cublas", "preset=deepgemm"}) {
    Space space(op, {setting});
    space.user_kernel = true;
    int exact = 0;
    bool is_deep = false;
    bool is_wide = false;
    for (int index = 0; index < kCases; ++index) {
      const Case test = draw(space, 0, index);
      exact += expectations(test.call())["y"].count_pinned() ? 0 : 1;
      is_deep |= test.params["k"] >= 16'384;
      is_wide |= std::min(test.params["m"], test.params["n"]) > 256;
    }
    EXPECT_GE(exact, kCases / 2) << setting;
    EXPECT_TRUE(is_deep && is_wide) << setting;
  }
}

}  // namespace
}  // namespace lastbit::ref::matmul_laws
