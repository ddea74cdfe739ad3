// What cuda_fp16.h and cuda_bf16.h have in common. Each operation is done in double and rounded once more,
// which for so few bits is the same as rounding once.
#pragma once

#include "math_intrinsics.h"

namespace lb::emu {

template <const Binary& Format>
struct Raw16 {
  unsigned short x;
};

template <const Binary& Format>
struct alignas(4) Raw16x2 {
  unsigned short x, y;
};

#define LB_EMULATOR_OPERATORS(define) define(+) define(-) define(*) define(/)

// Templates, so that the type stays trivial to copy.
#define LB_EMULATOR_VOLATILE_COPIES(T, Bits)                                          \
  template <class = void>                                                             \
  T(const volatile T& other) {                                                        \
    *this = other;                                                                    \
  }                                                                                   \
  template <class = void>                                                             \
  T& operator=(const volatile T& other) {                                             \
    *reinterpret_cast<Bits*>(this) = *reinterpret_cast<const volatile Bits*>(&other); \
    return *this;                                                                     \
  }                                                                                   \
  template <class = void>                                                             \
  void operator=(T other) volatile {                                                  \
    *reinterpret_cast<volatile Bits*>(this) = __builtin_bit_cast(Bits, other);        \
  }

// NOLINTBEGIN(google-explicit-constructor): as in CUDA.
template <const Binary& Format>
class Float16 {
 public:
  Float16() = default;
  constexpr Float16(Raw16<Format> raw) : bits_(raw.x) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  Float16(Number value, cudaRoundMode mode = cudaRoundNearest)
      : bits_(encode(Format, number_to_odd(value), mode)) {}
  template <const Binary& Other>
  explicit Float16(Float16<Other> value) : Float16(static_cast<float>(value)) {}

  LB_EMULATOR_VOLATILE_COPIES(Float16, unsigned short)

  operator Raw16<Format>() const { return {bits_}; }
  operator float() const { return decode(Format, bits_); }
  operator float() const volatile { return decode(Format, bits_); }

#define LB_EMULATOR_ARITHMETIC(op)                                                  \
  friend Float16 operator op(Float16 a, Float16 b) { return a.wide() op b.wide(); } \
  friend Float16& operator op##=(Float16 & a, Float16 b) { return a = a op b; }
  LB_EMULATOR_OPERATORS(LB_EMULATOR_ARITHMETIC)
#undef LB_EMULATOR_ARITHMETIC
  friend Float16 operator-(Float16 a) { return -a.wide(); }

  double wide() const { return decode(Format, bits_); }

 private:
  unsigned short bits_;
};

template <const Binary& Format>
struct alignas(4) Float16x2 {
  Float16<Format> x, y;

  Float16x2() = default;
  Float16x2(Float16<Format> low, Float16<Format> high) : x(low), y(high) {}
  Float16x2(Raw16x2<Format> raw) : x(Raw16<Format>{raw.x}), y(Raw16<Format>{raw.y}) {}
  LB_EMULATOR_VOLATILE_COPIES(Float16x2, unsigned)
  operator Raw16x2<Format>() const { return __builtin_bit_cast(Raw16x2<Format>, *this); }

#define LB_EMULATOR_ARITHMETIC(op)                                                            \
  friend Float16x2 operator op(Float16x2 a, Float16x2 b) { return {a.x op b.x, a.y op b.y}; } \
  friend Float16x2& operator op##=(Float16x2 & a, Float16x2 b) { return a = a op b; }
  LB_EMULATOR_OPERATORS(LB_EMULATOR_ARITHMETIC)
#undef LB_EMULATOR_ARITHMETIC
  friend Float16x2 operator-(Float16x2 a) { return {-a.x, -a.y}; }
};
// NOLINTEND(google-explicit-constructor)

#undef LB_EMULATOR_OPERATORS
#undef LB_EMULATOR_VOLATILE_COPIES

}  // namespace lb::emu

