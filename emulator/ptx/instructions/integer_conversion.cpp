// cvt between integers.
#include <algorithm>

#include "dispatch.h"
#include "emulator/ptx/decode/builder.h"

namespace lb::ptx {
namespace {

struct Clamp {
  u8 from_bits, to_bits;
  bool is_from_signed, is_to_signed;

  u64 operator()(u64 cell) const {
    const u64 top = cell << (64 - from_bits);
    const __int128 value =
        is_from_signed ? __int128{static_cast<s64>(top) >> (64 - from_bits)} : top >> (64 - from_bits);
    const __int128 count = __int128{1} << to_bits;
    const __int128 least = is_to_signed ? -count / 2 : 0;
    return static_cast<u64>(std::clamp(value, least, least + count - 1) & (count - 1));
  }
};

template <class To>
Handler conversion_to(Type from) {
  const auto from_a = []<class From>(From) { return lanewise([](From a) { return static_cast<To>(a); }); };
  if (bits_of(from) == 64) return from_a(u64{});
  if constexpr (sizeof(To) == 8) {
    if (from == Type::s32) return from_a(s32{});
  }
  if (bits_of(from) >= std::min<int>(32, 8 * sizeof(To))) return from_a(u32{});
  if (bits_of(from) == 16) return is_signed(from) ? from_a(s16{}) : from_a(u16{});
  return is_signed(from) ? from_a(s8{}) : from_a(u8{});
}

Handler decode_saturating_pack(Decoder& decoder) {
  decoder.need_one_of({"sat"});
  const int form = decoder.need_one_of({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  const u8 bits = 2 << form / 2;
  decoder.need_type({Type::s32});
  decoder.operands(Type::u32, {Type::s32, Type::s32});
  bits == 16 ? decoder.append_constant(0, Type::b32) : decoder.source(3, decoder.need_type({Type::b32}));
  struct Field {
    s16 least;
    u16 mask;
    u32 bits;
  };
  decoder.set_mode(Field{static_cast<s16>(form % 2 == 1 ? -(1 << (bits - 1)) : 0),
                         static_cast<u16>((1 << bits) - 1), bits});
  return lanewise([](Mode<Field> field, s32 a, s32 b, u32 c) {
    const auto clamp = [&](s32 value) -> u32 {
      return std::min(std::max<s32>(value, field.least), field.least + field.mask) & field.mask;
    };
    return (c << field.bits | clamp(a)) << field.bits | clamp(b);
  });
}

}  // namespace

Handler integer_conversion(Type to, Type from) {
  switch (bits_of(to)) {
    case 8: return conversion_to<u8>(from);
    case 16: return conversion_to<u16>(from);
    case 32: return conversion_to<u32>(from);
    default: return conversion_to<u64>(from);
  }
}

Handler decode_integer_conversion(Decoder& decoder) {
  if (decoder.take("pack")) return decode_saturating_pack(decoder);
  const Type to = decoder.need_type();
  const Type from = decoder.need_type();
  if (!is_integer(to) || !is_integer(from)) decoder.refuse("these types cannot be converted");
  decoder.operands(to, {from});
  if (!decoder.take("sat")) {
    decoder.set_taint(Taint::moved);
    return integer_conversion(to, from);
  }
  if ((is_signed(to) || !is_signed(from)) && bits_of(to) - is_signed(to) >= bits_of(from) - is_signed(from)) {
    decoder.refuse("this conversion cannot saturate");
  }
  decoder.set_mode(
      Clamp{static_cast<u8>(bits_of(from)), static_cast<u8>(bits_of(to)), is_signed(from), is_signed(to)});
  return by_cell(to, [&]<class To>(To) {
    return by_cell(from, []<class From>(From) {
      return lane_by_lane([](Mode<Clamp> clamp, From a) -> To { return clamp(a); });
    });
  });
}

}  // namespace lb::ptx
