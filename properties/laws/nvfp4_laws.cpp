// What must hold of nvfp4_quantize whatever the recipe, and of the ranges that math=fast allows.
#include <limits>

#include "harness/judge/check.h"
#include "properties/laws/generators.h"
#include "properties/nvfp4_call.h"

namespace lastbit::laws {
namespace {

using formats::e2m1;
using formats::e4m3;
using formats::f32;

// With a tensor scale that is positive and finite.
Case nvfp4_case(std::vector<std::string> settings, Values values) {
  settings.insert(settings.end(), {"rows=1", "cols=1..40", "scale_layout=plain"});
  Case test = any_case("nvfp4_quantize", settings, values);
  Tensor& given = test.inputs.at("tensor_scale");
  const Code magnitude = given.at(0, 0) & f32.magnitude_mask();
  given.set(0, 0, magnitude == 0 || magnitude > f32.max_code() ? 0x3F800000 : magnitude);
  return test;
}

// By search among the codes, and of two equally near the even one, or the larger if `away`.
Code nearest(const Format& format, float magnitude, bool away = false) {
  Code code = 0;
  for (; code < format.max_code(); ++code) {
    const double midpoint = (decode(format, code) + decode(format, code + 1)) / 2;
    if (magnitude < midpoint || (magnitude == midpoint && !away && code % 2 == 0)) break;
  }
  return code;
}

// The steps as docs/reference/ops/nvfp4_quantize.md words them, in the host's own f32 arithmetic.
RC_GTEST_PROP(Nvfp4Laws, TheReferenceIsTheWrittenRecipe, ()) {
  const Case test = nvfp4_case({"math=exact"}, Values::finite);
  const Params& params = test.params;
  const auto finite = [](float value) { return std::min(value, std::numeric_limits<float>::max()); };
  const auto given = static_cast<float>(test.inputs.at("tensor_scale").value(0, 0));
  float d = given;
  float e = finite(1 / given);
  if (!params.is("tensor_scale_is", "decode")) {
    e = params.is("tensor_scale_is", "amax") ? finite(2688 / given) : given;
    d = finite(1 / e);
  }
  const float least = params.is("min_scale", "normal") ? 0x1p-6F
                      : params.is("min_scale", "zero") ? 0
                                                       : 0x1p-9F;
  const Tensor& x = test.inputs.at("x");
  const Tensors outputs = reference_outputs(test);
  x.for_each([&](int64_t, int64_t col) {
    float a = 0;
    for (int64_t other = col / 16 * 16; other < std::min(col / 16 * 16 + 16, x.shape().cols); ++other)
      a = std::max(a, std::fabs(static_cast<float>(x.value(0, other))));
    const float u = params.is("scale_by", "divide")     ? a / 6 / d
                    : params.is("scale_by", "multiply") ? a / 6 * e
                                                        : a * (e * (1.0F / 6));
    const Code scale = nearest(e4m3, std::max(u, least));
    const auto s = static_cast<float>(decode(e4m3, scale));
    const float t =
        static_cast<float>(x.value(0, col)) * finite(params.is("apply", "ratio") ? e / s : 1 / (s * d));
    RC_ASSERT(outputs.at("scales").at(0, col / 16) == scale);
    RC_ASSERT(outputs.at("q").at(0, col) ==
              (nearest(e2m1, std::fabs(t), params.is("ties", "away")) | (std::signbit(t) ? 8 : 0)));
  });
}

RC_GTEST_PROP(Nvfp4Laws, DequantizingIsWithinFourRoundingsOfTheTrueProduct, ()) {
  const Case test = any_case("nvfp4_dequantize", {"rows=1..3", "cols=1..40", "scale_layout=plain", "to=f32"},
                             Values::moderate & Values::positive);
  const double given = test.inputs.at("tensor_scale").value(0, 0);
  RC_PRE(given > 0);
  const double d = test.params.is("tensor_scale_is", "decode") ? given
                   : test.params.is("tensor_scale_is", "amax") ? given / 2688
                                                               : 1 / given;
  const Tensor y = reference_outputs(test).at("y");
  y.for_each([&](int64_t row, int64_t col) {
    const double truth =
        test.inputs.at("q").value(row, col) * test.inputs.at("scales").value(row, col / 16) * d;
    RC_ASSERT(std::fabs(y.value(row, col) - truth) <= truth * 4.001 * pow2(-24));
  });
}

RC_GTEST_PROP(Nvfp4Laws, UnderANormalScaleTheLargestIsSixAndNoElementIsAStepOff, ()) {
  const Case test = nvfp4_case({}, Values::moderate);
  const Tensor& x = test.inputs.at("x");
  const double d =
      ref::nvfp4_tensor_scale(test.inputs.at("tensor_scale").value(0, 0), nvfp4_recipe(test.params)).decode;
  const Tensors outputs = reference_outputs(test);
  const double s = outputs.at("scales").value(0, 0);
  if (s <= pow2(-6) || s == 448) return;
  double largest = 0;
  for (int64_t col = 0; col < std::min<int64_t>(x.shape().cols, 16); ++col) {
    const double q = outputs.at("q").value(0, col);
    largest = std::max(largest, std::fabs(q));
    RC_ASSERT(std::fabs(q - x.value(0, col) / (s * d)) <= (std::fabs(q) < 2   ? 0.25
                                                           : std::fabs(q) < 4 ? 0.5
                                                                              : 1) +
                                                              1e-5);
  }
  RC_ASSERT(largest == 6);
}

RC_GTEST_PROP(Nvfp4Laws, ScalingXAndTheTensorScaleTogetherChangesOnlySigns, ()) {
  Case test = nvfp4_case({"dtype=f32"}, Values::moderate);
  const Tensors before = reference_outputs(test);
  const double factor = pow2(any_between(-40, 40));
  const auto multiply = [](Tensor& tensor, double by) {
    tensor.generate([&](int64_t row, int64_t col) {
      return encode(f32, tensor.value(row, col) * by, Overflow::special);
    });
  };
  multiply(test.inputs.at("x"), -factor);
  multiply(test.inputs.at("tensor_scale"), test.params.is("tensor_scale_is", "encode") ? 1 / factor : factor);
  const Tensors after = reference_outputs(test);
  RC_ASSERT(after.at("scales") == before.at("scales"));
  after.at("q").for_each([&](int64_t row, int64_t col) {
    // Under a scale of 0 the multiplier is the largest f32, which does not follow the factor.
    if (after.at("scales").at(row, col / 16) != 0)
      RC_ASSERT(after.at("q").at(row, col) == (before.at("q").at(row, col) ^ e2m1.sign_bit()));
  });
}

RC_GTEST_PROP(Nvfp4Laws, FastAcceptsEveryOrderAndATensorScaleAFewUlpOff, ()) {
  const Case test = nvfp4_case({"math=fast"}, Values::any);
  Case other = test;
  other.params.set("math", 0);
  other.params.set("scale_by", any_between(0, 2));
  other.params.set("apply", any_between(0, 1));
  Tensor& given = other.inputs.at("tensor_scale");
  given.set(0, 0, std::max<Code>(nudge(f32, given.at(0, 0), any_between(-4, 4)), 1));
  const Tensors outputs = reference_outputs(other);
  const Expectations want = expectations(test.call(&outputs));
  for (const char* name : {"scales", "q"}) {
    const Tensor& output = outputs.at(name);
    output.for_each(
        [&](int64_t row, int64_t col) { RC_ASSERT(want[name].accepts(row, col, output.at(row, col))); });
  }
}

RC_GTEST_PROP(Nvfp4Laws, FlushingChangesNoCodeAtTheEndsOfTheBudget, ()) {
  Case test = nvfp4_case({"math=fast", "dtype=f32", "tensor_scale_is=decode"}, Values::finite);
  const int exponent = any_between(0, 1) == 0 ? any_between(-115, -110) : any_between(110, 115);
  const auto d = static_cast<float>(pow2(exponent));
  test.inputs.at("tensor_scale").set(0, 0, std::bit_cast<Code>(d));
  Tensor& x = test.inputs.at("x");
  Rng rng = any_rng();
  fill_normal(x, rng, exponent + any_between(-16, 12));
  const auto flush = [](double value) { return std::fabs(value) < pow2(-126) ? 0 : round_to(f32, value); };
  const double least = test.params.is("min_scale", "normal") ? pow2(-6)
                       : test.params.is("min_scale", "zero") ? 0
                                                             : pow2(-9);
  Tensors outputs = reference_outputs(test);
  Tensor& scales = outputs.at("scales");
  scales.generate([&](int64_t, int64_t block) {
    const double amax = ref::max_magnitude(Nvfp4Block(x, {0, block}).values(), ref::Nonfinite::skip);
    return encode(e4m3, std::max(flush(flush(amax / 6) * flush(1 / d)), least), Overflow::saturate);
  });
  const Expectations want = expectations(test.call(&outputs));
  RC_ASSERT(want["q"].count_open() == 0);
  x.for_each([&](int64_t, int64_t col) {
    const double s = scales.value(0, col / 16);
    const double t = s == 0 ? 0 : flush(x.value(0, col)) * flush(1 / flush(s * d));
    RC_ASSERT(want["scales"].accepts(0, col / 16, scales.at(0, col / 16)));
    RC_ASSERT(want["q"].accepts(0, col, encode(e2m1, t, Overflow::saturate)));
  });
}

RC_GTEST_PROP(Nvfp4Laws, FastLeavesAtMostTwoNeighbours, ()) {
  const Case test = nvfp4_case({"math=fast", "min_scale=normal,subnormal"}, Values::moderate);
  const Expectations want = expectations(test.call());
  for (const char* name : {"scales", "q"})
    RC_ASSERT(want[name].count_pinned() == want[name].codes().shape().elements());
}

}  // namespace
}  // namespace lastbit::laws