// A function of one value, and its twin for a pair.
#define LB_EMULATOR_UNARY(T, name, paired, result) \
  inline T name(T value) {                         \
    const double a = value.wide();                 \
    return result;                                 \
  }                                                \
  inline T##2 paired(T##2 a) { return {name(a.x), name(a.y)}; }

#define LB_EMULATOR_BINARY(T, name, paired, result)   \
  inline T name(T first, T second) {                  \
    const double a = first.wide(), b = second.wide(); \
    return result;                                    \
  }                                                   \
  inline T##2 paired(T##2 a, T##2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }

#define LB_EMULATOR_COMPARISON(T, name, op)                                                        \
  inline bool __h##name(T a, T b) { return a.wide() op b.wide(); }                                 \
  inline bool __hb##name##2(T##2 a, T##2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
  inline T##2 __h##name##2(T##2 a, T##2 b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }

#define LB_EMULATOR_CONVERSIONS(suffix, mode, T, name)                                                    \
  inline T __float2##name##_##suffix(float a) { return {a, mode}; }                                       \
  inline T __int2##name##_##suffix(int a) { return {a, mode}; }                                           \
  inline T __uint2##name##_##suffix(unsigned a) { return {a, mode}; }                                     \
  inline T __short2##name##_##suffix(short a) { return {a, mode}; }                                       \
  inline int __##name##2int_##suffix(T a) { return lb::emu::to_integer<int>(a.wide(), mode); }            \
  inline unsigned __##name##2uint_##suffix(T a) { return lb::emu::to_integer<unsigned>(a.wide(), mode); } \
  inline short __##name##2short_##suffix(T a) { return lb::emu::to_integer<short>(a.wide(), mode); }

