// What must hold of softmax whatever its recipe, and its generators against results from elsewhere.
#include <algorithm>
#include <numeric>

#include "harness/judge/check.h"
#include "properties/laws/generators.h"
#include "properties/softmax_inputs.h"
#include "reference/softmax.h"

namespace lastbit::laws {
namespace {

Case softmax_case(std::vector<std::string> settings, Values values = Values::any) {
  settings.insert(settings.end(), {"batch=1..2", "rows=1..5", "cols=1..100", "math=exact"});
  return any_case("softmax", settings, values);
}

// Which elements are visible, as the op itself shows it: with equal scores, those that are not 0.
Tensor visible_elements(Case test) {
  std::ranges::fill(test.inputs.at("x").bytes(), 0);
  test.params.set("dropout", 0);
  test.params.set("empty_row", 0);
  return reference_outputs(test).at("y");
}

RC_GTEST_PROP(Softmax, RowsSumToOneUnlessNothingIsVisible, ()) {
  const Case test = softmax_case({"to=f32", "dropped=sign", "empty_row=zero"}, Values::finite);
  const Tensors outputs = reference_outputs(test);
  const Tensor visible = visible_elements(test);
  for (int64_t line = 0; line < test.shape().lines(); ++line) {
    double sum = 0;
    for (const float y : softmax_inputs::read_row(outputs.at("y"), line)) sum += std::fabs(y);
    const bool any = std::ranges::any_of(visible.row(line), [](std::uint8_t byte) { return byte != 0; });
    RC_ASSERT(std::fabs(sum - (any ? 1 : 0)) <= (any ? 4 * 0x1p-24 : 0));
  }
}

RC_GTEST_PROP(Softmax, HiddenValuesNeverMatter, ()) {
  Case test = softmax_case({});
  const Tensors before = reference_outputs(test);
  const Tensor visible = visible_elements(test);
  Tensor& x = test.inputs.at("x");
  const std::vector<Code> specials = special_codes(x.format());
  Rng rng = any_rng();
  x.generate([&](int64_t line, int64_t col) {
    return visible.at(line, col) != 0 ? x.at(line, col) : specials[rng.below(std::ssize(specials))];
  });
  RC_ASSERT(reference_outputs(test) == before);
}

RC_GTEST_PROP(Softmax, PermutingARowPermutesItsResultExactly, ()) {
  const bool backward = any_between(0, 1) == 1;
  Case test =
      backward
          ? any_case("softmax_backward", {"batch=1", "rows=1..3", "cols=1..100", "dp_sum=0", "math=exact"})
          : softmax_case({"causal=0", "window_left=-1", "window_right=-1", "lengths=0", "dropout=0"});
  Tensors expected = reference_outputs(test);
  std::vector<int64_t> order(test.params["cols"]);
  std::iota(order.begin(), order.end(), 0);
  Rng rng = any_rng();
  for (int64_t j = 1; j < std::ssize(order); ++j) std::swap(order[j], order[rng.below(j + 1)]);
  for (Tensors* tensors : {&test.inputs, &expected}) {
    for (auto& [name, tensor] : *tensors) {
      const Tensor old = tensor;
      if (name != "lse") tensor.generate([&](int64_t line, int64_t col) { return old.at(line, order[col]); });
    }
  }
  RC_ASSERT(reference_outputs(test) == expected);
}

RC_GTEST_PROP(Softmax, ARowDoesNotDependOnItsNeighbours, ()) {
  Case test = softmax_case({});
  const Tensors before = reference_outputs(test);
  Rng rng = any_rng();
  const int64_t rows = test.params["rows"];
  const int64_t spared = rng.below(test.shape().lines());
  Tensor& x = test.inputs.at("x");
  x.generate([&](int64_t line, int64_t col) {
    return line == spared ? x.at(line, col) : edge_code(x.format(), rng);
  });
  const Tensors after = reference_outputs(test);
  RC_ASSERT(std::ranges::equal(after.at("y").row(spared), before.at("y").row(spared)));
  RC_ASSERT(after.at("lse").at(spared / rows, spared % rows) ==
            before.at("lse").at(spared / rows, spared % rows));
}

std::string picture(const ref::Visibility& visibility, int64_t rows, int64_t cols, int64_t length) {
  std::string drawn;
  for (int64_t i = 0; i < rows; ++i, drawn += ' ') {
    for (int64_t j = 0; j < cols; ++j) drawn += visibility.shows({0, i, rows, cols}, length, j) ? '#' : '.';
  }
  return drawn;
}

TEST(Softmax, VisibilityInPictures) {
  using enum ref::Align;
  EXPECT_EQ(picture({true, top_left}, 2, 4, 4), "#... ##.. ");
  EXPECT_EQ(picture({true, bottom_right}, 2, 4, 99), "###. #### ");
  EXPECT_EQ(picture({true, bottom_right}, 2, 4, 3), "##.. ###. ");
  EXPECT_EQ(picture({true, bottom_right}, 4, 2, 2), ".. .. #. ## ");
  EXPECT_EQ(picture({false, top_left, 1, 0}, 3, 4, 4), "#... ##.. .##. ");
  EXPECT_EQ(picture({false, bottom_right, 0, 1}, 2, 4, 4), "..## ...# ");
  EXPECT_EQ(picture({false, top_left}, 1, 4, -1), ".... ");
}

// From tests/kat_vectors of Random123, the library of Philox's authors.
TEST(Philox, GivesItsAuthorsKnownAnswers) {
  using Block = ref::PhiloxBlock;
  constexpr Block kOnes{~0U, ~0U, ~0U, ~0U};
  constexpr Block kPi{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
  constexpr std::uint64_t kPiKey = 0x299f31d0'a4093822;
  EXPECT_EQ(ref::philox4x32({}, 0, 7), (Block{0x5f6fb709, 0x0d893f64, 0x4f121f81, 0x4f730a48}));
  EXPECT_EQ(ref::philox4x32(kOnes, UINT64_MAX, 7), (Block{0x5207ddc2, 0x45165e59, 0x4d8ee751, 0x8c52f662}));
  EXPECT_EQ(ref::philox4x32(kPi, kPiKey, 7), (Block{0x4dfccaba, 0x190a87f0, 0xc47362ba, 0xb6b5242a}));
  EXPECT_EQ(ref::philox4x32({}, 0, 10), (Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(ref::philox4x32(kOnes, UINT64_MAX, 10), (Block{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(ref::philox4x32(kPi, kPiKey, 10), (Block{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

}  // namespace
}  // namespace lastbit::laws
