#include "harness/draw/draw.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "harness/draw/draw_extents.h"
#include "harness/draw/fill.h"
#include "harness/judge/arena.h"
#include "properties/ops.h"

namespace lastbit {
namespace {

const Op& mx() { return find_op(all_ops(), "mx_quantize"); }

TEST(Draw, AnyBytesGiveALegalCase) {
  Rng rng(1);
  for (const Op& op : all_ops()) {
    for (int trial = 0; trial < 200; ++trial) {
      std::vector<std::uint8_t> bytes(trial);
      for (std::uint8_t& byte : bytes) byte = trial % 3 == 0 ? 0xFF : static_cast<std::uint8_t>(rng.next());
      const Case test = draw(Space(op), bytes);
      ASSERT_EQ(op.conflict_in(test.params), "");
      for (const TensorSpec& spec : test.specs()) {
        ASSERT_TRUE(!spec.is_read() || test.inputs.at(spec.name).shape() == spec.shape)
            << op.name << " " << spec.name;
      }
    }
    EXPECT_EQ(draw(Space(op), {}).params, Params(op)) << op.name;
  }
}

TEST(Draw, ASeedAndAnIndexNameOneCase) {
  const Space space(mx());
  EXPECT_EQ(draw(space, 7, 3), draw(space, 7, 3));
  EXPECT_NE(draw(space, 7, 3), draw(space, 8, 3));
  EXPECT_NE(draw(space, 7, 3), draw(space, 7, 4));
}

TEST(Draw, ADefaultRunReachesTheEdges) {
  std::set<int64_t> tails;
  std::set<std::string> seen;
  for (int index = 0; index < 1000; ++index) {
    const Case test = draw(Space(mx()), 0, index);
    const Tensor& x = test.inputs.at("x");
    const Shape& shape = x.shape();
    if (shape.rows >= 2) tails.insert(shape.cols % 32);
    if (shape.rows == 0) seen.insert("no rows");
    if (shape.cols == 0) seen.insert("no columns");
    if (shape.rows > 65535) seen.insert("tall");
    for (const char* name : {"x", "q_rows", "scales_rows"}) {
      if (test.layout(name).offset % 2 == 1) seen.insert(std::string("odd offset of ") + name);
      if (test.layout(name).gap % 2 == 1) seen.insert(std::string("odd pitch of ") + name);
    }
    if (shape.elements() == 0) continue;
    const double last = x.value(shape.rows - 1, shape.cols - 1);
    if (std::isnan(last)) seen.insert("NaN last");
    if (std::isinf(last)) seen.insert("Inf last");
    if (last == 0 && std::signbit(last)) seen.insert("-0 last");
    if (std::fabs(last) == max_finite(x.format())) seen.insert("M last");
    if (last != 0 && std::fabs(last) < pow2(x.format().emin())) seen.insert("subnormal last");
  }
  EXPECT_EQ(tails.size(), 32);
  EXPECT_EQ(seen.size(), 14) << testing::PrintToString(seen);
}

TEST(Draw, AFewWholeReductionsAreVast) {
  const Op& op = find_op(all_ops(), "dynamic_quantize");
  const auto vast_cases = [](const Space& space) {
    int count = 0;
    for (int index = 0; index < 200; ++index) {
      const Case test = draw(space, 0, index);
      EXPECT_LE(test.shape().elements(), largest_draw(space));
      if (test.shape().elements() < 1'000'000) continue;
      EXPECT_EQ(test.specs().back().shape.elements(), 1);
      ++count;
    }
    return count;
  };
  EXPECT_GT(vast_cases(Space(op)), 0);
  EXPECT_EQ(vast_cases(Space(op, {"group=128"})), 0);
  EXPECT_EQ(vast_cases(Space(op, {"rows=1..8"})), 0);
}

// A running maximum that starts at -Inf makes NaN of such a row, if its first block is hidden whole.
TEST(Draw, ALongRowMayHaveItsFirstScoreVeryLate) {
  Space space(find_op(all_ops(), "softmax"));
  space.user_kernel = true;
  int64_t latest = 0;
  for (int index = 0; index < 1000 && latest < 65'536; ++index) {
    const Tensor x = draw(space, 0, index).inputs.at("x");
    for (int64_t line = 0; line < x.shape().filled_lines(); ++line) {
      int64_t col = 0;
      while (col < x.shape().cols && x.value(line, col) == -INFINITY) ++col;
      if (col < x.shape().cols) latest = std::max(latest, col);
    }
  }
  EXPECT_GE(latest, 65'536);
}

TEST(Draw, AddedOptionsReachOnlyThoseWhoTakeThem) {
  const auto count_additions = [](const Space& space) {
    int count = 0;
    for (int index = 0; index < 100; ++index) {
      const Params params = draw(space, 0, index).params;
      count +=
          params.is("ties", "away") || params.is("to", "e2m1") || params.is("scale_type", "e8m0") ? 1 : 0;
    }
    return count;
  };
  Space space(find_op(all_ops(), "dynamic_quantize"), {"rows=1", "cols=1"});
  EXPECT_GT(count_additions(space), 10);
  space.takes_additions = false;
  EXPECT_EQ(count_additions(space), 0);
  space.constraints[space.op->index_of("ties")] = ValueSet(space.op->param("ties"), "away");
  EXPECT_EQ(count_additions(space), 100);
}

TEST(Draw, PreconditionsHold) {
  for (const Values values : {Values::finite, Values::moderate}) {
    Space space(mx(), {"cols=32..256:32,1000", "to=e5m2,e2m1"});
    space.values = values;
    space.layouts = values == Values::finite ? Layouts::aligned : Layouts::contiguous;
    space.user_kernel = values == Values::moderate;
    for (int index = 0; index < 300; ++index) {
      const Case test = draw(space, 0, index);
      ASSERT_TRUE(test.params["cols"] == 1000 ||
                  (test.params["cols"] % 32 == 0 && test.params["cols"] <= 256));
      ASSERT_TRUE(test.params.is("to", "e5m2") || test.params.is("to", "e2m1"));
      ASSERT_TRUE(!space.user_kernel || (test.params.is("rule", "rceil") && test.params.is("dtype", "f32")));
      for (const TensorSpec& spec : test.specs()) {
        const int64_t pitch = test.layout(spec.name).pitch_bytes(*spec.format, spec.shape.cols);
        ASSERT_EQ(test.layout(spec.name).offset_bytes(*spec.format) % 16, 0);
        ASSERT_TRUE(space.layouts == Layouts::aligned ? pitch % 16 == 0
                                                      : pitch == row_bytes(*spec.format, spec.shape.cols));
      }
      const Tensor& x = test.inputs.at("x");
      x.for_each([&](int64_t line, int64_t col) {
        const double magnitude = std::fabs(x.value(line, col));
        ASSERT_TRUE(std::isfinite(magnitude));
        ASSERT_TRUE(values == Values::finite || magnitude == 0 ||
                    (magnitude >= 0x1p-20 && magnitude < 0x1p20));
      });
    }
  }
}

TEST(Draw, PaddingKeepsACaseSmall) {
  const Space space(find_op(all_ops(), "softmax"));
  for (int64_t index = 0; index < 1000; ++index)
    EXPECT_LT(plan_invocation(draw(space, 0, index), Poison::ones).arena_bytes, 64 << 20) << index;
}

}  // namespace
}  // namespace lastbit