// T is __half or __nv_bfloat16, and `name` is how function names spell it.
#define LB_EMULATOR_SIXTEEN_BITS(T, name)                                                                \
  LB_EMULATOR_EACH_ROUNDING(LB_EMULATOR_CONVERSIONS, T, name)                                            \
  inline T __float2##name(float a) { return a; }                                                         \
  inline T __double2##name(double a) { return a; }                                                       \
  inline float __##name##2float(T a) { return a; }                                                       \
  inline short __##name##_as_short(T a) { return __builtin_bit_cast(short, a); }                         \
  inline unsigned short __##name##_as_ushort(T a) { return __builtin_bit_cast(unsigned short, a); }      \
  inline T __short_as_##name(short a) { return __builtin_bit_cast(T, a); }                               \
  inline T __ushort_as_##name(unsigned short a) { return __builtin_bit_cast(T, a); }                     \
  inline T##2 make_##name##2(T a, T b) { return {a, b}; }                                                \
  inline T##2 __halves2##name##2(T a, T b) { return {a, b}; }                                            \
  inline T##2 __##name##2##name##2(T a) { return {a, a}; }                                               \
  inline T##2 __float2##name##2_rn(float a) { return {a, a}; }                                           \
  inline T##2 __floats2##name##2_rn(float a, float b) { return {a, b}; }                                 \
  inline T##2 __float22##name##2_rn(float2 a) { return {a.x, a.y}; }                                     \
  inline float2 __##name##22float2(T##2 a) { return {a.x, a.y}; }                                        \
  inline T __low2##name(T##2 a) { return a.x; }                                                          \
  inline T __high2##name(T##2 a) { return a.y; }                                                         \
  inline float __low2float(T##2 a) { return a.x; }                                                       \
  inline float __high2float(T##2 a) { return a.y; }                                                      \
  inline T##2 __low2##name##2(T##2 a) { return {a.x, a.x}; }                                             \
  inline T##2 __high2##name##2(T##2 a) { return {a.y, a.y}; }                                            \
  inline T##2 __lows2##name##2(T##2 a, T##2 b) { return {a.x, b.x}; }                                    \
  inline T##2 __highs2##name##2(T##2 a, T##2 b) { return {a.y, b.y}; }                                   \
  inline T##2 __lowhigh2highlow(T##2 a) { return {a.y, a.x}; }                                           \
  inline bool __hisnan(T a) { return std::isnan(a.wide()); }                                             \
  inline int __hisinf(T a) { return std::isinf(a.wide()) ? (a.wide() < 0 ? -1 : 1) : 0; }                \
  inline T __hfma(T a, T b, T c) { return lb::emu::sum_to_odd(a.wide() * b.wide(), c.wide()); }          \
  inline T##2 __hfma2(T##2 a, T##2 b, T##2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  LB_EMULATOR_BINARY(T, __hadd, __hadd2, a + b)                                                          \
  LB_EMULATOR_BINARY(T, __hadd_rn, __hadd2_rn, a + b)                                                    \
  LB_EMULATOR_BINARY(T, __hsub, __hsub2, a - b)                                                          \
  LB_EMULATOR_BINARY(T, __hsub_rn, __hsub2_rn, a - b)                                                    \
  LB_EMULATOR_BINARY(T, __hmul, __hmul2, (a * b))                                                        \
  LB_EMULATOR_BINARY(T, __hmul_rn, __hmul2_rn, (a * b))                                                  \
  LB_EMULATOR_BINARY(T, __hdiv, __h2div, a / b)                                                          \
  LB_EMULATOR_BINARY(T, __hmax, __hmax2, fmax(a, b))                                                     \
  LB_EMULATOR_BINARY(T, __hmin, __hmin2, fmin(a, b))                                                     \
  LB_EMULATOR_BINARY(T, __hmax_nan, __hmax2_nan, std::isunordered(a, b) ? NAN : fmax(a, b))              \
  LB_EMULATOR_BINARY(T, __hmin_nan, __hmin2_nan, std::isunordered(a, b) ? NAN : fmin(a, b))              \
  LB_EMULATOR_UNARY(T, __hneg, __hneg2, -a)                                                              \
  LB_EMULATOR_UNARY(T, __habs, __habs2, std::fabs(a))                                                    \
  LB_EMULATOR_UNARY(T, hrcp, h2rcp, 1 / a)                                                               \
  LB_EMULATOR_UNARY(T, hsqrt, h2sqrt, std::sqrt(a))                                                      \
  LB_EMULATOR_UNARY(T, hrsqrt, h2rsqrt, rsqrt(a))                                                        \
  LB_EMULATOR_UNARY(T, hexp, h2exp, std::exp(a))                                                         \
  LB_EMULATOR_UNARY(T, hexp2, h2exp2, std::exp2(a))                                                      \
  LB_EMULATOR_UNARY(T, hlog, h2log, std::log(a))                                                         \
  LB_EMULATOR_UNARY(T, hlog2, h2log2, std::log2(a))                                                      \
  LB_EMULATOR_UNARY(T, htanh, h2tanh, std::tanh(a))                                                      \
  LB_EMULATOR_UNARY(T, hrint, h2rint, std::nearbyint(a))                                                 \
  LB_EMULATOR_UNARY(T, htrunc, h2trunc, std::trunc(a))                                                   \
  LB_EMULATOR_UNARY(T, hfloor, h2floor, std::floor(a))                                                   \
  LB_EMULATOR_UNARY(T, hceil, h2ceil, std::ceil(a))                                                      \
  LB_EMULATOR_COMPARISON(T, eq, ==)                                                                      \
  LB_EMULATOR_COMPARISON(T, neu, !=)                                                                     \
  LB_EMULATOR_COMPARISON(T, lt, <)                                                                       \
  LB_EMULATOR_COMPARISON(T, le, <=)                                                                      \
  LB_EMULATOR_COMPARISON(T, gt, >)                                                                       \
  LB_EMULATOR_COMPARISON(T, ge, >=)                                                                      \
  inline bool __hne(T a, T b) { return __hlt(a, b) || __hgt(a, b); }
