// Number formats as data, with one decode and one encode for all of them (docs/reference/ops/cast.md).
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

namespace lastbit {

// The bits of one element, right-aligned.
using Code = std::uint32_t;

enum class Overflow { saturate, special };
enum class Round { up, down, nearest };

struct Format {
  enum class Kind { floating, power_of_two, signed_integer, unsigned_integer };
  enum class Specials {
    none,
    ieee,               // The top exponent holds Inf and the NaNs.
    nan_on_top,         // The all-ones magnitude is NaN, and there is no Inf.
    nan_as_minus_zero,  // FNUZ: no Inf and no -0.
  };

  std::string_view name;
  Kind kind;
  int storage_bits;
  int exponent_bits = 0;
  int fraction_bits = 0;
  int bias = 0;
  Specials specials = Specials::none;
  int code_bits = storage_bits;  // The rest of an element is zeros, or copies of its sign.

  constexpr bool is_integer() const { return kind == Kind::signed_integer || kind == Kind::unsigned_integer; }
  constexpr bool has_nan() const { return specials != Specials::none; }
  constexpr bool has_inf() const { return specials == Specials::ieee; }
  constexpr bool has_minus_zero() const {
    return kind == Kind::floating && specials != Specials::nan_as_minus_zero;
  }

  constexpr Code storage_mask() const { return ~Code{0} >> (32 - code_bits); }
  constexpr Code magnitude_mask() const {
    if (is_integer()) return kind == Kind::signed_integer ? storage_mask() >> 1 : storage_mask();
    return (Code{1} << (exponent_bits + fraction_bits)) - 1;
  }
  constexpr Code sign_bit() const {
    return kind == Kind::floating || kind == Kind::signed_integer ? magnitude_mask() + 1 : 0;
  }

  // The code of M, the largest finite value.
  constexpr Code max_code() const {
    if (specials == Specials::ieee) return magnitude_mask() - (Code{1} << fraction_bits);
    return specials == Specials::nan_on_top ? magnitude_mask() - 1 : magnitude_mask();
  }
  constexpr Code nan_code() const {
    return specials == Specials::nan_as_minus_zero ? sign_bit() : magnitude_mask();
  }

  // The exponents of the smallest normal value and of M.
  constexpr int emin() const { return kind == Kind::power_of_two ? -bias : 1 - bias; }
  constexpr int emax() const { return static_cast<int>(max_code() >> fraction_bits) - bias; }

  constexpr bool operator==(const Format& other) const { return name == other.name; }
};

namespace formats {
using enum Format::Kind;
using enum Format::Specials;
inline constexpr Format f32{"f32", floating, 32, 8, 23, 127, ieee};
inline constexpr Format bf16{"bf16", floating, 16, 8, 7, 127, ieee};
inline constexpr Format f16{"f16", floating, 16, 5, 10, 15, ieee};
inline constexpr Format e4m3{"e4m3", floating, 8, 4, 3, 7, nan_on_top};
inline constexpr Format e5m2{"e5m2", floating, 8, 5, 2, 15, ieee};
inline constexpr Format e4m3fnuz{"e4m3fnuz", floating, 8, 4, 3, 8, nan_as_minus_zero};
inline constexpr Format e5m2fnuz{"e5m2fnuz", floating, 8, 5, 2, 16, nan_as_minus_zero};
inline constexpr Format e2m3{"e2m3", floating, 8, 2, 3, 1, none};
inline constexpr Format e3m2{"e3m2", floating, 8, 3, 2, 3, none};
inline constexpr Format e2m1{"e2m1", floating, 4, 2, 1, 1, none};
inline constexpr Format e8m0{"e8m0", power_of_two, 8, 8, 0, 127, nan_on_top};
inline constexpr Format int8{"int8", signed_integer, 8};
inline constexpr Format int16{"int16", signed_integer, 16};
inline constexpr Format int32{"int32", signed_integer, 32};
inline constexpr Format u8{"u8", unsigned_integer, 8};
inline constexpr Format u16{"u16", unsigned_integer, 16};
inline constexpr Format u32{"u32", unsigned_integer, 32};
// For indexes and masks. No parameter names them, so all_formats() leaves them out. An int64 holds the values
// of an int32, since a Code has 32 bits.
inline constexpr Format int64{.name = "int64", .kind = signed_integer, .storage_bits = 64, .code_bits = 32};
inline constexpr Format boolean{.name = "bool", .kind = unsigned_integer, .storage_bits = 8, .code_bits = 1};
}  // namespace formats

std::span<const Format* const> all_formats();

// Null for an unknown name.
const Format* find_format(std::string_view name);

// Exact: a double holds every value of every format. Spare bits are ignored.
double decode(const Format& format, Code code);

// One rounding, to nearest with ties to even (e8m0: Round::nearest). An integer format saturates, and
// takes NaN as 0.
Code encode(const Format& format, double value, Overflow overflow);

// The same for each of several, into an array at least as long.
void decode(const Format& format, std::span<const Code> codes, std::span<double> values);
void encode(const Format& format, std::span<const double> values, Overflow overflow, std::span<Code> codes);

Code encode_e8m0(double value, Round round, Overflow overflow);

// The nearest value of the format, overflowing to Inf where it has one.
inline double round_to(const Format& format, double value) {
  return decode(format, encode(format, value, Overflow::special));
}

inline double max_finite(const Format& format) { return decode(format, format.max_code()); }

bool is_nan(const Format& format, Code code);

// The position of a code that is not NaN among the format's values: neighbours differ by 1, and both
// zeros are 0.
std::int64_t ordinal(const Format& format, Code code);

// 2^exponent, for -1022 <= exponent <= 1023. Several times faster than std::ldexp.
constexpr double pow2(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

// floor(log2 |value|) of a normal double, and -1023 for zero.
constexpr int floor_log2(double value) {
  return static_cast<int>((std::bit_cast<std::uint64_t>(value) >> 52) & 0x7FF) - 1023;
}

}  // namespace lastbit
