// Each step's range holds the true value and what f32 code gives, for any operands in the operands' ranges,
// and is no wider than docs/reference/ranges.md says.
#include <numbers>

#include "properties/laws/exact.h"
#include "properties/laws/interval_values.h"
#include "reference/interval_arrays.h"

namespace lastbit::laws {
namespace {

using ref::Interval;
// Enough for 1 + 2^-149, and for the sine of 2^127.
using Wide = boost::multiprecision::number<
    boost::multiprecision::cpp_bin_float<320, boost::multiprecision::digit_base_2>,
    boost::multiprecision::et_off>;

// Far outside f32's range, Boost's own exponential is slow or overflows.
Wide wide_exp(const Wide& x) { return exp(std::clamp<Wide>(x, -150, 150)); }

Wide wide_erf(const Wide& x) {
  if (abs(x) > 6) return x > 0 ? 1 : -1;
  Wide sum = 0;
  Wide power = x;
  for (int n = 0; n < 200; ++n, power *= -x * x / n) sum += power / (2 * n + 1);
  return sum * 2 / sqrt(acos(Wide(-1)));
}

Wide wide_pow(const Wide& a, const Wide& b) {
  return wide_exp(b * log(abs(a))) * (a < 0 && floor(b / 2) != b / 2 ? -1 : 1);
}

// A hardware approximation that is off by 2 ulp.
float off(float value, bool upward) {
  if (!std::isnormal(value) || std::fabs(std::ldexp(value, -std::ilogb(value))) == 1) return value;
  const auto moved = static_cast<float>(value * (upward ? 1 + 0x1p-23 : 1 - 0x1p-23));
  return std::isinf(moved) ? value : flushed_f32(moved);
}

float fast_exp(float x, bool upward) { return off(std::exp2(x * std::numbers::log2e_v<float>), upward); }

struct StepLaw {
  std::string_view name;
  Wide (*truth)(const Wide&, const Wide&);
  // The library's function first, and then other honest ways. `up` picks the direction of an approximation's
  // error.
  std::vector<float (*)(float, float, bool)> kernels;
  // How far an end may be from the true value, for exact operands: in u of it, and absolutely.
  double relative;
  double absolute = 0;
};

#define TRUTH(value) \
  []([[maybe_unused]] const Wide& a, [[maybe_unused]] const Wide& b) -> Wide { return value; }
#define KERNEL(value) \
  [](float a, [[maybe_unused]] float b, [[maybe_unused]] bool up) -> float { return value; }

const std::vector<StepLaw> kStepLaws{
    {"add", TRUTH(a + b), {KERNEL(a + b)}, 2},
    {"subtract", TRUTH(a - b), {KERNEL(a - b)}, 2},
    {"multiply", TRUTH(a* b), {KERNEL(a * b)}, 3},
    {"square", TRUTH(a* a), {KERNEL(a * a)}, 3},
    {"divide", TRUTH(a / b), {KERNEL(a / b), KERNEL(a* off(flushed_f32(1 / flushed_f32(b)), up))}, 7},
    {"divide_ieee", TRUTH(a / b), {KERNEL(a / b)}, 2},
    {"reciprocal", TRUTH(1 / a), {KERNEL(1 / a), KERNEL(off(1 / a, up))}, 7},
    {"sqrt", TRUTH(sqrt(a)), {KERNEL(std::sqrt(a)), KERNEL(off(std::sqrt(a), up))}, 7},
    {"rsqrt", TRUTH(1 / sqrt(a)), {KERNEL(1 / std::sqrt(a)), KERNEL(off(1 / std::sqrt(a), up))}, 7},
    {"exp", TRUTH(wide_exp(a)), {KERNEL(std::exp(a)), KERNEL(fast_exp(a, up))}, 5 + 3 * 8},
    {"exp2",
     TRUTH(wide_exp(a* log(Wide(2)))),
     {KERNEL(std::exp2(a)), KERNEL(off(std::exp2(a), up))},
     5 + 3 * 8},
    {"expm1", TRUTH(wide_exp(a) - 1), {KERNEL(std::expm1(a))}, 7},
    {"log",
     TRUTH(log(a)),
     {KERNEL(std::log(a)), KERNEL(off(std::log2(a), up) * std::numbers::ln2_v<float>)},
     7,
     0x1p-21},
    {"log2",
     TRUTH(log(a) / log(Wide(2))),
     {KERNEL(std::log2(a)), KERNEL(off(std::log(a), up) * std::numbers::log2e_v<float>)},
     9,
     0x1.8p-21},
    {"log1p", TRUTH(log(1 + a)), {KERNEL(std::log1p(a))}, 7},
    {"pow",
     TRUTH(wide_pow(a, b)),
     {KERNEL(std::pow(a, b)),
      KERNEL(a > 0 && a != 1 && std::isfinite(a) ? std::exp2(b * std::log2(a)) : std::pow(a, b))},
     9 + 6 * 17 + 3 * 8},
    {"sin", TRUTH(sin(a)), {KERNEL(std::sin(a))}, 5, 0x1p-21},
    {"cos", TRUTH(cos(a)), {KERNEL(std::cos(a))}, 5, 0x1p-21},
    {"erf", TRUTH(wide_erf(a)), {KERNEL(std::erf(a))}, 7, 0x1p-20},
    {"tanh",
     TRUTH(1 - 2 / (wide_exp(2 * a) + 1)),
     {KERNEL(std::tanh(a)), KERNEL(2 * off(1 / (1 + fast_exp(-2 * a, !up)), up) - 1)},
     9,
     0x1p-21},
    {"tanh_approx",
     TRUTH(1 - 2 / (wide_exp(2 * a) + 1)),
     {KERNEL(std::tanh(a)), KERNEL(std::tanh(a) * (up ? 1 + 0x1p-11F : 1 - 0x1p-11F))},
     8201,
     0x1p-21},
    {"sigmoid",
     TRUTH(1 / (1 + wide_exp(-a))),
     {KERNEL(1 / (1 + std::exp(-a))), KERNEL(off(1 / (1 + fast_exp(-a, !up)), up))},
     13 + 3 * 8},
    {"sigmoid_approx",
     TRUTH(1 / (1 + wide_exp(-a))),
     {KERNEL(1 / (1 + std::exp(-a))),
      KERNEL(0.5F + 0.5F * std::tanh(a / 2) * (up ? 1 + 0x1p-11F : 1 - 0x1p-11F))},
     2,
     0x1.01p-12},
};

// These have no error, so f32 code is their truth.
const std::vector<std::pair<std::string_view, float (*)(float, float, bool)>> kExactSteps{
    {"copy", KERNEL(a)},
    {"negate", KERNEL(-a)},
    {"abs", KERNEL(std::fabs(a))},
    {"floor", KERNEL(std::floor(a))},
    {"ceil", KERNEL(std::ceil(a))},
    {"round", KERNEL(std::rint(a))},
    {"trunc", KERNEL(std::trunc(a))},
    {"sign", KERNEL((a > 0) - (a < 0))},
    {"maximum", KERNEL(std::isunordered(a, b) ? NAN : std::max(a, b))},
    {"minimum", KERNEL(std::isunordered(a, b) ? NAN : std::min(a, b))},
    {"fmax", KERNEL(std::isnan(a) || b > a ? b : a)},
    {"fmin", KERNEL(std::isnan(a) || b < a ? b : a)},
    {"either_max", KERNEL((up ? std::isnan(a) : std::isnan(b)) || b > a ? b : a)},
    {"either_min", KERNEL((up ? std::isnan(a) : std::isnan(b)) || b < a ? b : a)},
    {"less", KERNEL(a < b)},
    {"less_equal", KERNEL(a <= b)},
    {"equal", KERNEL(a == b)},
    {"not_equal", KERNEL(a != b)},
    {"is_nan", KERNEL(std::isnan(a))},
    {"is_inf", KERNEL(std::isinf(a))},
    {"logical_not", KERNEL(a == 0)},
};

#undef TRUTH
#undef KERNEL

const ref::IntervalStep& step_named(std::string_view name) {
  return *std::ranges::find(ref::interval_steps(), name, &ref::IntervalStep::name);
}

// Beside a NaN, an element takes the loop that handles every value, and not the one that vectorizes.
Interval step_range(std::string_view name, const Interval& a, const Interval& b = {}, const Interval& c = {},
                    bool beside_nan = false) {
  const auto pair = [](const Interval& x) { return std::array{ref::pack(x), ref::pack(ref::kMustBeNan)}; };
  const std::array operands{pair(a), pair(b), pair(c)};
  std::array<ref::PackedInterval, 2> results{};
  step_named(name).run({operands[0].data(), operands[1].data(), operands[2].data()},
                       std::span(results).first(beside_nan ? 2 : 1));
  return ref::unpack(results[0]);
}

struct Operands {
  explicit Operands(Rng& rng)
      : a(any_f32(rng)), b(any_f32(rng)), x(any_interval_around(a, rng)), y(any_interval_around(b, rng)) {}

