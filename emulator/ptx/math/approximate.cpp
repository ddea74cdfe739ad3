// The unit interpolates a table with a quadratic (Oberman and Siu, ARITH 2005), and cuts the sum to 24 bits.
// Its truncated squarer and its range reductions were published by B. Carlet's ptx-math and Meta's ptxv.
#include "approximate.h"

#include <iterator>

#include "approximate_tables.h"

namespace lb::ptx::approximate {
namespace {

constexpr int kOffsetBits = 17;

constexpr u32 kOffsets = 1U << kOffsetBits;

// k * k / 2^19, less each product of two bits that weighs under 2^19.
struct TruncatedSquares {
  [[gnu::noinline]] TruncatedSquares() {
    // A new top bit adds its own square, and its products with the bits under it.
    for (int top = 0; top < kOffsetBits; ++top) {
      for (u64 rest = 0, bit = 1U << top; rest < bit; ++rest)
        of[bit + rest] = of[rest] + (bit * bit >> 19) + (2 * bit * rest >> 19);
    }
  }

  u16 of[kOffsets] = {};
};

const u16* truncated_squares() {
  static const TruncatedSquares squares;
  return squares.of;
}

// `place` is a segment's index above an offset into it. `finish` gets each half's sums, which are exact.
template <int kSegments, class Finish>
[[gnu::flatten]] Words interpolate(const Table<kSegments>& table, Words place, Finish finish) {
  const u16* squares = truncated_squares();
  const auto sum = [&](int lane) -> double {
    const Segment& segment = table.segments[place[lane] / kOffsets];
    const s64 offset = place[lane] % kOffsets;
    return segment.constant + segment.slope * offset + s64{segment.curvature} * squares[offset];
  };
  const Doubles low = {sum(0), sum(1), sum(2), sum(3)}, high = {sum(4), sum(5), sum(6), sum(7)};
  return words(joined(cut_to(23, finish(low * table.unit, 0)), cut_to(23, finish(high * table.unit, 1))));
}

template <int kSegments>
Words interpolate(const Table<kSegments>& table, Words place) {
  return interpolate(table, place, [](Doubles sum, int) { return sum; });
}

Ints exponent_of(Words x) { return (magnitude(x) >> 23) - 127; }
Words times(Words x, Floats factor) { return canonical(floats(x) * factor); }
Floats where(Ints lanes, float factor) { return lanes ? all(factor) : all(1.0F); }

// The low 32 bits of |x| * 2^fraction_bits, cut to an integer.
Words fixed_point(Words x, int fraction_bits) {
  const Words significand = (x & kFraction) | kLeastNormal;
  const Ints shift = exponent_of(x) + (fraction_bits - 23);
  const Words shifted = shift < 0 ? significand >> words(-shift & 31) : significand << words(shift & 31);
  return ((shift < -31) | (shift > 31)) ? Words{} : shifted;
}

Words unit_rcp(Words x) {
  const Ints scaled = ints(interpolate(kRcp, (x & kFraction) << 1) - (words(exponent_of(x)) << 23));
  const Words result = scaled < static_cast<s32>(kLeastNormal) ? Words{} : words(scaled);
  return is_nan(x) ? all(kNan) : (x & kSign) | (is_under(x, kLeastNormal) ? all(kInfinity) : result);
}

// The roots' tables cover [1, 4).
Words place_of_root(Words x) { return (x ^ kLeastNormal) & (2 * kLeastNormal - 1); }
Words half_exponent(Words x) { return words(exponent_of(x) >> 1) << 23; }
Ints has_no_root(Words x) { return x > kInfinity; }

Words unit_sqrt(Words x) {
  const Words result = interpolate(kSqrt, place_of_root(x)) + half_exponent(x);
  return is_under(x, kLeastNormal) ? x & kSign : has_no_root(x) ? all(kNan) : x == kInfinity ? x : result;
}

Words unit_rsqrt(Words x) {
  const Words place = place_of_root(x);
  const Words result = (place == 0 ? all(kOne) : interpolate(kRsqrt, place)) - half_exponent(x);
  const Words unless_zero = has_no_root(x) ? all(kNan) : x == kInfinity ? Words{} : result;
  return is_under(x, kLeastNormal) ? (x & kSign) | kInfinity : unless_zero;
}

Words unit_ex2(Words x) {
  const Words fixed = fixed_point(x, 23);
  // The unit negates by inverting the bits, unless the fraction is 0.
  const Words power = is_negative(x) ? ((fixed & kFraction) == 0 ? -fixed : ~fixed) : fixed;
  const Words result = interpolate(kEx2, power & kFraction) + (power & ~kFraction);
  const Words in_range = floats(x) >= 128 ? all(kInfinity) : floats(x) < -126 ? Words{} : result;
  return is_nan(x) ? all(kNan) : in_range;
}

Words unit_lg2(Words x) {
  const Ints exponent = exponent_of(x);
  // The sum keeps 36 fraction bits, and a negative one is negated by inverting them.
  const Words result = interpolate(kLg2, x & kFraction, [&](Doubles sum, int half) {
    return half_of(exponent, half) + (truncated(sum * 0x1p36) - half_of(exponent < 0, half)) * 0x1p-36;
  });
  const Words unless_zero = has_no_root(x) ? all(kNan) : x == kInfinity ? x : x == kOne ? Words{} : result;
  return is_under(x, kLeastNormal) ? all(kSign | kInfinity) : unless_zero;
}

// |x| / 2 pi in units of 2^-25, after a multiplication that rounds toward zero.
Words turns(Words x) {
  const Floats angle = floats(x & ~kSign), factor = all(0x1.45F306p-3F), nearest = angle * factor;
  return fixed_point(fused(angle, factor, -nearest) < 0 ? words(nearest) - 1 : words(nearest), 25);
}

// The table covers a quarter turn.
Words sine(Words x, Words turns, Words sign) {
  const Words place = ((turns & kLeastNormal) != 0 ? ~turns : turns) & kFraction;
  return is_under(x, kInfinity) ? interpolate(kSin, place) | ((sign ^ turns << 7) & kSign) : all(kNan);
}

// The upper word of an f64 as an f32 in [1, 4), and the even power of two that was taken out.
struct Upper {
  explicit Upper(Words x)
      : reduced((x << 3 & kFraction) + kOne + ((~x >> 20 & 1) << 23)),
        power(((magnitude(x) >> 20) - 1023) & ~1) {}
  static Ints widened(Words result, Ints power) {
    return ints(result >> 3) + (power + 1023 - 127) * (1 << 20);
  }

