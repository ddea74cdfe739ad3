#include "harness/shrink/shrink.h"

#include <gtest/gtest.h>

#include "harness/draw/draw.h"
#include "harness/draw/fill.h"
#include "harness/shrink/restart.h"
#include "properties/ops.h"

namespace lastbit {
namespace {

bool any_element(const Case& test, const std::function<bool(int64_t, int64_t, double)>& holds) {
  const Tensor& x = test.inputs.at("x");
  bool found = false;
  x.for_each([&](int64_t line, int64_t col) { found |= holds(line, col, x.value(line, col)); });
  return found;
}

Case large_case(const Space& space) {
  Case test{space.simplest()};
  test.params.set("rows", 40);
  test.params.set("cols", 320);
  Rng rng(1);
  fill_normal(test.inputs.emplace("x", Tensor(test.params.format("dtype"), test.shape())).first->second, rng,
              4);
  test.layouts["x"] = {3, true, 5};
  test.thread_order = 9;
  return test;
}

TEST(Shrink, LeavesOnlyWhatTheFailureNeeds) {
  const Space space(find_op(all_ops(), "mx_quantize"));
  Case start = large_case(space);
  start.params.set("rule", 2);
  const Shrunk shrunk = shrink(
      start, space,
      [](const Case& test) {
        return test.layout("x").offset != 0 && any_element(test, [](int64_t line, int64_t col, double value) {
                 return line >= 1 && col >= 33 && value >= 3;
               });
      },
      60);
  const Case& smallest = shrunk.smallest;
  EXPECT_TRUE(shrunk.finished);
  EXPECT_EQ(smallest.shape(), Shape::of(2, 34));
  EXPECT_TRUE(smallest.params.is("rule", "rceil"));
  EXPECT_EQ(smallest.layout("x"), (Layout{1, false, 0}));
  EXPECT_EQ(smallest.thread_order, 0);
  EXPECT_FALSE(any_element(smallest, [](int64_t line, int64_t col, double value) {
    return line == 1 && col == 33 ? value != 3 && value != 4 : value != 0;
  }));
}

TEST(Shrink, StartsAgainWhereNoStepLeadsToFewRows) {
  const Space space(find_op(all_ops(), "mx_quantize"));
  const auto fails = [](const Case& test) {
    const Shape shape = test.shape();
    return shape.rows >= 40 || (shape.rows == 2 && shape.cols > 1000);
  };
  EXPECT_EQ(shrink(large_case(space), space, fails, 60).smallest.shape(), Shape::of(40, 1));
  EXPECT_EQ(shrink_with_restarts(large_case(space), space, fails, 60).smallest.shape(), Shape::of(2, 1001));
}

TEST(Shrink, StaysInsideThePreconditions) {
  Space space(find_op(all_ops(), "mx_quantize"), {"cols=64..4096:64", "dtype=bf16"});
  space.values = Values::moderate;
  Case start = large_case(space);
  restrict_values(start.inputs.at("x"), space.values.of("x"));
  const Case smallest = shrink(
                            start, space,
                            [&](const Case& test) {
                              EXPECT_EQ(test.params["cols"] % 64, 0);
                              EXPECT_TRUE(test.params.is("dtype", "bf16"));
                              return true;
                            },
                            60)
                            .smallest;
  EXPECT_EQ(smallest.shape(), Shape::of(1, 64));
}

TEST(Shrink, EndsForEveryOpWhateverFails) {
  for (const Op& op : all_ops()) {
    const Space space(op);
    for (int index = 0; index < 20; ++index) {
      Rng rng(index);
      EXPECT_TRUE(
          shrink(draw(space, 0, index), space, [&](const Case&) { return rng.one_in(2); }, 120).finished);
    }
  }
}

}  // namespace
}  // namespace lastbit
