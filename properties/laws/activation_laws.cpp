// The activations against their true values, and the fast ranges against honest and dishonest formulas.
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <cstdio>

#include "properties/laws/generators.h"
#include "reference/activation.h"

namespace lastbit::laws {
namespace {

using boost::multiprecision::cpp_bin_float_quad;
using ref::Activation;

constexpr Activation kSigmoidKinds[] = {Activation::gelu, Activation::qgelu, Activation::silu};

struct TrueValues {
  double value;
  double derivative;
  double u;
  double derivative_terms;  // The sum of the magnitudes of the derivative's two terms, which cancel near its
                            // zero.
};

// gelu's 0.5 + 0.5 tanh(t) is written as 1 / (1 + exp(-2t)), which loses nothing in the tail.
TrueValues true_values(Activation act, float input) {
  static const cpp_bin_float_quad kC("0.79788456");
  static const cpp_bin_float_quad kCubic("0.044715");
  static const cpp_bin_float_quad kQuick("1.702");
  const cpp_bin_float_quad x = input;
  const cpp_bin_float_quad linear = act == Activation::gelu ? 2 * kC : act == Activation::qgelu ? kQuick : 1;
  const cpp_bin_float_quad cubic = act == Activation::gelu ? kCubic : 0;
  const cpp_bin_float_quad u = linear * x * (1 + cubic * x * x);
  const cpp_bin_float_quad e = exp(-std::min<cpp_bin_float_quad>(abs(u), 2000));
  const cpp_bin_float_quad sigmoid = (u < 0 ? e : 1) / (1 + e);
  const cpp_bin_float_quad bump = x * linear * (1 + 3 * cubic * x * x) * e / ((1 + e) * (1 + e));
  return {static_cast<double>(x * sigmoid), static_cast<double>(sigmoid + bump), static_cast<double>(u),
          static_cast<double>(sigmoid + abs(bump))};
}

// The shares of the bounds of docs/reference/ops/activations.md that the recipe uses at x.
std::pair<double, double> shares_of_bounds(Activation act, float x, const TrueValues& truth) {
  const double relative = (6 + 3 * std::max(-truth.u, 0.0)) * pow2(-24);
  return {std::fabs(ref::activate(act, x) - truth.value) / (relative * std::fabs(truth.value) + pow2(-142)),
          std::fabs(ref::derivative(act, x) - truth.derivative) /
              (relative * truth.derivative_terms + pow2(-140))};
}

TEST(Activations, StayWithinTheirBoundsOnEveryBf16AndF16Input) {
  for (const Activation act : kSigmoidKinds) {
    for (const Format* format : {&formats::bf16, &formats::f16}) {
      double worst_value = 0;
      double worst_derivative = 0;
      int misrounded = 0;
      for (Code code = 0; code <= format->storage_mask(); ++code) {
        const auto x = static_cast<float>(decode(*format, code));
        if (!std::isfinite(x)) continue;
        const TrueValues truth = true_values(act, x);
        const auto [value, derivative] = shares_of_bounds(act, x, truth);
        ASSERT_LE(value, 1) << x;
        ASSERT_LE(derivative, 1) << x;
        worst_value = std::max(worst_value, value);
        worst_derivative = std::max(worst_derivative, derivative);
        const auto rounded = [&](double v) {
          return ordinal(*format, encode(*format, v, Overflow::special));
        };
        const int64_t steps = std::abs(rounded(ref::activate(act, x)) - rounded(truth.value));
        ASSERT_LE(steps, 1) << x;
        misrounded += static_cast<int>(steps);
      }
      std::printf("%s, %s: value %.2f and derivative %.2f of the bound; %d values round to a neighbour\n",
                  find_op(all_ops(), "mx_quantize").param("act").spell(static_cast<Value>(act)).c_str(),
                  std::string(format->name).c_str(), worst_value, worst_derivative, misrounded);
    }
  }
}

float any_input(Rng& rng) {
  if (rng.one_in(4)) return std::bit_cast<float>(nudge(formats::f32, edge_code(formats::f32, rng), 0));
  return static_cast<float>(rng.normal() * rng.pick({0.1, 1.0, 4.0, 40.0}));
}

RC_GTEST_PROP(Activations, StayWithinTheirBoundsOnF32Inputs, ()) {
  Rng rng = any_rng();
  for (const Activation act : kSigmoidKinds) {
    for (int trial = 0; trial < 30; ++trial) {
      const float x = any_input(rng);
      const auto [value, derivative] = shares_of_bounds(act, x, true_values(act, x));
      RC_ASSERT(value <= 1 && derivative <= 1);
    }
  }
}

TEST(Activations, TheReluFamilyIsPlusZeroUnlessXIsPositive) {
  for (const Activation act : {Activation::relu, Activation::srelu}) {
    for (const float x : {-0.0F, 0.0F, -1.0F, -INFINITY, NAN}) {
      EXPECT_EQ(std::bit_cast<Code>(ref::activate(act, x)), 0) << x;
      EXPECT_EQ(std::bit_cast<Code>(ref::derivative(act, x)), 0) << x;
    }
  }
  EXPECT_EQ(ref::activate(Activation::relu, 3), 3);
  EXPECT_EQ(ref::derivative(Activation::relu, 3), 1);
  EXPECT_EQ(ref::activate(Activation::srelu, 3), 9);
  EXPECT_EQ(ref::derivative(Activation::srelu, 3), 6);
}

bool holds(const ref::Interval& bounds, float value) {
  const auto ends_at = [](double end) { return static_cast<float>(round_to(formats::f32, end)); };
  return (bounds.may_be_nan && std::isnan(value)) ||
         (ends_at(bounds.low) <= value && value <= ends_at(bounds.high));
}

// The textbook formulas in f32, with tanh off by `tanh_error` short of ±1, or by way of exp if that is 0.
std::pair<float, float> textbook(Activation act, float x, float tanh_error) {
  const float linear = act == Activation::gelu ? 2 * 0.79788456F : act == Activation::qgelu ? 1.702F : 1;
  const float cubic = act == Activation::gelu ? 0.044715F : 0;
  const float u = linear * x * (1 + cubic * x * x);
  const float s = tanh_error == 0
                      ? 1 / (1 + std::exp(-u))
                      : 0.5F + 0.5F * std::clamp(std::tanh(u / 2) * (1 + tanh_error), -1.0F, 1.0F);
  return {x * s, s + x * s * (1 - s) * linear * (1 + 3 * cubic * x * x)};
}

RC_GTEST_PROP(FastActivations, AcceptHonestFormulasAndTheExactRecipe, ()) {
  Rng rng = any_rng();
  for (const Activation act : kSigmoidKinds) {
    for (int trial = 0; trial < 100; ++trial) {
      const float x = any_input(rng);
      const float grad = any_input(rng);
      const auto flushed = [](float value) { return std::fabs(value) < 0x1p-126F ? 0 : value; };
      for (const auto& [value, derivative] :
           {std::pair(ref::activate(act, x), ref::derivative(act, x)), textbook(act, x, 0),
            textbook(act, flushed(x), 0x1p-11F), textbook(act, x, -0x1p-11F)}) {
        RC_ASSERT(holds(ref::fast_activation(act, x), value) &&
                  holds(ref::fast_activation(act, x), flushed(value)));
        // Far out, only a tanh that has reached ±1 gives a slope that the function has anywhere.
        if (derivative < -0.25F || derivative > 1.25F) continue;
        RC_ASSERT(holds(ref::fast_backward(act, x, grad), grad * derivative));
        RC_ASSERT(holds(ref::fast_backward(act, x, grad), flushed(flushed(grad) * derivative)));
      }
    }
  }
}

RC_GTEST_PROP(FastActivations, KeepTheSignOfXAndASlopeThatTheFunctionHas, ()) {
  Rng rng = any_rng();
  for (const Activation act : kSigmoidKinds) {
    const float x = any_input(rng);
    const ref::Interval value = ref::fast_activation(act, x);
    RC_ASSERT(value.low * x >= 0 && value.high * x >= 0);
    RC_ASSERT(std::max(-value.low, value.high) <= std::fabs(x) * (1 + 0x1p-21) + 0x1p-124);
    const ref::Interval slope = ref::fast_backward(act, x, 1);
    RC_ASSERT(slope.low > -0.26 && slope.high < 1.26 && holds(slope, ref::derivative(act, x)));
  }
}

TEST(FastActivations, RejectAnotherFunction) {
  EXPECT_FALSE(holds(ref::fast_activation(Activation::gelu, 1), ref::activate(Activation::qgelu, 1)));
  EXPECT_FALSE(holds(ref::fast_backward(Activation::gelu, -2, 1), ref::derivative(Activation::qgelu, -2)));
  EXPECT_FALSE(holds(ref::fast_activation(Activation::silu, -5), 0));
  EXPECT_FALSE(
      holds(ref::fast_activation(Activation::silu, 2), textbook(Activation::silu, 2, 0x1p-9F).first));
}

}  // namespace
}  // namespace lastbit::laws