  static constexpr u32 kLeast = 0x00100000, kInfinite = 0x7FF00000;
  Words reduced;
  Ints power;
};

}  // namespace

Words rcp(Words x, bool ftz) {
  if (ftz) return unit_rcp(x);
  const Floats scale = is_over(x, 0x7E800000) ? all(0.25F) : where(is_under(x, kLeastNormal), 0x1p24F);
  return times(unit_rcp(times(x, scale)), scale);
}

Words sqrt(Words x, bool ftz) {
  if (ftz) return unit_sqrt(x);
  const Ints is_tiny = is_under(x, kLeastNormal);
  return times(unit_sqrt(times(x, where(is_tiny, 0x1p24F))), where(is_tiny, 0x1p-12F));
}

Words rsqrt(Words x, bool ftz) {
  if (ftz) return unit_rsqrt(x);
  const Ints is_tiny = is_under(x, kLeastNormal);
  return times(unit_rsqrt(times(x, where(is_tiny, 0x1p24F))), where(is_tiny, 0x1p12F));
}

Words ex2(Words x, bool ftz) {
  if (ftz) return unit_ex2(x);
  const Ints is_tiny = floats(x) < -126;
  const Words result = unit_ex2(is_tiny ? times(x, all(0.5F)) : x);
  return times(result, is_tiny ? floats(result) : all(1.0F));
}

Words lg2(Words x, bool ftz) {
  if (ftz) return unit_lg2(x);
  const Ints is_tiny = is_under(x, kLeastNormal);
  const Words result = unit_lg2(times(x, where(is_tiny, 0x1p24F)));
  return is_tiny ? canonical(floats(result) - 24) : result;
}

Words sin(Words x, bool) { return sine(x, turns(x), x); }

Words cos(Words x, bool) { return sine(x, turns(x) + kLeastNormal, Words{}); }

Words tanh(Words x, bool) {
  const Ints binade = exponent_of(x) + 8;
  const Ints is_large = binade >= static_cast<int>(std::size(kTanhIndexBits));
  Words place = {};
  u32 first = 0;
  for (int i = 0; const int bits : kTanhIndexBits) {
    place = binade == i++ ? (first << kOffsetBits) + ((x & kFraction) >> (23 - kOffsetBits - bits)) : place;
    first += 1U << bits;
  }
  const Words result = (x & kSign) | (is_large ? all(kOne) : interpolate(kTanh, place));
  return is_nan(x) ? all(kNan) : binade < 0 ? x : result;
}

Words rcp_upper(Words x, bool) {
  const Upper upper(x);
  const Ints scaled = Upper::widened(unit_rcp(upper.reduced), -upper.power);
  const Words result = scaled < static_cast<s32>(Upper::kLeast) ? Words{} : words(scaled);
  const Words number = (x & kSign) | (is_under(x, Upper::kLeast) ? all(Upper::kInfinite) : result);
  return is_over(x, Upper::kInfinite) ? all(kNan) : number;
}

Words rsqrt_upper(Words x, bool) {
  const Upper upper(x);
  const Words result = words(Upper::widened(unit_rsqrt(upper.reduced), -upper.power / 2));
  const Words unless_zero = x > Upper::kInfinite ? all(kNan) : x == Upper::kInfinite ? Words{} : result;
  return is_under(x, Upper::kLeast) ? (x & kSign) | Upper::kInfinite : unless_zero;
}

}  // namespace lb::ptx::approximate
