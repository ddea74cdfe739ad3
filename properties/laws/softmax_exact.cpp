// The exact recipes against the true values, and against the fast ranges.
#include <Eigen/Dense>
#include <algorithm>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <iostream>

#include "properties/laws/generators.h"
#include "properties/softmax_inputs.h"
#include "reference/softmax_ranges.h"

namespace lastbit::laws {
namespace {

using Real = boost::multiprecision::cpp_bin_float_quad;
using Floats = std::vector<float>;

constexpr double kU = 0x1p-24;

// Errors as shares of their bounds.
struct Errors {
  double p = 0;
  double lse = 0;
  bool ranges_hold = true;  // Both the recipe's values and the true ones.

  void include(const Errors& other) {
    *this = {std::max(p, other.p), std::max(lse, other.lse), ranges_hold && other.ranges_hold};
  }
};

bool holds_in_f32(const ref::Interval& range, double value) {
  return static_cast<float>(range.low) <= static_cast<float>(value) &&
         static_cast<float>(value) <= static_cast<float>(range.high);
}

double share(const Real& error, double bound) {
  const auto result = static_cast<double>(abs(error) / bound);
  return std::isnan(result) ? INFINITY : result;
}

// With t = scale * (x - m), and up to 2^20 elements, the relative error of P has these parts, in units of u:
//   2.3 |t|  the element's exponent: one rounding each in d and c, and 0.23 in the constant
//   4.2      its q(f): the fit, 1.57; Horner's roundings, under 2.4; f's rounding, under 0.2
//   36.1     the same two in the sum, as the mean of |t| under P is at most P's entropy, ln 2^20 = 13.9
//   2        truncation: 2^20 terms lose under 2^-43 each, from a sum of at least 1
//   3        T, 1 / T and the product
// That is 45.3 + 2.3 |t|. A clamped element is under 2^-159 and gives 0, and a subnormal P is off by at most
// 2^-150 more. For lse, the sum's 39.1 is an absolute error, the logarithm adds at most 17, and the last
// rounding |lse|. In longer rows, truncation grows in proportion.
// For an ordinary row. Equal scores are worked out once.
Errors measure(const Floats& scores, float scale) {
  const ref::SoftmaxRow row = ref::softmax(scores, scale);
  const ref::SoftmaxRanges ranges = ref::softmax_ranges(scores, scale);
  const float maximum = std::ranges::max(scores);
  struct Group {
    std::size_t first;
    int64_t count = 0;
    Real t = 0;
    Real power = 0;
  };
  std::map<float, Group> groups;
  for (std::size_t j = 0; j < scores.size(); ++j)
    ++groups.try_emplace(scores[j], Group{j}).first->second.count;
  Real sum = 0;
  for (auto& [score, group] : groups) {
    group.t = score == -INFINITY ? Real(-1000) : std::max<Real>((Real(score) - maximum) * scale, -1000);
    group.power = exp(group.t);
    sum += group.power * group.count;
  }
  Errors errors;
  for (const auto& [score, group] : groups) {
    const auto truth = static_cast<double>(group.power / sum);
    const double bound = (64 - 4 * static_cast<double>(group.t)) * kU * truth + 0x1p-125;
    const float p = row.p[group.first];
    errors.include({share(p - group.power / sum, bound), 0,
                    holds_in_f32(ranges.p[group.first], p) && holds_in_f32(ranges.p[group.first], truth)});
  }
  const Real lse = Real(maximum) * scale + log(sum);
  const auto truth = static_cast<double>(lse);
  const bool overflows = std::isinf(row.lse) && row.lse == static_cast<float>(truth);
  errors.include({0, overflows ? 0 : share(row.lse - lse, (64 + std::fabs(truth)) * kU),
                  (holds_in_f32(ranges.lse, row.lse) && holds_in_f32(ranges.lse, truth))});
  return errors;
}

void expect_within_bounds(const Errors& worst) {
  std::cout << "worst share of the bound: " << worst.p << " for P, " << worst.lse << " for lse\n";
  EXPECT_LE(worst.p, 1);
  EXPECT_LE(worst.lse, 1);
  EXPECT_TRUE(worst.ranges_hold);
  EXPECT_GT(worst.p, 0.1) << "the rows were too easy to show anything";
}

TEST(SoftmaxRecipe, ItsPolynomialAndItsLogarithmAreAsAccurateAsTheProofTakesThem) {
  for (int step = -(1 << 18); step <= 1 << 18; ++step) {
    const auto f = static_cast<float>(step / (0x1p19 + 1));
    ASSERT_LE(std::fabs(ref::softmax_exp2(f) / std::exp2(static_cast<double>(f)) - 1), 4 * kU) << f;
    ASSERT_TRUE(f > 0 || ref::softmax_exp2(f) <= 1) << f;
    const auto s = static_cast<float>(std::exp2(20 * (f + 0.5)));
    const double truth = std::log(static_cast<double>(s));
    ASSERT_LE(std::fabs(ref::softmax_log(s) - truth), (3 + truth) * kU) << s;
  }
  EXPECT_EQ(ref::softmax_exp2(0), 1);
  EXPECT_EQ(ref::softmax_log(1), 0);
}

TEST(SoftmaxRecipe, MeetsItsBoundOnDrawnRows) {
  Errors worst;
  EXPECT_TRUE(rc::check([&] {
    const Case test = any_case("softmax", {"batch=1", "rows=1", "cols=1..200"}, Values::finite);
    worst.include(measure(softmax_inputs::read_row(test.inputs.at("x"), 0), test.params.real("scale")));
    RC_ASSERT(worst.p <= 1 && worst.lse <= 1 && worst.ranges_hold);
  }));
  expect_within_bounds(worst);
}

// One maximum over a crowd of equal scores, whose errors all have one sign. The crowd either outweighs the
// maximum from far below, or is lost to truncation. The maximum has bits that x - maximum cannot keep.
TEST(SoftmaxRecipe, MeetsItsBoundOnAdversarialRows) {
  Rng rng(0);
  const auto between = [&](double least, double most) {
    return least + (most - least) * static_cast<double>(rng.below(1 << 30)) * 0x1p-30;
  };
  Errors worst;
  for (int trial = 0; trial < 600; ++trial) {
    const auto scale = static_cast<float>(std::exp2(between(-3, 3)));
    const int log2_cols = trial < 6 ? 20 : trial < 60 ? 15 : 8;
    const double depth = trial % 6 == 0 ? between(29.7, 30) : between(0.55, 0.75) * log2_cols;
    Floats scores(std::size_t{1} << log2_cols, static_cast<float>(-depth / scale));
    scores[0] = static_cast<float>(between(0, 1e-3));
    for (int j = 1; j < 32; ++j) scores[j] = static_cast<float>(between(-105, -depth) / scale);
    worst.include(measure(scores, scale));
  }
  for (const float scale : {0x1p-64F, 1.0F, 0x1p64F}) {
    worst.include(measure({0x1.fffffep127F, -0x1.fffffep127F, 0x1.fffffcp127F, 0}, scale));
    worst.include(measure({-0x1.fffffep127F, -0x1.fffffep127F, -INFINITY}, scale));
    worst.include(measure({0x1p-149F, 0, -0x1p-126F}, scale));
  }
  expect_within_bounds(worst);
}

RC_GTEST_PROP(SoftmaxBackward, AgreesWithTheJacobian, ()) {
  Rng rng = any_rng();
  const int cols = any_between(1, 60);
  const float scale = rng.pick({1.0F, 0.088388346F, 3.0F});
  const ref::Dropout dropout{rng.pick({0.0F, 0.1F, 0.5F}), ref::Generator::philox, rng.next()};
  Floats scores(cols);
  Floats dy(cols);
  for (float& score : scores) score = static_cast<float>(3 * rng.normal());
  for (float& value : dy) value = static_cast<float>(rng.normal());
  Floats y = ref::softmax(scores, scale).p;
  const std::vector<bool> kept = ref::kept_columns(dropout, {0, 0, 1, cols});

  const Eigen::VectorXd p = Eigen::Map<Eigen::VectorXf>(y.data(), cols).cast<double>();
  Eigen::VectorXd through_dropout(cols);
  for (int j = 0; j < cols; ++j) {
    through_dropout[j] = kept[j] ? dropout.rescale() : 0;
    if (!kept[j]) y[j] = -y[j];
  }
  const Eigen::MatrixXd jacobian =
      through_dropout.asDiagonal() * (Eigen::MatrixXd(p.asDiagonal()) - p * p.transpose()) * double{scale};
  const Eigen::VectorXd upstream = Eigen::Map<Eigen::VectorXf>(dy.data(), cols).cast<double>();
  const Eigen::VectorXd truth = jacobian.transpose() * upstream;
  const Eigen::VectorXd g = upstream.cwiseProduct(through_dropout).cwiseAbs();

  const ref::GradientRow row{y, dy, nullptr, scale, dropout.rescale()};
  const Floats dx = ref::softmax_backward(row);
  const std::vector<ref::GradientRange> ranges = ref::softmax_backward_ranges(row);
  for (int j = 0; j < cols; ++j) {
    RC_ASSERT(std::fabs(dx[j] - truth[j]) <= 12 * kU * scale * p[j] * (g[j] + p.dot(g)) + 0x1p-120);
    RC_ASSERT(holds_in_f32(ranges[j].range, truth[j]));
  }
}

RC_GTEST_PROP(SoftmaxBackward, TheRecipeLiesInTheFastRanges, ()) {
  using Kind = ref::GradientRange::Kind;
  const Case test = any_case("softmax_backward", {"batch=1", "rows=1", "cols=1..300"});
  const Floats y = softmax_inputs::read_row(test.inputs.at("y"), 0);
  const Floats dy = softmax_inputs::read_row(test.inputs.at("dy"), 0);
  const Floats given =
      test.params.on("dp_sum") ? softmax_inputs::read_row(test.inputs.at("dp_sum"), 0) : Floats();
  const ref::GradientRow row{y, dy, given.empty() ? nullptr : given.data(), test.params.real("scale"),
                             ref::Dropout{test.params.real("dropout")}.rescale()};
  const Floats dx = ref::softmax_backward(row);
  const std::vector<ref::GradientRange> ranges = ref::softmax_backward_ranges(row);
  for (std::size_t j = 0; j < dx.size(); ++j) {
    const Kind kind = ranges[j].kind;
    const bool accepted = kind == Kind::nan ? std::isnan(dx[j])
                          : kind == Kind::not_finite
                              ? !std::isfinite(dx[j])
                              : holds_in_f32(ranges[j].range, dx[j]) ||
                                    (kind == Kind::range_or_not_finite && !std::isfinite(dx[j]));
    RC_ASSERT(accepted);
  }
}

}  // namespace
}  // namespace lastbit::laws
