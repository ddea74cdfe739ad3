// CUDA's arithmetic beyond <math.h>. An approximate intrinsic is given its exact value, rounded.
#pragma once

#include <algorithm>

#include "cuda.h"
#include "rounding.h"

namespace lb::emu {

inline float round_float(double value, cudaRoundMode mode) {
  return mode == cudaRoundNearest ? static_cast<float>(value) : __uint_as_float(encode(kFloat, value, mode));
}

// Beside an integer, a float is promoted as <cmath> promotes it.
template <class A, class B>
using Real =
    std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, decltype(std::fmax(A{}, B{}))>;

template <class A, class B>
using Common = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, decltype(A{} + B{})>;

}  // namespace lb::emu

inline float lb_fmaxf(float a, float b) { return lb::emu::larger(a, b); }
inline float lb_fminf(float a, float b) { return lb::emu::smaller(a, b); }
template <class A, class B>
lb::emu::Real<A, B> lb_fmax(A a, B b) {
  return lb::emu::larger<lb::emu::Real<A, B>>(a, b);
}
template <class A, class B>
lb::emu::Real<A, B> lb_fmin(A a, B b) {
  return lb::emu::smaller<lb::emu::Real<A, B>>(a, b);
}
// So that std::fmaxf follows the macros.
namespace std {
using ::lb_fmax, ::lb_fmaxf, ::lb_fmin, ::lb_fminf;
}
#define fmaxf lb_fmaxf
#define fminf lb_fminf
#define fmax lb_fmax
#define fmin lb_fmin

template <class A, class B>
lb::emu::Common<A, B> max(A a, B b) {
  using T = lb::emu::Common<A, B>;
  if constexpr (std::is_floating_point_v<T>) return lb::emu::larger<T>(a, b);
  return std::max<T>(a, b);
}
template <class A, class B>
lb::emu::Common<A, B> min(A a, B b) {
  using T = lb::emu::Common<A, B>;
  if constexpr (std::is_floating_point_v<T>) return lb::emu::smaller<T>(a, b);
  return std::min<T>(a, b);
}

// A double holds a product of floats, and is never so near a float as to spoil a quotient or a root.
#define LB_EMULATOR_ROUNDED(suffix, mode, round)                                                             \
  inline float __fadd_##suffix(float a, float b) { return round(lb::emu::sum_to_odd(a, b, mode), mode); }    \
  inline float __fsub_##suffix(float a, float b) { return __fadd_##suffix(a, -b); }                          \
  inline float __fmul_##suffix(float a, float b) { return round(double{a} * b, mode); }                      \
  inline float __fdiv_##suffix(float a, float b) { return round(double{a} / b, mode); }                      \
  inline float __frcp_##suffix(float a) { return round(1.0 / a, mode); }                                     \
  inline float __fsqrt_##suffix(float a) { return round(std::sqrt(double{a}), mode); }                       \
  inline float __fmaf_##suffix(float a, float b, float c) {                                                  \
    return round(lb::emu::sum_to_odd(double{a} * b, c, mode), mode);                                         \
  }                                                                                                          \
  inline float __double2float_##suffix(double a) { return round(a, mode); }                                  \
  inline float __int2float_##suffix(int a) { return round(a, mode); }                                        \
  inline float __uint2float_##suffix(unsigned a) { return round(a, mode); }                                  \
  inline float __ll2float_##suffix(long long a) { return round(lb::emu::number_to_odd(a), mode); }           \
  inline float __ull2float_##suffix(unsigned long long a) { return round(lb::emu::number_to_odd(a), mode); } \
  inline int __float2int_##suffix(float a) { return lb::emu::to_integer<int>(a, mode); }                     \
  inline unsigned __float2uint_##suffix(float a) { return lb::emu::to_integer<unsigned>(a, mode); }          \
  inline long long __float2ll_##suffix(float a) { return lb::emu::to_integer<long long>(a, mode); }          \
  inline unsigned long long __float2ull_##suffix(float a) {                                                  \
    return lb::emu::to_integer<unsigned long long>(a, mode);                                                 \
  }

LB_EMULATOR_EACH_ROUNDING(LB_EMULATOR_ROUNDED, lb::emu::round_float)
#undef LB_EMULATOR_ROUNDED

inline float __saturatef(float a) { return a >= 1 ? 1 : a > 0 ? a : 0; }
inline float rsqrtf(float a) { return static_cast<float>(1 / std::sqrt(double{a})); }
inline double rsqrt(double a) { return 1 / std::sqrt(a); }
inline float __frsqrt_rn(float a) { return rsqrtf(a); }
inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float normcdff(float a) { return static_cast<float>(std::erfc(-a * M_SQRT1_2) / 2); }

// The C library declares these names, and does not define them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __sincosf sincosf
#define __tanf tanf
#define __tanhf tanhf

inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

inline int __clzll(long long value) { return value == 0 ? 64 : __builtin_clzll(value); }
inline int __popcll(unsigned long long value) { return __builtin_popcountll(value); }
inline int __ffs(int value) { return __builtin_ffs(value); }
inline int __ffsll(long long value) { return __builtin_ffsll(value); }
inline int __mulhi(int a, int b) { return static_cast<int>(std::int64_t{a} * b >> 32); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((std::uint64_t{high} << 32 | low) << (shift & 31) >> 32);
}
inline unsigned __brev(unsigned value) {
  unsigned reversed = 0;
  for (int i = 0; i < 32; ++i) reversed |= (value >> i & 1) << (31 - i);
  return reversed;
}
