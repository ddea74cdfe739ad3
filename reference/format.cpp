#include "reference/format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace lastbit {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr std::array kSigns{1.0, -1.0};  // A branch on a sign is mispredicted half of the time.

std::int64_t decode_integer(const Format& format, Code code) {
  return std::int64_t{code & format.magnitude_mask()} - std::int64_t{code & format.sign_bit()};
}

Code encode_integer(const Format& format, double value) {
  if (std::isnan(value)) return 0;
  const double clamped = std::clamp<double>(value, -std::int64_t{format.sign_bit()}, format.max_code());
  return static_cast<Code>(std::llrint(clamped)) & format.storage_mask();
}

// The nearest code if the exponent had no upper limit. Codes count steps: each binade holds 2^p of them,
// and the subnormals share the step of the lowest binade.
std::int64_t round_magnitude(const Format& format, double magnitude) {
  const int exponent = std::max(floor_log2(magnitude), format.emin());
  const std::int64_t steps = std::llrint(magnitude * pow2(format.fraction_bits - exponent));
  return (std::int64_t{exponent - format.emin()} << format.fraction_bits) + steps;
}

double decode_any(const Format& format, Code code) {
  if (format.is_integer()) return static_cast<double>(decode_integer(format, code));
  if (is_nan(format, code)) return kNan;
  const Code magnitude = code & format.magnitude_mask();
  const int field = static_cast<int>(magnitude >> format.fraction_bits);
  if (format.kind == Format::Kind::power_of_two) return pow2(field - format.bias);

  const double sign = kSigns[(code & format.sign_bit()) != 0 ? 1 : 0];
  if (magnitude > format.max_code()) return sign * kInf;
  const Code hidden_bit = Code{1} << format.fraction_bits;
  const Code significand = (magnitude & (hidden_bit - 1)) | (field > 0 ? hidden_bit : 0);
  return sign * significand * pow2(std::max(field, 1) - format.bias - format.fraction_bits);
}

Code encode_any(const Format& format, double value, Overflow overflow) {
  if (format.is_integer()) return encode_integer(format, value);
  if (format.kind == Format::Kind::power_of_two) return encode_e8m0(value, Round::nearest, overflow);
  if (std::isnan(value)) return format.has_nan() ? format.nan_code() : format.max_code();

  const Code sign = format.sign_bit() * static_cast<Code>(std::signbit(value));
  // 2^200 overflows every format, as Inf does, and keeps the arithmetic finite.
  const std::int64_t magnitude = round_magnitude(format, std::min(std::fabs(value), pow2(200)));
  if (magnitude > format.max_code()) {
    if (overflow == Overflow::saturate || !format.has_nan()) return sign | format.max_code();
    return sign | (format.has_inf() ? format.max_code() + 1 : format.nan_code());
  }
  if (magnitude == 0 && !format.has_minus_zero()) return 0;
  return sign | static_cast<Code>(magnitude);
}

// Returns work(format). For the common formats, the compiler gets to see the widths and masks as constants.
template <class Work>
auto with_constant(const Format& format, const Work& work) {
  using namespace formats;
  if (&format == &f32) return work(f32);
  if (&format == &bf16) return work(bf16);
  if (&format == &f16) return work(f16);
  if (&format == &e4m3) return work(e4m3);
  if (&format == &e5m2) return work(e5m2);
  if (&format == &e2m1) return work(e2m1);
  return work(format);
}

}  // namespace

std::span<const Format* const> all_formats() {
  using namespace formats;
  static constexpr std::array list{&f32,  &bf16, &f16,  &e4m3,  &e5m2,  &e4m3fnuz, &e5m2fnuz, &e2m3, &e3m2,
                                   &e2m1, &e8m0, &int8, &int16, &int32, &u8,       &u16,      &u32};
  return list;
}

const Format* find_format(std::string_view name) {
  for (const Format* format : all_formats()) {
    if (format->name == name) return format;
  }
  return nullptr;
}

bool is_nan(const Format& format, Code code) {
  const Code magnitude = code & format.magnitude_mask();
  switch (format.specials) {
    case Format::Specials::ieee: return magnitude > format.max_code() + 1;
    case Format::Specials::nan_on_top: return magnitude > format.max_code();
    case Format::Specials::nan_as_minus_zero: return code == format.sign_bit();
    case Format::Specials::none: break;
  }
  return false;
}

// `flatten` inlines all that a function calls, which lets with_constant() do its work.
[[gnu::flatten]] double decode(const Format& format, Code code) {
  return with_constant(format, [&](const Format& known) { return decode_any(known, code); });
}

[[gnu::flatten]] Code encode(const Format& format, double value, Overflow overflow) {
  return with_constant(format, [&](const Format& known) { return encode_any(known, value, overflow); });
}

[[gnu::flatten]] void decode(const Format& format, std::span<const Code> codes, std::span<double> values) {
  with_constant(format, [&](const Format& known) {
    for (std::size_t i = 0; i < codes.size(); ++i) values[i] = decode_any(known, codes[i]);
  });
}

[[gnu::flatten]] void encode(const Format& format, std::span<const double> values, Overflow overflow,
                             std::span<Code> codes) {
  with_constant(format, [&](const Format& known) {
    for (std::size_t i = 0; i < values.size(); ++i) codes[i] = encode_any(known, values[i], overflow);
  });
}

Code encode_e8m0(double value, Round round, Overflow overflow) {
  if (std::isnan(value)) return formats::e8m0.nan_code();
  const double magnitude = std::min(std::fabs(value), pow2(200));
  if (magnitude <= pow2(-127)) return 0;

  int exponent = floor_log2(magnitude);
  const double significand = magnitude * pow2(-exponent);
  if (round == Round::up && significand > 1) ++exponent;
  // As PyTorch 2.11 does, every f32 subnormal above 2^-127 goes up, even those nearer to 2^-127.
  if (round == Round::nearest && (significand >= 1.5 || exponent == -127)) ++exponent;
  if (exponent > 127) return overflow == Overflow::saturate ? 254 : 255;
  return static_cast<Code>(exponent + 127);
}

std::int64_t ordinal(const Format& format, Code code) {
  if (format.is_integer()) return decode_integer(format, code);
  const std::int64_t magnitude = code & format.magnitude_mask();
  return (code & format.sign_bit()) != 0 ? -magnitude : magnitude;
}

}  // namespace lastbit
