// Between f32 and the narrower formats, eight lanes at a time. The source emulator's encode() is slower, and
// serves the rarer roundings.
#pragma once

#include "emulator/source/rounding.h"
#include "vectors.h"

namespace lb::ptx {

using emu::Binary;

constexpr Binary format_of(Type type) {
  switch (type) {
    case Type::f16:
    case Type::f16x2: return emu::kHalf;
    case Type::bf16:
    case Type::bf16x2: return emu::kBfloat16;
    case Type::e4m3:
    case Type::e4m3x2: return emu::kE4m3;
    case Type::e5m2:
    case Type::e5m2x2: return emu::kE5m2;
    default: return emu::kFloat;
  }
}

constexpr bool is_f16(Type type) { return type == Type::f16 || type == Type::f16x2; }
constexpr bool is_bf16(Type type) { return type == Type::bf16 || type == Type::bf16x2; }
constexpr bool is_half_pair(Type type) { return type == Type::f16x2 || type == Type::bf16x2; }

constexpr int width_of(Binary format) { return 1 + format.exponent_bits + format.fraction_bits; }

// As the bits of an f32.
constexpr u32 least_normal_of(Binary format) { return static_cast<u32>(128 - format.bias) << 23; }
constexpr u32 spacing_bias(Binary format) {
  return least_normal_of(format) + ((23 - format.fraction_bits) << 23);
}

// Ignores the bits above the code.
[[gnu::always_inline]] inline Words widen(Binary format, Words code) {
  const Words aligned = code << (32 - width_of(format));
  if (format.exponent_bits == 8) return aligned;
  const Words size = code & (format.sign() - 1);
  const Words normal = (size << (23 - format.fraction_bits)) + (least_normal_of(format) - kLeastNormal);
  const Words bias = all(spacing_bias(format));
  const Words subnormal = words(floats(bias + size) - floats(bias));
  const Words finite = ints(size) < 1 << format.fraction_bits ? subnormal : normal;
  const Words special = size == format.overflow && format.overflow != format.nan ? all(kInfinity) : all(kNan);
  return (aligned & kSign) | (is_over(size, format.largest) ? special : finite);
}

// To nearest. The host must round so too.
[[gnu::always_inline]] inline Words narrow(Binary format, Words x, bool saturates = false) {
  const int dropped = 23 - format.fraction_bits;
  const Words size = x & ~kSign, rebiased = size - (least_normal_of(format) - kLeastNormal);
  Words code = (rebiased + ((1U << (dropped - 1)) - 1) + (rebiased >> dropped & 1)) >> dropped;
  if (format.exponent_bits != 8) {
    // At this bias an f32's spacing is that of the format's subnormals, so that adding it rounds.
    const Words bias = all(spacing_bias(format));
    code = is_under(x, least_normal_of(format)) ? words(floats(size) + floats(bias)) - bias : code;
  }
  code = is_over(code, format.largest) ? all(saturates ? format.largest : format.overflow) : code;
  return is_nan(x) ? all(format.nan) : code | (x >> 31 << (width_of(format) - 1));
}

// The f32 that rounds to a narrower format as `sum` + `error` does: of the two around it, the odd one.
inline Words to_odd(const Doubles (&sum)[2], const Doubles (&error)[2]) {
  const Floats nearest = joined(sum[0], sum[1]);
  Words rest[2];
  for (int half = 0; half < 2; ++half)
    rest[half] = std::bit_cast<Words>(sum[half] - half_of(nearest, half) + error[half]);
  const Words upper = __builtin_shufflevector(rest[0], rest[1], 1, 3, 5, 7, 9, 11, 13, 15),
              x = words(nearest);
  const Ints is_inexact = is_over(upper, 0) & is_under(x, kInfinity);
  return is_inexact ? (x - ((upper ^ x) >> 31)) | 1 : x;
}

inline Words fused_to_odd(Floats a, Floats b, Floats c) {
  Doubles sum[2], error[2];
  for (int half = 0; half < 2; ++half) {
    const Doubles product = half_of(a, half) * half_of(b, half), addend = half_of(c, half);
    sum[half] = product + addend;
    const Doubles added = sum[half] - product;
    error[half] = (product - (sum[half] - added)) + (addend - added);
  }
  return to_odd(sum, error);
}

}  // namespace lb::ptx
