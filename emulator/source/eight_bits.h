// The FP8 and FP4 types of CUDA and HIP, alone and packed. Their constructors saturate.
#pragma once

#include "./include/cuda_bf16.h"

namespace lb::emu {

template <class T>
inline constexpr bool kIsScalar =
    std::is_arithmetic_v<T> || std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

// `Encode` makes a code of a double, and `Decode` a float of a code.
template <std::uint32_t (*Encode)(double), float (*Decode)(std::uint32_t)>
struct Narrow {
  unsigned char __x;

  Narrow() = default;
  template <class T, class = std::enable_if_t<kIsScalar<T>>>
  explicit Narrow(T value) {
    if constexpr (std::is_arithmetic_v<T>) {
      __x = Encode(number_to_odd(value));
    } else {
      __x = Encode(value.wide());
    }
  }

  template <class T, class = std::enable_if_t<kIsScalar<T>>>
  explicit operator T() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>)
      return to_integer<T>(Decode(__x), cudaRoundZero);
    return static_cast<T>(Decode(__x));
  }
};

template <const Binary& Format>
std::uint32_t encode_saturating(double value) {
  return encode(Format, value, cudaRoundNearest, true);
}

template <const Binary& Format>
float decode_as(std::uint32_t code) {
  return decode(Format, code);
}

template <const Binary& Format>
using Narrow1 = Narrow<encode_saturating<Format>, decode_as<Format>>;

template <const Binary& Format, class Storage>
struct Narrow2 {
  static constexpr int kBits = 4 * sizeof(Storage);
  Storage __x;

  Narrow2() = default;
  template <class Pair, class = decltype(Pair::y)>
  explicit Narrow2(const Pair& pair)
      : __x(Narrow1<Format>(pair.x).__x | Narrow1<Format>(pair.y).__x << kBits) {}

  explicit operator float2() const {
    return {decode(Format, __x & ((1U << kBits) - 1)), decode(Format, __x >> kBits)};
  }
  explicit operator __half2() const { return __float22half2_rn(static_cast<float2>(*this)); }
};

template <const Binary& Format, class Storage, class Half>
struct Narrow4 {
  static constexpr int kBits = 8 * sizeof(Half);
  Storage __x;

  Narrow4() = default;
  template <class Pair>
  explicit Narrow4(const Pair& low, const Pair& high)
      : __x(Narrow2<Format, Half>(low).__x | Storage{Narrow2<Format, Half>(high).__x} << kBits) {}
  explicit Narrow4(float4 four) : Narrow4(float2{four.x, four.y}, float2{four.z, four.w}) {}

  explicit operator float4() const {
    const auto part = [&](int i) { return decode(Format, __x >> i * kBits / 2 & ((1U << kBits / 2) - 1)); };
    return {part(0), part(1), part(2), part(3)};
  }
};

}  // namespace lb::emu

#define LB_EMULATOR_FP8_TYPES(maker, name, format)                                \
  using maker##_fp8_##name = lb::emu::Narrow1<lb::emu::format>;                   \
  using maker##_fp8x2_##name = lb::emu::Narrow2<lb::emu::format, unsigned short>; \
  using maker##_fp8x4_##name = lb::emu::Narrow4<lb::emu::format, unsigned, unsigned short>;

// The maker supplies lb::emu::format_of() for its interpretations.
#define LB_EMULATOR_FP8_CONVERSIONS(maker)                                                                  \
  inline unsigned char maker##_cvt_double_to_fp8(double a, maker##_saturation_t saturation,                 \
                                                 maker##_fp8_interpretation_t as) {                         \
    return lb::emu::encode(lb::emu::format_of(as), a, cudaRoundNearest, saturation != 0);                   \
  }                                                                                                         \
  LB_EMULATOR_TO_FP8(maker, float, float, float2, float2, a, a.x, a.y)                                      \
  LB_EMULATOR_TO_FP8(maker, halfraw, __half_raw, halfraw2, __half2_raw, __half(a).wide(), {a.x}, {a.y})     \
  LB_EMULATOR_TO_FP8(maker, bfloat16raw, __nv_bfloat16_raw, bfloat16raw2, __nv_bfloat162_raw,               \
                     __nv_bfloat16(a).wide(), {a.x}, {a.y})                                                 \
  inline __half_raw maker##_cvt_fp8_to_halfraw(unsigned char code, maker##_fp8_interpretation_t as) {       \
    return __half(lb::emu::decode(lb::emu::format_of(as), code));                                           \
  }                                                                                                         \
  inline __half2_raw maker##_cvt_fp8x2_to_halfraw2(unsigned short codes, maker##_fp8_interpretation_t as) { \
    return {maker##_cvt_fp8_to_halfraw(codes & 0xFF, as).x, maker##_cvt_fp8_to_halfraw(codes >> 8, as).x};  \
  }

#define LB_EMULATOR_TO_FP8(maker, name, T, pair_name, Pair, value, low, high)                       \
  inline unsigned char maker##_cvt_##name##_to_fp8(T a, maker##_saturation_t saturation,            \
                                                   maker##_fp8_interpretation_t as) {               \
    return maker##_cvt_double_to_fp8(value, saturation, as);                                        \
  }                                                                                                 \
  inline unsigned short maker##_cvt_##pair_name##_to_fp8x2(Pair a, maker##_saturation_t saturation, \
                                                           maker##_fp8_interpretation_t as) {       \
    return maker##_cvt_##name##_to_fp8(low, saturation, as) |                                       \
           maker##_cvt_##name##_to_fp8(high, saturation, as) << 8;                                  \
  }
