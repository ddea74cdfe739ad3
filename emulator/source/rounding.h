// Rounds to any binary format, for the conversions of CUDA's headers. The reference has its own.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

namespace lb::emu {

struct Binary {
  int exponent_bits;
  int fraction_bits;
  int bias;
  std::uint32_t largest;   // The code of the largest finite value.
  std::uint32_t overflow;  // What lies beyond it: Inf, or failing that NaN, or failing that `largest`.
  std::uint32_t nan;
  bool saturates_infinity = true;

  constexpr std::uint32_t sign() const { return std::uint32_t{1} << (exponent_bits + fraction_bits); }
  constexpr bool has_minus_zero() const { return nan != sign(); }
};

inline constexpr Binary kFloat{8, 23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FFFFFFF};
inline constexpr Binary kHalf{5, 10, 15, 0x7BFF, 0x7C00, 0x7FFF};
inline constexpr Binary kBfloat16{8, 7, 127, 0x7F7F, 0x7F80, 0x7FFF};
inline constexpr Binary kE4m3{4, 3, 7, 0x7E, 0x7F, 0x7F};
inline constexpr Binary kE5m2{5, 2, 15, 0x7B, 0x7C, 0x7F};
inline constexpr Binary kE2m1{2, 1, 1, 7, 7, 7};

inline std::uint32_t encode(Binary format, double value, cudaRoundMode mode = cudaRoundNearest,
                            bool saturate = false) {
  if (std::isnan(value)) return format.nan;
  const auto bits = __builtin_bit_cast(std::uint64_t, value);
  const bool negative = bits >> 63 != 0;
  const int field = static_cast<int>(bits >> 52 & 0x7FF);
  const std::uint64_t significand = (bits & ((1ULL << 52) - 1)) | (field != 0 ? 1ULL << 52 : 0);
  const int exponent = field - 1023 + format.bias;
  const int denormal_shift = exponent >= 1 ? 0 : exponent > -30 ? 1 - exponent : 31;
  const int dropped = 52 - format.fraction_bits + denormal_shift;
  const int shift = dropped < 60 ? dropped : 60;

  const std::uint64_t kept = significand >> shift;
  const std::uint64_t rest = significand - (kept << shift);
  const bool outwards = mode == (negative ? cudaRoundMinInf : cudaRoundPosInf);
  const bool up = mode == cudaRoundNearest ? rest + kept % 2 > 1ULL << (shift - 1) : outwards && rest != 0;
  // The leading bit, and a carry out of the fraction, each add 1 to the exponent.
  std::uint64_t code =
      (static_cast<std::uint64_t>(exponent >= 1 ? exponent - 1 : 0) << format.fraction_bits) + kept + up;
  if (code > format.largest) {
    const bool stops = std::isinf(value) ? saturate && format.saturates_infinity
                                         : saturate || (mode != cudaRoundNearest && !outwards);
    code = stops ? format.largest : format.overflow;
  }
  const bool is_signed = negative && (code != 0 || format.has_minus_zero());
  return static_cast<std::uint32_t>(code) | (is_signed ? format.sign() : 0);
}

inline float decode(Binary format, std::uint32_t code) {
  if (code == format.sign() && !format.has_minus_zero()) return NAN;
  const std::uint32_t magnitude = code & (format.sign() - 1);
  const int exponent = static_cast<int>(magnitude >> format.fraction_bits);
  const std::uint32_t fraction = magnitude & ((1U << format.fraction_bits) - 1);
  const auto significand =
      static_cast<float>(exponent == 0 ? fraction : fraction | 1U << format.fraction_bits);
  float value = std::ldexp(significand, (exponent == 0 ? 1 : exponent) - format.bias - format.fraction_bits);
  if (magnitude > format.largest)
    value = magnitude == format.overflow && magnitude != format.nan ? INFINITY : NAN;
  return (code & format.sign()) != 0 ? -value : value;
}

// `rounded` + `error` is some exact value. Of the two doubles around it, the odd one rounds to a narrower
// format as it does.
inline double to_odd(double rounded, long double error) {
  if (error == 0 || !std::isfinite(rounded) || __builtin_bit_cast(std::uint64_t, rounded) % 2 == 1)
    return rounded;
  return std::nextafter(rounded, error > 0 ? HUGE_VAL : -HUGE_VAL);
}

inline double sum_to_odd(double a, double b, cudaRoundMode mode = cudaRoundNearest) {
  const double sum = a + b;
  if (sum == 0 && mode == cudaRoundMinInf) return -(-a - b);  // What cancels is -0 there.
  const double b_part = sum - a;
  return to_odd(sum, (a - (sum - b_part)) + (b - b_part));
}

// A long double holds any 64-bit integer.
template <class Number>
double number_to_odd(Number value) {
  const auto rounded = static_cast<double>(value);
  if constexpr (sizeof(Number) < 8) return rounded;
  return to_odd(rounded, static_cast<long double>(value) - rounded);
}

// As a GPU converts: out of range saturates, and NaN gives 0, or the top bit alone of 64.
template <class Integer>
Integer to_integer(double value, cudaRoundMode mode) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return sizeof(Integer) == 8 ? static_cast<Integer>(1ULL << 63) : 0;
  const double whole = mode == cudaRoundNearest  ? std::nearbyint(value)
                       : mode == cudaRoundZero   ? std::trunc(value)
                       : mode == cudaRoundPosInf ? std::ceil(value)
                                                 : std::floor(value);
  if (whole <= static_cast<double>(Limits::min())) return Limits::min();
  return whole >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<Integer>(whole);
}

// A GPU's maximum ignores a signalling NaN too, and holds +0 larger than -0. The host's need not.
template <class Real>
Real larger(Real a, Real b) {
  return std::isnan(a) || b > a || (b == a && std::signbit(a)) ? b : a;
}

template <class Real>
Real smaller(Real a, Real b) {
  return std::isnan(a) || b < a || (b == a && !std::signbit(a)) ? b : a;
}

}  // namespace lb::emu

// Defines something for each of the suffixes _rn, _rz, _ru and _rd.
#define LB_EMULATOR_EACH_ROUNDING(define, ...)                                     \
  define(rn, cudaRoundNearest, __VA_ARGS__) define(rz, cudaRoundZero, __VA_ARGS__) \
      define(ru, cudaRoundPosInf, __VA_ARGS__) define(rd, cudaRoundMinInf, __VA_ARGS__)
