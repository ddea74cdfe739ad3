// An op that is no elementwise pass over rows and cols: a small matrix product, which only this file has.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "harness/campaign/large_cases.h"
#include "harness/campaign/replay.h"
#include "harness/draw/draw.h"
#include "harness/draw/in_space.h"
#include "harness/worker/plugin_subject.h"
#include "properties/ops.h"

namespace lastbit::product {
namespace {

TensorSpecs tensors(const Params& params) {
  const auto matrix = [&](const char* name, Role role, const Format& format, const char* down,
                          const char* across) {
    return along({down, across}, {name, role, &format, Shape::of(params[down], params[across])});
  };
  return {matrix("a", Role::input, formats::int8, "m", "k"),
          matrix("b", Role::input, formats::int8, "n", "k"),
          matrix("y", Role::output, formats::int32, "m", "n")};
}

// The second half of each dot product takes back the first.
void fill_cancelling(const Params& params, Tensors& inputs, Rng& rng) {
  const int64_t half = params["k"] / 2;
  for (auto& [name, tensor] : inputs) {
    for (int64_t line = 0; line < tensor.shape().lines(); ++line) {
      for (int64_t col = 0; col < half; ++col) {
        const int value = rng.between(1, 127);
        tensor.set(line, col, value);
        tensor.set(line, half + col, static_cast<std::uint8_t>(name == "a" ? value : -value));
      }
    }
  }
}

void expect(const Call& call, Expectations& want) {
  const std::span a = call["a"].bytes();
  const std::span b = call["b"].bytes();
  const int64_t k = call.params["k"];
  Expected& y = want["y"];
  y.codes().for_each([&](int64_t i, int64_t j) {
    std::int32_t sum = 0;
    for (int64_t at = 0; at < k; ++at)
      sum += static_cast<std::int8_t>(a[i * k + at]) * static_cast<std::int8_t>(b[j * k + at]);
    y.exactly(i, j, static_cast<Code>(sum));
  });
}

const Op& product_op() {
  static const Op op{.name = "product",
                     .params = {extent("m", {32}, ""), extent("n", {32}, ""),
                                extent("k", {32}, "").in_multiples_of([](const Params& params) -> Value {
                                  return params.on("blocks") ? 32 : 2;
                                }),
                                on_off("blocks", "k is in whole blocks"), on_off("grouped", "n divides m")},
                     .fit =
                         [](Params& params) {
                           if (params.on("grouped") && params["n"] > 0)
                             params.set("m", round_up(params["m"], params["n"]));
                         },
                     .tensors = tensors,
                     .axes = [](const Params&) { return Axes{{"m", 1, true}}; },
                     .draw_extents =
                         [](const Space&, Params& params, Choices& choices) {
                           const int64_t most = choices.pick({8, 72});
                           for (const char* name : {"m", "n", "k"}) params.set(name, 1 + choices.below(most));
                         },
                     .cost = [](const Params& params) { return params["m"] * params["n"] * params["k"] / 8; },
                     .joint_fills = {fill_cancelling},
                     .expect = expect,
                     .explain = [](const Call&, const Element&) { return std::vector<Fact>(); }};
  return op;
}

enum class Fault { none, last_tile_stops_early, zero_means_not_ready };

lb_result multiply(const lb_subject* self, const lb_call* call) {
  const Fault fault = *static_cast<Fault*>(self->context);
  const lb_tensor* a = lb_find_tensor(call, "a");
  const lb_tensor* b = lb_find_tensor(call, "b");
  const lb_tensor* y = lb_find_tensor(call, "y");
  const auto row = [](const lb_tensor* tensor, int64_t line) {
    return static_cast<std::int8_t*>(tensor->data) + line * tensor->pitch;
  };
  for (int64_t i = 0; i < y->rows; ++i) {
    for (int64_t j = 0; j < y->cols; ++j) {
      const bool stops = fault == Fault::last_tile_stops_early && i >= 32 && j >= 32;
      const int64_t k = stops ? std::min<int64_t>(a->cols, 32) : a->cols;
      std::int32_t halves[2] = {};
      for (int64_t at = 0; at < k; ++at) halves[at < k / 2 ? 0 : 1] += row(a, i)[at] * row(b, j)[at];
      std::int32_t sum = halves[0] + halves[1];
      if (fault == Fault::zero_means_not_ready && sum == 0) sum = halves[0];
      std::memcpy(row(y, i) + j * sizeof sum, &sum, sizeof sum);
    }
  }
  return LB_RESULT_OK;
}

class Product : public testing::Test {
 protected:
  ~Product() override { std::filesystem::remove_all(folder_); }

  Report check_drawn(const Space& space, Fault fault) {
    fault_ = fault;
    Campaign campaign({.fail_fast = true, .findings_folder = folder_});
    campaign.run(drawn_source(space, 0, 60, 0), subject_);
    return campaign.report();
  }

  Status replayed(const std::string& path, Fault fault) {
    fault_ = fault;
    Campaign campaign({.findings_folder = folder_});
    replay(campaign, {{path, load_case({&product_op(), 1}, path)}}, subject_);
    return campaign.report().status();
  }

  // The parameters of the case that was saved, which must fail with the fault and pass without.
  Params caught(const Space& space, Fault fault) {
    const std::string path = check_drawn(space, fault).findings.at(0).path;
    EXPECT_EQ(replayed(path, fault), Status::finding);
    EXPECT_EQ(replayed(path, Fault::none), Status::passed);
    return load_case({&product_op(), 1}, path).test.params;
  }

