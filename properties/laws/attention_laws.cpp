// Attention's reference agrees with softmax's and with its own derivative, and its ranges hold for kernels
// that round as badly as they may.
#include <gtest/gtest.h>

#include "harness/draw/draw.h"
#include "harness/judge/check.h"
#include "properties/attention/reader.h"
#include "properties/ops.h"
#include "reference/attention/backward.h"

namespace lastbit::ref::attention::laws {
namespace {

Space space_of(const char* op, const std::vector<std::string>& settings) {
  Space space(find_op(all_ops(), op), settings);
  space.user_kernel = true;
  return space;
}

// With keys and values of the identity, q holds the scores and o is the weights.
TEST(Attention, WeighsHidesAndDropsAsSoftmaxDoes) {
  const Space space = space_of(
      "attention", {"dtype=f32", "kv_heads=1", "rows=1..40", "cols=1..40", "head_dim=cols", "causal=0,1",
                    "align=top_left,bottom_right", "window_left=-1,0,5", "window_right=-1,3", "mask=0,1",
                    "dropout=0,0.3", "rng=philox,flash2", "seed=5", "offset=0,12"});
  Rng rng(0);
  for (int index = 0; index < 60; ++index) {
    Case test = draw(space, 0, index);
    const int64_t cols = test.params["cols"];
    const auto f32 = [](double value) { return encode(formats::f32, value, Overflow::special); };
    test.inputs.at("q").generate([&](int64_t, int64_t) { return f32(4 * rng.normal()); });
    for (const char* name : {"k", "v"})
      test.inputs.at(name).generate(
          [&](int64_t line, int64_t col) { return f32(line % cols == col ? 1 : 0); });

    Case rows{Params(find_op(all_ops(), "softmax"), test.params)};
    rows.params.set("batch", test.params["batch"] * test.params["heads"]);
    for (const char* name : {"dtype", "to"}) rows.params.set(name, rows.op().param(name).parse("f32"));
    for (const TensorSpec& spec : rows.specs()) {
      if (!spec.is_read()) continue;
      std::ranges::copy(
          test.inputs.at(spec.name == "x" ? "q" : spec.name).bytes(),
          rows.inputs.try_emplace(spec.name, *spec.format, spec.shape).first->second.bytes().begin());
    }
    const Expectations want = expectations(test.call());
    for (const auto& [name, output] : reference_outputs(rows)) {
      const Expected& expected = want[name == "y" ? "o" : name];
      output.for_each([&, &output = output](int64_t line, int64_t col) {
        ASSERT_TRUE(expected.accepts(line, col, output.at(line, col))) << test.params.describe();
      });
    }
  }
}

TEST(Attention, PagesAreOnlyAnOrderOfTheKeys) {
  const Space space = space_of("paged_attention", {"batch=1", "tokens=1..20", "max_pages=1..9",
                                                   "page_size=1..16", "window_left=-1,7"});
  for (int index = 0; index < 30; ++index) {
    const Case paged = draw(space, 0, index);
    const auto length = static_cast<int64_t>(paged.inputs.at("lengths").value(0, 0));
    Case dense{Params(find_op(all_ops(), "attention"), paged.params)};
    dense.params.set("rows", paged.params["tokens"]);
    dense.params.set("cols", length);
    dense.params.set("order", dense.op().param("order").parse("bshd"));
    dense.params.set("align", dense.op().param("align").parse("bottom_right"));
    const int64_t kv_heads = paged.params["kv_heads"];
    const int64_t page_size = paged.params["page_size"];
    for (const TensorSpec& spec : dense.specs()) {
      if (!spec.is_read()) continue;
      dense.inputs.try_emplace(spec.name, *spec.format, spec.shape)
          .first->second.generate([&](int64_t line, int64_t col) {
            if (spec.name == "q") return paged.inputs.at("q").at(line, col);
            const int64_t page = paged.inputs.at("page_table").at(0, line / kv_heads / page_size);
            return paged.inputs.at(spec.name + "_cache")
                .at(page * page_size * kv_heads + line % (page_size * kv_heads), col);
          });
    }
    EXPECT_TRUE(std::ranges::equal(reference_outputs(paged).at("o").bytes(),
                                   reference_outputs(dense).at("o").bytes()))
        << paged.params.describe();
  }
}

Vectors normal_vectors(int64_t count, int64_t size, Rng& rng) {
  Vectors vectors(count, size);
  for (int64_t row = 0; row < count; ++row) {
    std::ranges::generate(vectors.values[row], [&] { return rng.normal(); });
    vectors.measure(row);
  }
  vectors.finish();
  return vectors;
}

TEST(Attention, GradientsAreTheSlopesOfTheOutput) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kKeys = 5;
  constexpr int64_t kSize = 4;
  Rng rng(0);
  for (const double softcap : {0.0, 1.5}) {
    const Recipe recipe{0.7, softcap, 1.25, Rounding::to(formats::f32), Rounding::to(formats::f32)};
    const std::vector<Sight> sights{
        {0, kKeys, {}, {true, false, true, true, false}}, {1, 4, {true, true, false, true, true}}, {2, 2}};
    Vectors q = normal_vectors(kRows, kSize, rng);
    KeysAndValues keys{normal_vectors(kKeys, kSize, rng), normal_vectors(kKeys, kSize, rng)};
    const Vectors d_o = normal_vectors(kRows, kSize, rng);
    const Backward backward(recipe, q, d_o, sights, keys, {1, kRows});
    Gradient dk(kKeys, kSize);
    Gradient dv(kKeys, kSize);
    backward.add_to(dk, dv, 0, 2);
    backward.add_to(dk, dv, 2, kKeys);

    const auto loss_with = [&](double& element, double step) {
      const double old = std::exchange(element, element + step);
      const Forward forward(recipe, q, sights, keys);
      element = old;
      double loss = 0;
      for (int64_t at = 0; at < kRows * kSize; ++at)
        loss += forward.o[at / kSize][at % kSize] * d_o.values[at / kSize][at % kSize];
      return loss;
    };
    const std::array<std::pair<Vectors*, const Gradient*>, 3> pairs{
        {{&q, &backward.dq}, {&keys.k, &dk}, {&keys.v, &dv}}};
    for (const auto& [input, gradient] : pairs) {
      for (int64_t at = 0; at < input->values.rows() * kSize; ++at) {
        double& element = input->values[at / kSize][at % kSize];
        EXPECT_NEAR(gradient->values[at / kSize][at % kSize],
                    (loss_with(element, 1e-5) - loss_with(element, -1e-5)) / 2e-5, 1e-8);
      }
    }
  }
}

// Each score and weight errs in the direction that moves one output most.
double worst_output(const Recipe& recipe, const Vectors& q, const Sight& sight, const KeysAndValues& keys,
                    const Forward& truth, int64_t col, double direction, bool sums_rounded_weights,
                    const Format& format) {
  const std::span<const double> scores = truth.scores[0];
  const double top = std::ranges::max(scores);
  double sum = 0;
  double total = 0;
  for (int64_t key = sight.first; key < sight.end; ++key) {
    const double value = keys.v.values[key][col] * sight.dropout_factor(key, recipe);
    const double push = (value > truth.o[0][col] ? 1 : -1) * direction;
    double magnitude = 0;
    for (int64_t d = 0; d < q.values.cols(); ++d)
      magnitude += std::fabs(q.values[0][d] * keys.k.values[key][d]);
    const double score = scores[key - sight.first];
    // A tensor core's cuts, tanh.approx and the cubic exp2.
    const double error = recipe.softcap > 0
                             ? 0x1p-11 * std::fabs(score)
                             : 2 * q.norms[0].nonzero * kUnitRoundoff * recipe.scale * magnitude;
    const double weight = std::exp(score - top + push * (error + 8.8e-5));
    const double rounded = round_to(format, weight);
    sum += rounded * value;
    total += sums_rounded_weights ? rounded : weight;
  }
  return sum / total;
}

TEST(Attention, TheRangeHoldsTheWorstKernelAndLittleMore) {
  const Space space =
      space_of("attention", {"dtype=bf16,f16", "rows=1", "cols=1..300", "softcap=0,30", "dropout=0,0.2"});
  double most_used = 0;
  for (int index = 0; index < 150; ++index) {
    const Case test = draw(space, 0, index);
    const lastbit::attention::Reader reader(test.call());
    if (reader.key_head_count() == 0) continue;
    const KeysAndValues keys = reader.keys({0, 0}, reader.sequences[0].used);
    const auto block = reader.block({0, 0}, 0, 1);
    const Vectors q = reader.vectors("q", block.queries);
    const Forward truth(reader.recipe, q, block.sights, keys);
    if (truth.queries[0].kind != QueryResult::Kind::ordinary || std::fabs(truth.queries[0].lse) > 1000)
      continue;
    for (int64_t trial = 0; trial < 4 * std::min<int64_t>(reader.head_dim, 8); ++trial) {
      const int64_t col = trial / 4;
      const double got = worst_output(reader.recipe, q, block.sights[0], keys, truth, col,
                                      trial % 2 == 0 ? 1 : -1, trial % 4 < 2, test.params.format("dtype"));
      const double off = std::fabs(got - truth.o[0][col]);
      ASSERT_LE(off, truth.o_errors[0][col]) << test.params.describe() << " case " << index;
      if (truth.o_errors[0][col] > 0) most_used = std::max(most_used, off / truth.o_errors[0][col]);
    }
  }
  EXPECT_GT(most_used, 0.7);
}

TEST(AttentionDraws, ReachLongContextsSharedKeysAndOddHeads) {
  const Space space = space_of("attention", {});
  int is_long = 0;
  int shares_keys = 0;
  int is_odd = 0;
  int has_many_tiles = 0;
  for (int index = 0; index < 300; ++index) {
    const Params params = draw(space, 0, index).params;
    is_long += params["cols"] > 20'000 ? 1 : 0;
    shares_keys += params["kv_heads"] > 1 && params["heads"] > params["kv_heads"] ? 1 : 0;
    is_odd += params["head_dim"] % 2 == 1 ? 1 : 0;
    has_many_tiles += std::min(params["rows"], params["cols"]) > 256 ? 1 : 0;
    EXPECT_FLOAT_EQ(params.real("scale"), 1 / std::sqrt(static_cast<float>(params["head_dim"])));
  }
  EXPECT_GE(std::min({is_long, shares_keys, is_odd, has_many_tiles}), 3);
}

}  // namespace
}  // namespace lastbit::ref::attention::laws
