// Eight lanes at a time, in the compiler's vector types. A float travels as its bits.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "emulator/ptx/types.h"

namespace lb::ptx {

inline constexpr int kWidth = 8;
using Words = u32 __attribute__((vector_size(32)));
using Ints = s32 __attribute__((vector_size(32)));  // Also what a comparison gives: 0 or -1.
using Floats = float __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(32)));  // Four.
using Longs = s64 __attribute__((vector_size(32)));

inline constexpr u32 kSign = 0x80000000;
inline constexpr u32 kInfinity = 0x7F800000;
inline constexpr u32 kNan = 0x7FFFFFFF;  // The only one that f32 arithmetic gives.
inline constexpr u32 kOne = 0x3F800000;
inline constexpr u32 kLeastNormal = 0x00800000;
inline constexpr u32 kFraction = kLeastNormal - 1;

inline Floats floats(Words x) { return std::bit_cast<Floats>(x); }
inline Words words(Floats x) { return std::bit_cast<Words>(x); }
inline Words words(Ints x) { return std::bit_cast<Words>(x); }
inline Ints ints(Words x) { return std::bit_cast<Ints>(x); }
inline Words all(u32 x) { return Words{} + x; }
inline Floats all(float x) { return floats(all(std::bit_cast<u32>(x))); }

inline Words load_words(const u32* from) {
  Words x;
  std::memcpy(&x, from, sizeof x);
  return x;
}
inline void store_words(u32* into, Words x) { std::memcpy(into, &x, sizeof x); }

// Signed, since AVX2 compares only those.
inline Ints magnitude(Words x) { return ints(x & ~kSign); }
inline Ints is_under(Words x, u32 bound) { return magnitude(x) < static_cast<s32>(bound); }
inline Ints is_over(Words x, u32 bound) { return magnitude(x) > static_cast<s32>(bound); }
inline Ints is_nan(Words x) { return is_over(x, kInfinity); }
inline Ints is_negative(Words x) { return ints(x) < 0; }

inline Words canonical(Floats x) {
  return x != x ? all(kNan) : words(x);
}  // NOLINT(misc-redundant-expression)
inline Words flushed(Words x, u32 least_normal = kLeastNormal) {
  return is_under(x, least_normal) ? x & kSign : x;
}
inline Words saturated(Words x) { return floats(x) > 0 ? (floats(x) < 1 ? x : all(kOne)) : Words{}; }
inline Words rectified(Words x) { return is_negative(x) & ~is_nan(x) ? Words{} : x; }

// Of two numbers, or else the one that is a number. -0 is less than +0.
inline Words extremum(bool is_max, Words a, Words b) {
  const auto rank = [](Words x) { return ints(x ^ words(is_negative(x)) >> 1); };
  const Ints a_wins = is_max ? rank(a) > rank(b) : rank(a) < rank(b);
  return canonical(floats(is_nan(b) | (a_wins & ~is_nan(a)) ? a : b));
}

inline Floats fused(Floats a, Floats b, Floats c) {
#ifdef __AVX2__
  return _mm256_fmadd_ps(a, b, c);
#else
  for (int i = 0; i < kWidth; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
#endif
}

inline Floats root(Floats x) {
#ifdef __AVX2__
  return _mm256_sqrt_ps(x);
#else
  for (int i = 0; i < kWidth; ++i) x[i] = std::sqrt(x[i]);
  return x;
#endif
}

// Lanes 0 to 3, or 4 to 7.
template <class Vector>
Doubles half_of(Vector x, int half) {
  const auto four =
      half == 0 ? __builtin_shufflevector(x, x, 0, 1, 2, 3) : __builtin_shufflevector(x, x, 4, 5, 6, 7);
#ifdef __AVX2__  // GCC 12 would convert two at a time.
  if constexpr (std::is_same_v<Vector, Floats>) return _mm256_cvtps_pd(four);
  if constexpr (std::is_same_v<Vector, Ints>) return _mm256_cvtepi32_pd(std::bit_cast<__m128i>(four));
#endif
  return __builtin_convertvector(four, Doubles);
}

inline Floats joined(Doubles low, Doubles high) {
  using Four = float __attribute__((vector_size(16)));
  return __builtin_shufflevector(__builtin_convertvector(low, Four), __builtin_convertvector(high, Four), 0,
                                 1, 2, 3, 4, 5, 6, 7);
}

inline Doubles truncated(Doubles x) {
#ifdef __AVX2__
  return _mm256_round_pd(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
#else
  for (int i = 0; i < kWidth / 2; ++i) x[i] = std::trunc(x[i]);
  return x;
#endif
}

// Toward zero.
inline Doubles cut_to(int fraction_bits, Doubles x) {
  return std::bit_cast<Doubles>(std::bit_cast<Longs>(x) & -(s64{1} << (52 - fraction_bits)));
}

// As .ftz runs `operation(a, c)`, which must double when a and c do. A result is flushed if it would lie
// under the least normal with an unbounded exponent, even where it rounds up to that as a subnormal.
template <class Operation>
Words flushing(Operation operation, Words a, Words c) {
  const Floats x = floats(flushed(a)), z = floats(flushed(c));
  const Words result = canonical(operation(x, z));
  const Ints is_tiny = is_under(words(operation(x + x, z + z)), 2 * kLeastNormal);
  return is_tiny & ~is_over(result, kLeastNormal) ? result & kSign : flushed(result);
}

inline Words multiply_add(bool ftz, Words a, Words b, Words c) {
  if (!ftz) return canonical(fused(floats(a), floats(b), floats(c)));
  return flushing([&](Floats x, Floats z) { return fused(x, floats(flushed(b)), z); }, a, c);
}

inline Words multiply(bool ftz, Words a, Words b) {
  if (!ftz) return canonical(floats(a) * floats(b));
  return flushing([&](Floats x, Floats) { return x * floats(flushed(b)); }, a, a);
}

}  // namespace lb::ptx
