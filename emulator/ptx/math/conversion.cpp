// cvt, where either type is a float. Any form can go through a double; the common ones have faster ways.
#include "f64.h"
#include "handlers.h"

namespace lb::ptx {
namespace {

constexpr bool is_fp8_pair(Type type) { return type == Type::e4m3x2 || type == Type::e5m2x2; }

struct Conversion {
  Type to, from;
  u8 rounding = cudaRoundNearest;
  bool is_integral = false;  // .rni and the like.
  bool ftz = false, sat = false, relu = false, satfinite = false;

  cudaRoundMode mode() const { return static_cast<cudaRoundMode>(rounding); }
};

double integer_as_double(Conversion c, u64 bits) {
  const int unused = 64 - bits_of(c.from);
  long double exact = bits << unused >> unused;
  if (is_signed(c.from)) exact = static_cast<s64>(bits << unused) >> unused;
  const auto nearest = static_cast<double>(exact);
  if (c.to != Type::f64) return emu::to_odd(nearest, exact - nearest);
  if (c.mode() == cudaRoundNearest) return nearest;
  const bool is_up = c.mode() == cudaRoundPosInf || (c.mode() == cudaRoundZero && exact < 0);
  return (is_up ? nearest < exact : nearest > exact) ? std::nextafter(nearest, is_up ? HUGE_VAL : -HUGE_VAL)
                                                     : nearest;
}

// A NaN keeps its sign and its payload, unless it is flushed. On the way to f16, ptxas ignores .ftz.
double float_as_double(Conversion c, u64 bits) {
  if (c.from == Type::f64) return std::bit_cast<double>(bits);
  const Binary format = format_of(c.from);
  const auto code = static_cast<u32>(bits);
  const Words x = widen(format, all(code));
  if (is_nan(x)[0] == 0) return floats(c.ftz && c.to != Type::f16 ? flushed(x) : x)[0];
  if (c.ftz) return std::bit_cast<float>(kNan);
  const u64 sign = (code & format.sign()) != 0 ? kWideSign : 0;
  return quieted(std::bit_cast<double>(sign | u64{0x7FF} << 52 | bits << (64 - format.fraction_bits) >> 12));
}

u64 double_as_integer(Conversion c, double x) {
  switch (c.to) {
    case Type::u8: return emu::to_integer<u8>(x, c.mode());
    case Type::u16: return emu::to_integer<u16>(x, c.mode());
    case Type::u32: return emu::to_integer<u32>(x, c.mode());
    case Type::u64: return emu::to_integer<u64>(x, c.mode());
    case Type::s8: return static_cast<u8>(emu::to_integer<s8>(x, c.mode()));
    case Type::s16: return static_cast<u16>(emu::to_integer<s16>(x, c.mode()));
    case Type::s32: return static_cast<u32>(emu::to_integer<s32>(x, c.mode()));
    default: return emu::to_integer<s64>(x, c.mode());
  }
}

u64 nan_as(Conversion c, double nan) {
  const auto bits = std::bit_cast<u64>(quieted(nan));
  if (c.to == Type::f64) return bits;
  if (is_integer(c.to)) return c.from == Type::f64 || bits_of(c.to) == 64 ? u64{1} << (bits_of(c.to) - 1) : 0;
  const Binary format = format_of(c.to);
  if (c.from != Type::f64) return format.nan;
  return (bits >> 63) * format.sign() | format.overflow | bits << 12 >> (64 - format.fraction_bits);
}

u64 convert(Conversion c, u64 bits) {
  double x = is_integer(c.from) ? integer_as_double(c, bits) : float_as_double(c, bits);
  if (std::isnan(x)) return c.sat && !is_integer(c.to) ? 0 : nan_as(c, x);
  if (is_integer(c.to)) return double_as_integer(c, x);
  if (c.is_integral && std::fabs(x) < 0x1p52)
    x = std::copysign(static_cast<double>(emu::to_integer<s64>(x, c.mode())), x);
  if (c.sat || c.relu) x = x > 0 ? (c.sat ? std::fmin(x, 1) : x) : 0;
  if (c.to == Type::f64) return std::bit_cast<u64>(x);
  const u32 code = emu::encode(format_of(c.to), x, c.mode(), c.satfinite);
  // Doubled, it rounds as with an unbounded exponent: see flushing().
  const bool is_flushed =
      c.ftz && c.to == Type::f32 && (emu::encode(emu::kFloat, 2 * x, c.mode()) & ~kSign) < 2 * kLeastNormal;
  return is_flushed ? code & kSign : code;
}

template <class To, class From>
Handler through_double() {
  return lane_by_lane([](Mode<Conversion> c, From bits) { return static_cast<To>(convert(c, bits)); });
}

// Here Modifiers::sat stands for .satfinite.
template <Type kTo>
Words narrowed(Modifiers m, Words x) {
  return narrow(format_of(kTo), m.relu ? rectified(x) : x, m.sat);
}

template <Type kTo>
Handler from_f32(bool is_pair) {
  if (!is_pair) return eightwise([](Modifiers m, Words x) { return narrowed<kTo>(m, x); });
  return eightwise([](Modifiers m, Words high, Words low) {
    return narrowed<kTo>(m, high) << width_of(format_of(kTo)) | narrowed<kTo>(m, low);
  });
}

template <Type kTo, Type kFrom>
Handler between_pairs() {
  return eightwise([](Modifiers m, Words pair) {
    const auto one = [&](Words code) { return narrowed<kTo>(m, widen(format_of(kFrom), code)); };
    return one(pair >> width_of(format_of(kFrom))) << width_of(format_of(kTo)) | one(pair);
  });
}

void pair_operands(Decoder& d, Type to, Type from) {
  from == Type::f32 ? d.operands(to, {from, from}) : d.operands(to, {from});
  d.set_taint(from == Type::f32 ? Taint::paired : Taint::halves);
}

Handler decode_fp8(Decoder& d, Type to, Type from) {
  using enum Type;
  need_target(d, 89);
  d.need_one_of({"rn"});
  if (to != f16x2) d.need_one_of({"satfinite"});
  d.set_mode(Modifiers{.sat = to != f16x2, .relu = d.take("relu")});
  pair_operands(d, to, from);
  if (from == f32) return to == e4m3x2 ? from_f32<e4m3>(true) : from_f32<e5m2>(true);
  if (from == f16x2) return to == e4m3x2 ? between_pairs<e4m3, f16>() : between_pairs<e5m2, f16>();
  return from == e4m3x2 ? between_pairs<f16, e4m3>() : between_pairs<f16, e5m2>();
}

Handler decode_tf32(Decoder& d) {
  constexpr u32 kUlp = 1U << 13;
  const int rounding = d.need_one_of({"rn", "rz", "rna"});
  d.operands(Type::tf32, {Type::f32});
  if (rounding == 2) {
    // ptxas does this in integers, so a NaN is only cut.
    d.set_mode(Modifiers{.sat = d.take("satfinite")});
    return eightwise([](Modifiers m, Words x) {
      const Words result = (is_under(x, kInfinity) ? x + kUlp / 2 : x) & -kUlp;
      return m.sat ? (is_under(result, kInfinity) ? result : result - kUlp) : result;
    });
  }
  need_target(d, 90);
  d.set_mode(Modifiers{.rounding = static_cast<u8>(rounding), .relu = d.take("relu")});
  return eightwise([](Modifiers m, Words x) {
    if (m.relu) x = rectified(x);
    const Words rounded = m.rounding == cudaRoundNearest ? x + (kUlp / 2 - 1) + (x / kUlp & 1) : x;
    return (is_nan(x) ? all(kNan) : rounded) & -kUlp;
  });
}

// Rounds to an integer. From 2^23 on there are no others, so adding that rounds to nearest.
Words whole(Modifiers m, Words x) {
  const Floats value = floats(m.ftz ? flushed(x) : x), bias = floats((x & kSign) | words(all(0x1p23F)));
  Floats result = is_under(x, std::bit_cast<u32>(0x1p23F)) ? value + bias - bias : value;
  if (m.rounding != cudaRoundNearest) {
    const Ints is_up = m.rounding == cudaRoundZero ? value < 0 : Ints{} - (m.rounding == cudaRoundPosInf);
    result = is_up ? (result < value ? result + 1 : result) : (result > value ? result - 1 : result);
  }
  return canonical(floats((words(result) & ~kSign) | (x & kSign)));
}

template <class Integer>
Handler to_small_integer() {
  return eightwise([](Modifiers m, Words x) {
    constexpr s32 kMost = std::numeric_limits<Integer>::max(),
                  kLeast = std::is_signed_v<Integer> ? ~kMost : 0;
    const Ints fits = is_under(x, std::bit_cast<u32>(0x1p31F));
    const Ints exact = __builtin_convertvector(floats(fits ? whole(m, x) : Words{}), Ints);
    const Ints wide = (fits | is_nan(x)) ? exact : ints((x >> 31) + ~kSign);
    const Ints clamped = wide < kLeast ? Ints{} + kLeast : wide > kMost ? Ints{} + kMost : wide;
    return words(clamped) & std::numeric_limits<std::make_unsigned_t<Integer>>::max();
  });
}

// Null if there is none.
Handler fast_handler(Decoder& d, Conversion c) {
  using enum Type;
  const bool is_nearest = c.mode() == cudaRoundNearest;
  d.set_mode(Modifiers{.rounding = c.rounding, .ftz = c.ftz, .sat = c.satfinite, .relu = c.relu});
  if (c.sat && c.to == f32 && c.from == f32 && !c.is_integral)
    return eightwise([](Modifiers m, Words x) { return saturated(m.ftz ? flushed(x) : x); });
  if (c.sat && !is_integer(c.to)) return nullptr;
  if (c.from == f32 && is_nearest && is_f16(c.to)) return from_f32<f16>(c.to == f16x2);
  if (c.from == f32 && is_nearest && is_bf16(c.to) && !c.ftz) return from_f32<bf16>(c.to == bf16x2);
  if (c.to == f32 && c.from == f16)
    return eightwise<true>([](Modifiers, Words x) { return canonical(floats(widen(emu::kHalf, x))); });
  if (c.to == f32 && c.from == bf16 && !c.ftz)
    return eightwise<true>([](Modifiers, Words x) { return x << 16; });
  if (c.to == f32 && c.from == s32 && is_nearest)
    return lanewise([](ptx::s32 x) { return static_cast<float>(x); });
  if (c.to == f32 && c.from == u32 && is_nearest)
    return lanewise([](ptx::u32 x) { return static_cast<float>(x); });
  if (c.to == f32 && c.from == s64 && is_nearest)
    return lane_by_lane([](ptx::s64 x) { return static_cast<float>(x); });
  if (c.to == s64 && c.from == f32 && c.mode() == cudaRoundZero) {
    return lane_by_lane([](float x) {
      return std::fabs(x) < 0x1p63F ? static_cast<ptx::s64>(x) : emu::to_integer<ptx::s64>(x, cudaRoundZero);
    });
  }
  if (c.from != f32 || !c.is_integral) return nullptr;
  switch (c.to) {
    case f32: return eightwise([](Modifiers m, Words x) { return whole(m, x); });
    case s32: return to_small_integer<ptx::s32>();
    case s16: return to_small_integer<ptx::s16>();
    case u16: return to_small_integer<ptx::u16>();
    case s8: return to_small_integer<ptx::s8>();
    case u8: return to_small_integer<ptx::u8>();
    default: return nullptr;
  }
}

void take_conversion_rounding(Decoder& d, Conversion& c) {
  const Decoder::Names integral = {"rni", "rzi", "rpi", "rmi"};
  int rounding = -1;
  if (is_integer(c.to) || c.to == c.from) {
    rounding = c.to == c.from ? d.take_one_of(integral) : d.need_one_of(integral);
    c.is_integral = rounding >= 0;
  } else if (is_half_pair(c.to) || c.relu || c.satfinite) {
    rounding = d.need_one_of({"rn", "rz"});
  } else if (is_integer(c.from) || bits_of(c.to) < bits_of(c.from)) {
    rounding = need_rounding(d);
  } else if (c.to == Type::bf16 || c.from == Type::bf16) {
    rounding = take_rounding(d);
  }
  c.rounding = std::max(rounding, 0);
}

Type need_source_type(Decoder& d, Type to) {
  using enum Type;
  if (to == f16x2) return d.need_type({f32, e4m3x2, e5m2x2});
  if (is_fp8_pair(to)) return d.need_type({f32, f16x2});
  if (to == bf16x2 || to == tf32) return d.need_type({f32});
  if (to == bf16) return d.need_type({f16, bf16, f32, f64, u16, u32, u64, s16, s32, s64});
  if (bits_of(to) == 8) return d.need_type({f16, f32, f64});
  return d.need_type({f16, bf16, f32, f64, u8, u16, u32, u64, s8, s16, s32, s64});
}

}  // namespace

Handler decode_conversion(Decoder& d) {
  if (d.mnemonic() != "cvt") return nullptr;
  using T = Type;
  Conversion c{};
  c.to = d.need_type({T::f16, T::f16x2, T::bf16, T::bf16x2, T::tf32, T::f32, T::f64, T::e4m3x2, T::e5m2x2,
                      T::u8, T::u16, T::u32, T::u64, T::s8, T::s16, T::s32, T::s64});
  c.from = need_source_type(d, c.to);
  if (is_fp8_pair(c.to) || is_fp8_pair(c.from)) return decode_fp8(d, c.to, c.from);
  if (c.to == T::tf32) return decode_tf32(d);

  if (c.from == T::f32 && (is_f16(c.to) || is_bf16(c.to))) {
    c.relu = d.take("relu");
    c.satfinite = d.take("satfinite");
  }
  if (!c.relu && !c.satfinite && !is_half_pair(c.to)) {
    c.ftz = (c.to == T::f32 || c.from == T::f32) && d.take("ftz");
    c.sat = c.to != T::bf16 && c.from != T::bf16 && d.take("sat");
  }
  take_conversion_rounding(d, c);
  is_half_pair(c.to) ? pair_operands(d, c.to, c.from) : d.operands(c.to, {c.from});

  if (c.to == c.from && bits_of(c.to) > 16 && !c.is_integral && !c.ftz && !c.sat)
    return c.to == T::f64 ? lanewise([](u64 x) { return x; }) : lanewise([](u32 x) { return x; });
  if (const Handler handler = fast_handler(d, c)) return handler;
  d.set_mode(c);
  if (is_half_pair(c.to))
    return lane_by_lane([](Mode<Conversion> m, u32 a, u32 b) {
      return static_cast<u32>(convert(m, a) << 16 | convert(m, b));
    });
  if (bits_of(c.to) == 64)
    return bits_of(c.from) == 64 ? through_double<u64, u64>() : through_double<u64, u32>();
  return bits_of(c.from) == 64 ? through_double<u32, u64>() : through_double<u32, u32>();
}

}  // namespace lb::ptx
