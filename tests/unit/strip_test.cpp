// The quick ways through a tensor, against the plain ones.
#include <gtest/gtest.h>

#include "harness/base/random.h"
#include "harness/model/expectations.h"

namespace lastbit {
namespace {

TEST(Strip, ReadsAndWritesAsEachElementDoes) {
  Rng rng(1);
  for (const Format* format : all_formats()) {
    Tensor source(*format, Shape::of(75, 73));
    source.generate([&](int64_t, int64_t) { return static_cast<Code>(rng.next()) & format->storage_mask(); });
    for (int round = 0; round < 50; ++round) {
      const Strip strip{rng.between(0, 3), rng.between(0, 3), rng.one_in(2)};
      std::vector<Code> codes(rng.between(1, 70));
      std::vector<double> values(codes.size());
      source.get(strip, codes);
      source.get_values(strip, values);
      Expected quick(*format, source.shape(), false);
      Tensor plain(*format, source.shape());
      source.for_each([&](int64_t line, int64_t col) { quick.anything(line, col, 0); });
      quick.exactly(strip, codes);
      for (int64_t i = 0; i < std::ssize(codes); ++i) {
        const int64_t line = strip.line + (strip.down ? i : 0);
        const int64_t col = strip.col + (strip.down ? 0 : i);
        ASSERT_EQ(codes[i], source.at(line, col));
        ASSERT_EQ(std::bit_cast<int64_t>(values[i]), std::bit_cast<int64_t>(source.value(line, col)));
        ASSERT_FALSE(quick.is_open(line, col));
        plain.set(line, col, codes[i]);
      }
      ASSERT_TRUE(quick.codes() == plain) << format->name;
      ASSERT_EQ(quick.count_open(), source.shape().elements() - std::ssize(codes));
    }
  }
}

// A copy of a format is not recognised as a constant, and so takes the general path.
TEST(Strip, ConstantFormatsConvertAsTheirCopiesDo) {
  Rng rng(1);
  std::vector<Code> codes(1 << 16);
  std::vector<double> values(codes.size());
  std::vector<Code> encoded(codes.size());
  for (const Format* from :
       {&formats::f32, &formats::bf16, &formats::f16, &formats::e4m3, &formats::e5m2, &formats::e2m1}) {
    const std::size_t count = std::size_t{1} << std::min(from->storage_bits, 16);
    for (Code i = 0; i < count; ++i) codes[i] = from->storage_bits < 32 ? i : static_cast<Code>(rng.next());
    decode(*from, std::span(codes).first(count), values);
    const Format from_copy = *from;
    for (std::size_t i = 0; i < count; ++i)
      ASSERT_EQ(std::bit_cast<int64_t>(values[i]), std::bit_cast<int64_t>(decode(from_copy, codes[i])));
    for (const Format* to : all_formats()) {
      const Format to_copy = *to;
      for (const Overflow overflow : {Overflow::saturate, Overflow::special}) {
        encode(*to, std::span(values).first(count), overflow, encoded);
        for (std::size_t i = 0; i < count; ++i)
          ASSERT_EQ(encoded[i], encode(to_copy, values[i], overflow)) << values[i] << " to " << to->name;
      }
    }
  }
}

}  // namespace
}  // namespace lastbit