  void require_held(std::string_view name, float (*kernel)(float, float, bool), bool up,
                    bool may_flush = true) const {
    const Interval range = step_range(name, x, y);
    for (const float result :
         {kernel(a, b, up),
          may_flush ? flushed_f32(kernel(flushed_f32(a), flushed_f32(b), up)) : kernel(a, b, up)}) {
      if (!range.holds(result)) RC_FAIL(describe(name, range) + " lacks " + spelled(only(result)));
    }
  }

  std::string describe(std::string_view name, const Interval& range) const {
    return std::string(name) + " of " + spelled(only(a)) + " in " + spelled(x) + " and " + spelled(only(b)) +
           " in " + spelled(y) + " is " + spelled(range);
  }

  float a;
  float b;
  Interval x;
  Interval y;
};

RC_GTEST_PROP(IntervalSteps, HoldTheTrueValue, ()) {
  Rng rng = any_rng();
  for (const StepLaw& law : kStepLaws) {
    const Operands operands(rng);
    const auto [a, b, x, y] = operands;
    if (!std::isfinite(a) || !std::isfinite(b) || std::isnan(law.kernels[0](a, b, false))) continue;
    if (a == 0 || b == 0 || (a == -1 && law.name == "log1p")) continue;  // Poles, which the next law has.
    const Wide truth = law.truth(a, b);
    const Interval range = step_range(law.name, x, y);
    const Wide own_error = ldexp(abs(truth), -300);
    if (!(range.low <= truth + own_error && truth - own_error <= range.high))
      RC_FAIL(operands.describe(law.name, range));
  }
}

RC_GTEST_PROP(IntervalSteps, HoldWhatHonestCodeGives, ()) {
  Rng rng = any_rng();
  for (int trial = 0; trial < 20; ++trial) {
    const Operands operands(rng);
    for (const StepLaw& law : kStepLaws) {
      for (const auto kernel : law.kernels) operands.require_held(law.name, kernel, rng.one_in(2));
    }
    for (const auto& [name, kernel] : kExactSteps)
      operands.require_held(name, kernel, rng.one_in(2), name != "copy");
  }
}

RC_GTEST_PROP(IntervalSteps, AreNoWiderThanStated, ()) {
  Rng rng = any_rng();
  const auto moderate = [&] {
    return static_cast<float>(std::exp2(rng.below(1 << 20) * 0x1p-20 * 6 - 3) * rng.pick({1, -1}));
  };
  const float a = moderate();
  const float b = moderate();
  for (const StepLaw& law : kStepLaws) {
    const Interval range = step_range(law.name, only(a), only(b));
    RC_ASSERT(range.holds_nan() == std::isnan(law.kernels[0](a, b, false)));
    if (range.must_be_nan()) continue;
    const double middle = (range.low + range.high) / 2;
    const double radius =
        law.relative * ref::kUnitRoundoff * (std::fabs(middle) + law.absolute) + law.absolute;
    if (!(range.high - middle <= radius * 1.001)) RC_FAIL(std::string(law.name) + " is " + spelled(range));
  }
  for (const auto& [name, kernel] : kExactSteps)
    RC_ASSERT(step_range(name, only(a), only(b)).is(kernel(a, b, false)));
}

RC_GTEST_PROP(IntervalSteps, AreTheSameInBothLoops, ()) {
  Rng rng = any_rng();
  for (int trial = 0; trial < 20; ++trial) {
    const Operands operands(rng);
    const auto [a, b, x, y] = operands;
    for (const ref::IntervalStep& step : ref::interval_steps()) {
      const Interval range = step_range(step.name, x, y, x);
      if (!is_same_interval(range, step_range(step.name, x, y, x, true)))
        RC_FAIL(operands.describe(step.name, range));
    }
  }
}

RC_GTEST_PROP(IntervalSteps, HoldAFusedOrRegroupedProduct, ()) {
  Rng rng = any_rng();
  const auto draw = [&] {
    return static_cast<float>(round_to(*rng.pick({&formats::f32, &formats::bf16}), rng.normal()));
  };
  const float a = draw();
  const float b = draw();
  const float c = rng.one_in(2) ? draw() : -(a * b);
  const Interval product = step_range("multiply", only(a), only(b));
  RC_ASSERT(step_range("add", product, only(c)).holds(std::fma(a, b, c)));
  RC_ASSERT(step_range("multiply", product, only(c)).holds(a * (b * c)));
}

RC_GTEST_PROP(IntervalSteps, ChooseClampAndWiden, ()) {
  Rng rng = any_rng();
  const auto [a, b, x, y] = Operands(rng);
  const auto [c, d, z, w] = Operands(rng);
  RC_ASSERT(step_range("select", z, x, y).holds(c != 0 ? a : b));
  RC_ASSERT(step_range("clamp", x, y, z)
                .holds(std::isnan(a) || std::isunordered(b, c) ? NAN : std::min(std::max(a, b), c)));
  RC_ASSERT(step_range("hull", x, y).holds(a) && step_range("hull", x, y).holds(b));
  RC_ASSERT(step_range("intersect", x, any_interval_around(a, rng)).holds(a));
  RC_ASSERT(step_range("widen", x, only(0x1p-8F), only(0.5F))
                .holds(static_cast<float>(a * (1 - 0x1p-8) + rng.pick({-0.5, 0.5}))));
  if (!std::isnan(a))
    RC_ASSERT(step_range("tf32", x).holds(std::bit_cast<float>(std::bit_cast<Code>(a) >> 13 << 13)));
}

TEST(IntervalSteps, LeaveAnExactStepAlone) {
  EXPECT_TRUE(step_range("add", only(3), only(0.25F)).is(3.25));
  EXPECT_TRUE(step_range("multiply", only(0.1F), only(1)).is(0.1F));
  EXPECT_TRUE(step_range("multiply", {-5, 7}, only(0)).is(0));
  EXPECT_TRUE(step_range("divide", only(0.1F), only(-4)).is(-0.025F));
  EXPECT_FALSE(step_range("divide", only(6), only(3)).is(2));
  EXPECT_TRUE(step_range("divide_ieee", only(6), only(3)).is(2));
  EXPECT_TRUE(step_range("pow", only(10000), only(0)).is(1));
  EXPECT_TRUE(step_range("pow", only(2), only(-7)).is(0x1p-7));
  EXPECT_TRUE(step_range("exp", only(0)).is(1));
  EXPECT_TRUE(step_range("exp", only(-INFINITY)).is(0));
  EXPECT_TRUE(step_range("tf32", only(1 + 0x1p-10F)).is(1 + 0x1p-10));
  EXPECT_TRUE(step_range("select", only(1), only(2), ref::kAnyValue).is(2));
  EXPECT_TRUE(step_range("multiply", only(0), only(INFINITY)).must_be_nan());
  EXPECT_TRUE(step_range("subtract", only(INFINITY), only(INFINITY)).must_be_nan());
  EXPECT_TRUE(is_same_interval(step_range("less", {0, 2}, only(1)), {0, 1}));
}

RC_GTEST_PROP(Intervals, PackWithNoLoss, ()) {
  Rng rng = any_rng();
  const Interval x = Operands(rng).x;
  RC_ASSERT(is_same_interval(ref::unpack(ref::pack(x)), x));
}

RC_GTEST_PROP(Intervals, EncloseANumberInItsNeighbours, ()) {
  Rng rng = any_rng();
  const double value = rng.normal() * pow2(rng.between(-160, 135));
  const Interval x = ref::unpack(ref::pack(ref::enclose(value)));
  RC_ASSERT(x.holds(value) && x.high <= std::nextafter(static_cast<float>(x.low), INFINITY));
}

RC_GTEST_PROP(Intervals, RoundAsEachOfTheirValuesDoes, ()) {
  Rng rng = any_rng();
  const Format& format = *all_formats()[rng.below(std::ssize(all_formats()))];
  const bool is_floating = format.kind == Format::Kind::floating;
  const float value =
      is_floating && rng.one_in(2) ? static_cast<float>(any_finite_near(format)) : any_f32(rng);
  const Interval x = any_interval_around(value, rng);
  const Overflow overflow = rng.pick({Overflow::saturate, Overflow::special});
  const ref::IntervalCast cast{&format, rng.one_in(2), overflow == Overflow::saturate,
                               overflow == Overflow::special};
  RC_ASSERT(cast(x).holds(decode(format, encode(format, value, overflow))));
  RC_ASSERT(!cast.is_optional || cast(x).holds(value));
  std::array packed{ref::pack(x)};
  cast.in_place(packed);
  RC_ASSERT(is_same_interval(ref::unpack(packed[0]), ref::unpack(ref::pack(cast(x)))));
  if (is_floating && std::isfinite(value)) {
    const auto nearest = static_cast<double>(ExactFormat(format.name).saturated(std::fabs(value)));
    RC_ASSERT(ref::rounded(only(value), format, Overflow::saturate).is(std::copysign(nearest, value)));
  }
}

}  // namespace
}  // namespace lastbit::laws