 private:
  std::string folder_ = testing::TempDir() + "lastbit-product-" + std::to_string(getpid());
  Fault fault_ = Fault::none;
  lb_subject table_{
      .abi_version = LB_ABI_VERSION, .name = "host", .ops = "product", .run = multiply, .context = &fault_};
  PluginSubject subject_{table_};
};

TEST_F(Product, ARightKernelPasses) {
  const Report report = check_drawn(Space(product_op()), Fault::none);
  EXPECT_EQ(report.status(), Status::passed);
  std::vector<std::string> tails;
  for (const auto& [name, tally] : report.runs.at(0).edges.tails) tails.push_back(name);
  EXPECT_EQ(join(tails), "k, m, n");
}

TEST_F(Product, AFaultThatNeedsEveryExtentLargeIsShrunkWithinTheRuleOnK) {
  EXPECT_EQ(caught(Space(product_op(), {"blocks=1", "grouped=0"}), Fault::last_tile_stops_early).describe(),
            "m=33 n=33 k=64 blocks=1 grouped=0");
}

TEST_F(Product, AFaultThatNeedsCancellingInputsIsCaught) {
  const Params params = caught(Space(product_op(), {"k=64"}), Fault::zero_means_not_ready);
  EXPECT_EQ(params["m"] * params["n"], 1);
}

TEST_F(Product, TiedExtentsShrinkTogether) {
  EXPECT_EQ(caught(Space(product_op(), {"n=m", "k=m", "blocks=0"}), Fault::last_tile_stops_early).describe(),
            "m=34 n=34 k=34 blocks=0 grouped=0");
}

TEST(ProductDraws, KeepToTheRulesAndReachLargeAndCancellingCases) {
  const Space space(product_op());
  int large = 0;
  int cancelling = 0;
  int in_blocks = 0;
  for (int index = 0; index < 200; ++index) {
    const Case test = draw(space, 0, index);
    const Params& params = test.params;
    ASSERT_EQ(params["k"] % (params.on("blocks") ? 32 : 2), 0);
    ASSERT_EQ(params.on("grouped") ? params["m"] % params["n"] : 0, 0);
    large += std::min({params["m"], params["n"], params["k"]}) > 32 ? 1 : 0;
    in_blocks += params.on("blocks") ? 1 : 0;
    const Tensor& b = test.inputs.at("b");
    cancelling += b.value(0, 0) > 0 && b.value(0, 0) == -b.value(0, params["k"] / 2) ? 1 : 0;
  }
  EXPECT_GE(large, 8);
  EXPECT_GE(cancelling, 70);
  EXPECT_GE(in_blocks, 60);
}

TEST(ProductDraws, OtherExtentsPayForOneThatIsGiven) {
  const Space space(product_op(), {"k=4096", "grouped=0"});
  for (int index = 0; index < 20; ++index) EXPECT_LE(cost_of(draw(space, 0, index).params), 150'000);
}

TEST(ProductDraws, TakeTheMultiplesInARange) {
  const Space space(product_op(), {"k=40..200:8", "blocks=1"});
  std::set<Value> seen;
  for (int index = 0; index < 20; ++index) seen.insert(draw(space, 0, index).params["k"]);
  for (const Value k : seen) EXPECT_TRUE(k % 32 == 0 && k >= 64) << k;
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(ProductRules, ABrokenOneIsNamed) {
  EXPECT_EQ(error_of([] { Space(product_op(), {"k=48", "blocks=1"}).simplest(); }),
            "product: k must be a multiple of 32 here, and is 48");
  const std::string saved = R"({"format": "lastbit-case", "version": 1, "op": "product", "tensors": {},
                                "params": {"m": 3, "n": 2, "k": 2, "grouped": 1}})";
  EXPECT_EQ(error_of([&] { from_json({&product_op(), 1}, saved); }),
            "m=3 does not go with the other parameters. m=4 would");
}

TEST(ProductRules, GivenShapesSetEveryExtent) {
  Params params(product_op());
  set_extents(params, {{"a", Shape::of(3, 64)}, {"b", Shape::of(5, 64)}}, {});
  EXPECT_EQ(params.describe(), "m=3 n=5 k=64 blocks=0 grouped=0");
}

// With sizes that differ, a dimension equals an extent only if it follows that extent.
TEST(Dims, NameTheExtentsThatEachTensorFollows) {
  for (const Op& plain : all_ops()) {
    const Space space(plain,
                      plain.extended ? std::vector{plain.extended_by + "=0,1"} : std::vector<std::string>());
    for (int index = 0; index < 40; ++index) {
      Params params = draw(space, 0, index).params;
      for (const std::size_t i : space.op->extents()) params.set(i, 1001 + 2 * static_cast<Value>(i));
      for (const TensorSpec& spec : space.op->tensors(params)) {
        std::vector<std::string> follows;
        for (const int64_t size : spec.shape.dims()) {
          follows.emplace_back();
          for (const std::size_t i : space.op->extents()) {
            if (params.at(i) == size) follows.back() = space.op->params[i].name;
          }
        }
        ASSERT_EQ(spec.dims.empty() ? std::vector<std::string>(follows.size()) : spec.dims, follows)
            << plain.name << " " << spec.name << " " << params.describe();
      }
    }
  }
}

TEST(Where, LargeCasesMeetIt) {
  Space space(find_op(all_ops(), "cast"));
  space.require([](const Params& params) { return params["rows"] % 7 == 3 && params["cols"] % 5 == 0; });
  for (int index = 0; index < 4; ++index) {
    const Case stretched = draw_stretched(space, 0, index, 22);
    EXPECT_FALSE(stretched.zero_gaps.empty());
    EXPECT_TRUE(in_space(space, stretched));
    EXPECT_TRUE(in_space(space, draw_with_huge_pitch(space, 0, index, false)));
  }
  EXPECT_TRUE(in_space(space, draw_device_filling(space, 0, 0)));
}

}  // namespace
}  // namespace lastbit::product
