// What must hold of dynamic_quantize whatever the recipe, and of the ranges that math=fast allows.
#include <set>

#include "harness/judge/check.h"
#include "properties/dynamic_groups.h"
#include "properties/laws/generators.h"

namespace lastbit::laws {
namespace {

Case dynamic_case(std::vector<std::string> settings, Values values = Values::any) {
  settings.insert(settings.end(), {"rows=1..5", "cols=1..40:3", "group=0,1,7,16"});
  return any_case("dynamic_quantize", settings, values);
}

bool same_value(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// The first element that the op does not accept, or nothing.
std::string objection(const Case& test, const Tensors& outputs) {
  const Expectations want = expectations({test.params, test.inputs, &outputs});
  std::string first;
  for (const char* name : {"scales", "q"}) {
    const Tensor& output = outputs.at(name);
    output.for_each([&](int64_t line, int64_t col) {
      if (!first.empty() || want[name].accepts(line, col, output.at(line, col))) return;
      first = describe_element(outputs, {name, line, col}) + " is not " + want[name].describe(line, col) +
              " for " + test.params.describe();
      for (const Fact& fact : test.op().explain({test.params, test.inputs, &outputs}, {name, line, col}))
        first += "; " + fact.text;
    });
  }
  return first;
}

RC_GTEST_PROP(DynamicLaws, AGroupIsQuantizedAsIfItWereTheWholeTensor, ()) {
  const Case whole = dynamic_case({"smooth=0"});
  const DynamicGroups groups(whole.params);
  const int down = any_between(0, static_cast<int>(groups.scales.rows) - 1);
  const int across = any_between(0, static_cast<int>(groups.scales.cols) - 1);
  const GroupBounds group = groups.bounds(down, across);
  Case part{whole.params};
  part.params.set("rows", group.bottom - group.top);
  part.params.set("cols", group.right - group.left);
  part.params.set("group_rows", 0);
  part.params.set("group", 0);
  const auto crop = [&](const Tensor& tensor) {
    Tensor cropped(tensor.format(), part.shape());
    cropped.generate(
        [&](int64_t line, int64_t col) { return tensor.at(group.top + line, group.left + col); });
    return cropped;
  };
  part.inputs.emplace("x", crop(whole.inputs.at("x")));
  const Tensors of_whole = reference_outputs(whole);
  const Tensors of_part = reference_outputs(part);
  RC_ASSERT(of_part.at("scales").at(0, 0) == of_whole.at("scales").at(down, across));
  RC_ASSERT(std::ranges::equal(of_part.at("q").bytes(), crop(of_whole.at("q")).bytes()));
}

RC_GTEST_PROP(DynamicLaws, NegatingXNegatesTheCodesAlone, ()) {
  // FP4 gives +6 for a NaN of either sign.
  Case test = dynamic_case({"to=int8,e4m3,e5m2,e4m3fnuz,e5m2fnuz"});
  const Tensors before = reference_outputs(test);
  Tensor& x = test.inputs.at("x");
  x.generate([&](int64_t line, int64_t col) { return x.at(line, col) ^ x.format().sign_bit(); });
  const Tensors after = reference_outputs(test);
  RC_ASSERT(std::ranges::equal(after.at("scales").bytes(), before.at("scales").bytes()));
  x.for_each([&](int64_t line, int64_t col) {
    RC_ASSERT(same_value(after.at("q").value(line, col), -before.at("q").value(line, col)));
  });
}

RC_GTEST_PROP(DynamicLaws, DequantizingErrsByHalfAStepOrOneIfTruncated, ()) {
  const Case test = dynamic_case(
      {"smooth=0", "scale_type=f32", "qmax=6,7,96", "amax_ceiling=0", "round_scale=0"}, Values::moderate);
  const DynamicGroups groups(test.params);
  const Format& to = test.params.format("to");
  const Tensors outputs = reference_outputs(test);
  test.inputs.at("x").for_each([&](int64_t line, int64_t col) {
    const double scale = outputs.at("scales").value(line / groups.rows, col / groups.cols);
    const double x = test.inputs.at("x").value(line, col);
    const double q = outputs.at("q").value(line, col);
    const double step = to.is_integer() ? 1 : pow2(std::max(floor_log2(q), to.emin()) - to.fraction_bits);
    const double steps = to.is_integer() && test.params.is("round", "truncate") ? 1 : 0.5;
    RC_ASSERT(std::fabs(q * scale - x) <= steps * step * scale + std::fabs(x) * pow2(-21));
  });
}

RC_GTEST_PROP(DynamicFast, AcceptsEveryExactOrderOfOperations, ()) {
  Case test = dynamic_case({"math=fast"});
  Case other = test;
  other.params.set("scale_by", any_between(0, 1));
  other.params.set("apply", any_between(0, 2));
  const Tensors outputs = reference_outputs(other);
  RC_ASSERT(objection(test, outputs) == std::string());
}

// A kernel built with fast-math: it flushes subnormals, and each division errs by up to 2 ulp.
class ApproximateKernel {
 public:
  ApproximateKernel(const Case& test, Rng rng)
      : test_(test), recipe_(dynamic_recipe(test.params)), rng_(rng) {}

  Tensors run() {
    Tensors outputs = reference_outputs(test_);
    const DynamicGroups groups(test_.params);
    Tensor& scales = outputs.at("scales");
    scales.generate([&](int64_t down, int64_t across) {
      return encode(scales.format(), quantize(groups.bounds(down, across), outputs.at("q")),
                    Overflow::special);
    });
    return outputs;
  }

 private:
  static double flush(double value) {
    return std::fabs(value) < pow2(-126) ? 0 * value : round_to(formats::f32, value);
  }

  double divide(double a, double b) {
    if (b > pow2(126)) return 0 * a;
    const double quotient = a / b;
    if (!std::isnormal(quotient) || std::fabs(quotient) > max_finite(formats::f32)) return flush(quotient);
    return flush(decode(formats::f32, nudge(formats::f32, encode(formats::f32, quotient, Overflow::saturate),
                                            rng_.between(-2, 2))));
  }

  double value(int64_t line, int64_t col) const {
    const double x = flush(test_.inputs.at("x").value(line, col));
    return test_.params.on("smooth") ? flush(x * flush(test_.inputs.at("smooth").value(0, col))) : x;
  }

  double quantize(const GroupBounds& group, Tensor& q) {
    double amax = 0;
    for (int64_t line = group.top; line < group.bottom; ++line) {
      for (int64_t col = group.left; col < group.right; ++col)
        amax = std::max(amax, std::fabs(value(line, col)));
    }
    RC_PRE(std::isfinite(amax));
    recipe_.amax_floor = flush(recipe_.amax_floor);
    amax = ref::limit_amax(amax, recipe_);
    recipe_.scale_floor = flush(recipe_.scale_floor);
    const double ratio = divide(amax, recipe_.qmax);
    const double scale = ref::raise_scale(ratio, recipe_);
    const bool inverse = recipe_.apply == ref::Apply::inverse && scale == ratio;
    const double multiplier = inverse ? divide(recipe_.qmax, amax) : divide(1, scale);
    for (int64_t line = group.top; line < group.bottom; ++line) {
      for (int64_t col = group.left; col < group.right; ++col) {
        const double v = value(line, col);
        const double t = scale == 0                            ? 0
                         : recipe_.apply == ref::Apply::divide ? divide(v, scale)
                                                               : flush(v * multiplier);
        q.set(line, col, ref::dynamic_code(t, recipe_));
      }
    }
    return scale;
  }

  const Case& test_;
  ref::DynamicRecipe recipe_;
  Rng rng_;
};

RC_GTEST_PROP(DynamicFast, AcceptsApproximateDivisionAndFlushing, ()) {
  const Case test = dynamic_case({"math=fast"}, Values::finite);
  const Tensors outputs = ApproximateKernel(test, any_rng()).run();
  RC_ASSERT(objection(test, outputs) == std::string());
}

RC_GTEST_PROP(DynamicFast, AllowsModerateValuesTwoCodesAtMost, ()) {
  const Case test =
      dynamic_case({"math=fast", "smooth=0", "scale_type=f32", "round_scale=0"}, Values::moderate);
  const Tensors outputs = reference_outputs(test);
  const Expectations want = expectations({test.params, test.inputs, &outputs});
  const Format& to = test.params.format("to");
  outputs.at("q").for_each([&](int64_t line, int64_t col) {
    std::set<int64_t> accepted;
    for (Code code = 0; code <= to.storage_mask(); ++code) {
      if (want["q"].accepts(line, col, code)) accepted.insert(ordinal(to, code));
    }
    RC_ASSERT(*accepted.rbegin() - *accepted.begin() <= 1);
  });
}

TEST(DynamicFast, JudgesCodesAgainstTheScaleReturned) {
  const Space space(find_op(all_ops(), "dynamic_quantize"), {"cols=1", "to=e4m3", "pow2=1", "math=fast"});
  Case test{space.simplest()};
  const auto holding = [](const Format& format, double value) {
    Tensor tensor(format, Shape::of(1, 1));
    tensor.set(0, 0, encode(format, value, Overflow::special));
    return tensor;
  };
  test.inputs.emplace("x", holding(formats::f32, 448));
  const auto accepts = [&](double scale, double code) {
    const Tensors outputs{{"scales", holding(formats::f32, scale)}, {"q", holding(formats::e4m3, code)}};
    return objection(test, outputs).empty();
  };
  // An approximate 448 / 448 may exceed 1, and is then raised to 2.
  EXPECT_TRUE(accepts(1, 448));
  EXPECT_TRUE(accepts(2, 224));
  EXPECT_FALSE(accepts(2, 448));
  EXPECT_FALSE(accepts(1, 224));
  EXPECT_FALSE(accepts(1.75, 256));
  EXPECT_FALSE(accepts(4, 112));
}

}  // namespace
}  // namespace lastbit::laws
