#include "harness/model/expectations.h"

#include <gtest/gtest.h>

namespace lastbit {
namespace {

std::vector<Code> accepted(const Expected& expected) {
  std::vector<Code> codes;
  for (Code code = 0; code < 256; ++code) {
    if (expected.accepts(0, 0, code)) codes.push_back(code);
  }
  return codes;
}

TEST(Expected, AnExactZeroKeepsItsSignAndANanDoesNot) {
  Expected expected(formats::e4m3, Shape::of(1), false);
  expected.exactly(0, 0, 0x80);
  EXPECT_EQ(accepted(expected), std::vector<Code>{0x80});
  expected.exactly(0, 0, 0x7F);
  EXPECT_EQ(accepted(expected), (std::vector<Code>{0x7F, 0xFF}));

  Expected bitwise(formats::e4m3, Shape::of(1), true);
  bitwise.exactly(0, 0, 0x7F);
  EXPECT_EQ(accepted(bitwise), std::vector<Code>{0x7F});
}

TEST(Expected, ARangeIsByValueAndHoldsNoSpareBits) {
  Expected expected(formats::e2m3, Shape::of(1), false);
  expected.within(0, 0, 1, 0x21, 2);
  EXPECT_EQ(accepted(expected), (std::vector<Code>{0, 1, 2, 0x20, 0x21}));
}

TEST(Expected, ARangeMayKeepTheSignOfAZero) {
  Expected expected(formats::e4m3, Shape::of(1), false);
  expected.within_keeping_sign(0, 0, 0x81, 0x82, 0x80);
  EXPECT_EQ(accepted(expected), (std::vector<Code>{0x80, 0x81, 0x82}));
}

TEST(Expected, ASecondChoiceAddsItsCodesAndNoneBetween) {
  Expected expected(formats::e4m3, Shape::of(1), false);
  expected.within(0, 0, 0x38, 0x38, 0x39);
  expected.or_exactly(0, 0, 0);
  EXPECT_EQ(accepted(expected), (std::vector<Code>{0, 0x38, 0x39}));
  EXPECT_EQ(expected.describe(0, 0), "0x38 (1) to 0x39 (1.125), or 0x00 (0)");
  expected.or_exactly(0, 0, 0x7F);
  EXPECT_EQ(accepted(expected), (std::vector<Code>{0x38, 0x39, 0x7F, 0xFF}));
  expected.or_within(0, 0, 0xB9, 0xB8);
  EXPECT_EQ(accepted(expected), (std::vector<Code>{0x38, 0x39, 0xB8, 0xB9}));
}

TEST(Expected, CountsTheElementsThatArePinnedToOneOrTwoCodes) {
  Expected expected(formats::e4m3, Shape::of(5), false);
  expected.exactly(0, 0, 0x7F);
  expected.anything(0, 1, 0);
  EXPECT_EQ(expected.count_pinned(), std::nullopt);
  expected.within(0, 2, 1, 0x80, 1);
  expected.within(0, 3, 1, 1, 3);
  expected.exactly(0, 4, 0);
  expected.or_within(0, 4, 1, 3);
  EXPECT_EQ(expected.count_pinned(), 2);
}

TEST(Expected, AForgottenElementIsABugInTheDescription) {
  Expected expected(formats::e4m3, Shape::of(2), false);
  expected.exactly(0, 0, 0);
  EXPECT_THROW(expected.require_complete("y"), std::logic_error);
  expected.anything(0, 1, 0);
  EXPECT_NO_THROW(expected.require_complete("y"));
  EXPECT_EQ(expected.count_open(), 1);
}

}  // namespace
}  // namespace lastbit
