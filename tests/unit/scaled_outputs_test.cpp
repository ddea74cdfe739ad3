#include "properties/scaled_outputs.h"

#include <gtest/gtest.h>

#include "properties/ops.h"

namespace lastbit {
namespace {

// A fused op in little: one value from 3 to 5 becomes a scale of 4 or 8, and an int8 in sixteenths of that.
class FusedQuantizer : public testing::Test {
 protected:
  static Code scale_code(double scale) { return encode(formats::f32, scale, Overflow::special); }

  void expect_under(std::optional<double> returned) {
    Tensors outputs;
    if (returned)
      outputs.try_emplace("scales", formats::f32, Shape::of(1))
          .first->second.set(0, 0, scale_code(*returned));
    want_.add("q", formats::int8, Shape::of(1), false);
    want_.add("scales", formats::f32, Shape::of(1), false);
    const Params params(all_ops().front());
    const Tensors inputs;
    const ScaledOutputs scaled({params, inputs, &outputs}, want_, "q", "scales");

    const ref::Interval value{3, 5};
    AmaxBounds amax;
    amax.include(value);
    scaled.expect_scale({0, 0}, scale_code(4), amax, [](double largest) {
      const Code only = scale_code(largest <= 4 ? 4 : 8);
      return std::pair(only, only);
    });
    const double scale = decode(formats::f32, scaled.legal_scale({0, 0}).value_or(scale_code(4)));
    const auto code = [&](double v) { return static_cast<Code>(16 * v / scale); };
    scaled.expect_code({0, 0}, code(4), value, [&](double v) { return std::pair(code(v), code(v)); });
  }

  bool accepts_scale(double scale) const { return want_["scales"].accepts(0, 0, scale_code(scale)); }

  std::vector<Code> accepted_codes() const {
    std::vector<Code> codes;
    for (Code code = 0; code < 256; ++code) {
      if (want_["q"].accepts(0, 0, code)) codes.push_back(code);
    }
    return codes;
  }

  const std::vector<Code> under_four_{12, 13, 14, 15, 16, 17, 18, 19, 20};

 private:
  Expectations want_;
};

TEST_F(FusedQuantizer, HoldsCodesToTheReturnedScale) {
  expect_under(8);
  EXPECT_TRUE(accepts_scale(4) && accepts_scale(8));
  EXPECT_EQ(accepted_codes(), (std::vector<Code>{6, 7, 8, 9, 10}));
}

TEST_F(FusedQuantizer, LetsNoWrongScaleExcuseCodes) {
  expect_under(16);
  EXPECT_FALSE(accepts_scale(16));
  EXPECT_EQ(accepted_codes(), under_four_);
}

TEST_F(FusedQuantizer, TakesTheReferencesScaleIfNoneIsReturned) {
  expect_under(std::nullopt);
  EXPECT_EQ(accepted_codes(), under_four_);
}

}  // namespace
}  // namespace lastbit
