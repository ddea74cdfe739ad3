// The approximate functions of interval_arithmetic.h. Each error covers CUDA's library, its fast intrinsics,
// and the usual ways to build the function from them. The doubles' own errors are 2^29 times smaller.
#include <numbers>

#include "reference/interval_arithmetic.h"
#include "reference/interval_outward.h"

namespace lastbit::ref::interval {
namespace {

constexpr double kLibraryError = 6;          // 3 ulp, in units of u.
constexpr double kIntrinsicError = 0x1p-21;  // Absolute: __logf near 1, and __sinf and __cosf within pi.
constexpr double kTanhApproxError = 0x1p-11;

// A true value, and how far from it a kernel's may be: `error` u of it, and `absolute`.
struct Estimate {
  double value;
  double error;
  double absolute = 0;

  double low() const {
    const double least = value - absolute;
    return std::isinf(least) ? least : outward::below(least, error, least == 0);
  }
  double high() const { return -Estimate{-value, error, absolute}.low(); }
  Interval range() const { return {low(), high()}; }
};

// For a function that rises, as both of its error's bounds do.
template <class Function>
Interval rising(const Interval& operand, Function function) {
  if (operand.must_be_nan()) return kMustBeNan;
  const Interval x = outward::flushable(operand);
  const Estimate first = function(x.low);
  return {first.low(), (x.low == x.high ? first : function(x.high)).high(), x.may_be_nan};
}

// The part of `operand` from `least` on. The rest gives NaN.
Interval from(double least, const Interval& operand) {
  const Interval x = outward::flushable(operand);
  if (!(x.high >= least)) return kMustBeNan;
  return {std::max(x.low, least), x.high, x.may_be_nan || x.low < least};
}

// An exponent that is far outside f32's range, but not outside a double's.
double tamed(double exponent) {
  return std::isinf(exponent) ? exponent : std::clamp(exponent, -200.0, 200.0);
}

// __expf errs by 2 + 1.173 |x| ulp, since it rounds x log2(e).
double exp_error(double x) { return 4 + 3 * std::min(std::fabs(x), 200.0); }

bool is_whole(const Interval& x) { return x.is(std::floor(x.low)) && std::isfinite(x.low); }

Interval power_of_two(double exponent) { return Estimate{std::exp2(tamed(exponent)), 1}.range(); }

// Exact if it is a normal f32 value.
Interval whole_power_of_two(double exponent) {
  if (exponent < formats::f32.emin() || exponent > formats::f32.emax()) return power_of_two(exponent);
  return enclose(pow2(static_cast<int>(exponent)));
}

// Also as exp2(exponent * log2(base)), where the logarithm errs by 2^-22 near 1.
Interval power_of_magnitude(double base, double exponent) {
  double value = std::pow(base, exponent);
  if (base != 0 && std::isfinite(base) && std::isfinite(exponent))
    value = std::clamp(value, 0x1p-200, 0x1p200);
  if (value == 0 || std::isinf(value) || std::isinf(exponent)) return {value, value};
  const double logarithm_error = (6 * std::fabs(std::log(value)) + 3 * std::fabs(exponent)) * kUnitRoundoff;
  const double factor = std::exp(std::min(logarithm_error, 300.0));
  return {Estimate{value / factor, 8}.low(), Estimate{value * factor, 8}.high()};
}

// It is monotonic in each operand, so the corners decide.
Interval power_of_magnitudes(const Interval& base, const Interval& exponent) {
  Interval result = power_of_magnitude(std::fabs(base.low), exponent.low);
  const auto include = [&](double b, double e) {
    result = hull(result, power_of_magnitude(std::fabs(b), e));
  };
  if (base.high != base.low) include(base.high, exponent.low);
  if (exponent.high != exponent.low) {
    include(base.low, exponent.high);
    include(base.high, exponent.high);
  }
  return result;
}

// For a base of -0 or less.
Interval power_of_negative(const Interval& base, const Interval& exponent) {
  const Interval magnitude = power_of_magnitudes(base, exponent);
  if (is_whole(exponent)) return std::fmod(exponent.low, 2) == 0 ? magnitude : negate(magnitude);
  if (std::ceil(exponent.low) <= exponent.high)
    return or_nan(hull(magnitude, negate(magnitude)), base.low < 0);
  if (base.low == 0) return magnitude;
  return base.high == 0 || std::isinf(base.low) ? or_nan(magnitude) : kMustBeNan;
}

// A wave that is 1 at `crest` half turns.
template <class Function>
Interval wave(const Interval& operand, double crest, Function function) {
  if (operand.must_be_nan() || operand.must_be_inf()) return kMustBeNan;
  const Interval x = outward::flushable(operand);
  Interval values{-1, 1};
  if (x.high - x.low < 2 * std::numbers::pi) {
    const auto passes = [&](double half_turns) {
      const auto turns = [&](double end) { return (end * std::numbers::inv_pi - half_turns) / 2; };
      return x.low < x.high && std::ceil(turns(x.low)) <= turns(x.high);
    };
    const double first = function(x.low);
    const double last = x.low == x.high ? first : function(x.high);
    values = {passes(crest + 1) ? -1 : std::min(first, last), passes(crest) ? 1 : std::max(first, last)};
  }
  return {Estimate{values.low, 4, kIntrinsicError}.low(), Estimate{values.high, 4, kIntrinsicError}.high(),
          x.may_be_nan || x.holds_inf()};
}

// The absolute error is that of 2 sigmoid(2x) - 1, and of (e - 1) / (e + 1).
Estimate tanh_of(double x) { return {std::tanh(x), 8, kIntrinsicError}; }

// 1 / (1 + exp(-x)), or e / (1 + e). The exponential's error counts by 1 - s.
Estimate sigmoid_of(double x) {
  const double value = 1 / (1 + std::exp(-tamed(x)));
  return {value, (1 - value) * exp_error(x) + outward::kSumError + outward::kQuotientError + 1};
}

}  // namespace

Interval sqrt(const Interval& x) {
  return rising(from(0, x), [](double end) { return Estimate{std::sqrt(end), kLibraryError}; });
}

Interval rsqrt(const Interval& x) {
  // -0 gives -Inf. A low end of +0 comes of squares, magnitudes and underflow, and is taken at its word.
  const Interval domain = from(0, x);
  if (domain.low == 0 && std::signbit(x.low)) return {-kInfinity, kInfinity, domain.may_be_nan};
  return negate(
      rising(domain, [](double end) { return Estimate{-1 / std::sqrt(std::fabs(end)), kLibraryError}; }));
}

Interval exp(const Interval& x) {
  if (x.is(0)) return {1, 1};
  return rising(x, [](double end) { return Estimate{std::exp(tamed(end)), exp_error(end)}; });
}

Interval exp2(const Interval& x) {
  if (is_whole(x)) return whole_power_of_two(x.low);
  return rising(x, [](double end) { return Estimate{std::exp2(tamed(end)), exp_error(end)}; });
}

Interval expm1(const Interval& x) {
  return rising(x, [](double end) { return Estimate{std::expm1(tamed(end)), kLibraryError}; });
}

Interval log(const Interval& x) {
  return rising(from(0, x),
                [](double end) { return Estimate{std::log(end), kLibraryError, kIntrinsicError}; });
}

// Also as log(x) * log2(e).
Interval log2(const Interval& x) {
  return rising(from(0, x), [](double end) {
    return Estimate{std::log2(end), kLibraryError + outward::kProductError,
                    kIntrinsicError * std::numbers::log2e};
  });
}

Interval log1p(const Interval& x) {
  return rising(from(-1, x), [](double end) { return Estimate{std::log1p(end), kLibraryError}; });
}

Interval pow(const Interval& base, const Interval& exponent) {
  if (exponent.is(0) || base.is(1)) return {1, 1};
  const Interval b = outward::flushable(base);
  const Interval e = outward::flushable(exponent);
  if (b.low > 0 && std::isfinite(b.low) && b.is(outward::binade(b.low)) && is_whole(e))
    return whole_power_of_two(floor_log2(b.low) * e.low);

  Interval result = kMustBeNan;
  if (!b.must_be_nan() && !e.must_be_nan()) {
    const Interval numbers{e.low, e.high};
    const auto negative = [&] { return power_of_negative({b.low, std::min(b.high, 0.0)}, numbers); };
    result = b.high < 0 ? negative() : power_of_magnitudes({std::max(b.low, 0.0), b.high}, numbers);
    if (b.holds(0)) result = hull(result, negative());
  }
  // 1 to the power of NaN is 1, and so is NaN to the power of 0.
  if ((e.holds_nan() && b.holds(1)) || (b.holds_nan() && e.holds(0))) result = hull(result, {1, 1});
  // By way of a logarithm, 0 to the power of a flushed exponent is NaN.
  return or_nan(result, b.holds_nan() || e.holds_nan() || (b.holds(0) && e.holds(0)));
}

Interval sin(const Interval& x) {
  return x.is(0) ? x : wave(x, 0.5, [](double end) { return std::sin(end); });
}

Interval cos(const Interval& x) {
  return x.is(0) ? Interval{1, 1} : wave(x, 0, [](double end) { return std::cos(end); });
}

// The absolute error is that of Abramowitz and Stegun's 7.1.26 in f32, which PyTorch uses on a CPU.
Interval erf(const Interval& x) {
  return rising(x, [](double end) { return Estimate{std::erf(end), kLibraryError, 0x1p-20}; });
}

Interval tanh(const Interval& x) { return rising(x, tanh_of); }

Interval tanh_approx(const Interval& x) {
  return rising(x, [](double end) {
    Estimate estimate = tanh_of(end);
    estimate.error += kTanhApproxError / kUnitRoundoff;
    return estimate;
  });
}

Interval sigmoid(const Interval& x) { return rising(x, sigmoid_of); }

// The sigmoid is (1 + tanh) / 2. The second term covers every f32 rounding, ex2.approx and rcp.approx.
double approximate_sigmoid_error(double value) {
  return kTanhApproxError / 2 * std::fabs(2 * value - 1) + 0x1p-20;
}

Interval sigmoid_approx(const Interval& x) {
  return rising(x, [](double end) {
    const double value = sigmoid_of(end).value;
    return Estimate{value, 1, approximate_sigmoid_error(value)};
  });
}

}  // namespace lastbit::ref::interval
