// Integer arithmetic.
#include <algorithm>

#include "dispatch.h"
#include "emulator/ptx/decode/builder.h"

namespace lb::ptx {
namespace {

template <class T>
using Wide =
    std::conditional_t<sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>,
                       std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, s64, u64>,
                                          std::conditional_t<std::is_signed_v<T>, s32, u32>>>;

// Wraps, with no promotion to int.
template <class T>
Cell<T> wrapping(T value) {
  return static_cast<Cell<T>>(value);
}

template <class T>
T high_half(T a, T b) {
  return static_cast<T>(Wide<T>{a} * b >> 8 * sizeof(T));
}

s32 saturated(s64 value) { return static_cast<s32>(std::clamp<s64>(value, INT32_MIN, INT32_MAX)); }

template <class Half, class F>
Handler on_halves(F) {
  return lanewise([](u32 a, u32 b) {
    const u32 low = static_cast<u16>(F{}(static_cast<Half>(a), static_cast<Half>(b)));
    return low | static_cast<u32>(F{}(static_cast<Half>(a >> 16), static_cast<Half>(b >> 16))) << 16;
  });
}

Handler decode_sum(Decoder& decoder, bool subtracts) {
  if (decoder.take("sat")) {
    const Type type = decoder.need_type({Type::s32});
    decoder.operands(type, {type, type});
    if (subtracts) return lanewise([](s32 a, s32 b) { return saturated(s64{a} - b); });
    return lanewise([](s32 a, s32 b) { return saturated(s64{a} + b); });
  }
  if (!subtracts && decoder.take_one_of({"u16x2", "s16x2"}) >= 0) {
    decoder.operands(Type::b32, {Type::b32, Type::b32});
    return on_halves<u16>([](u16 a, u16 b) { return a + b; });
  }
  const Type type = need_integer(decoder);
  decoder.operands(type, {type, type});
  return by_width(type, [&]<class T>(T) {
    return subtracts ? lanewise([](T a, T b) -> T { return a - b; })
                     : lanewise([](T a, T b) -> T { return a + b; });
  });
}

Handler wide_product(Decoder& decoder, Type type, bool adds) {
  if (bits_of(type) == 64) decoder.refuse("there is no wider type");
  const Type wide = static_cast<Type>(static_cast<int>(type) + 1);
  decoder.operands(wide, {type, type});
  if (adds) decoder.source(3, wide);
  return by_integer(type, [&]<class T>(T) -> Handler {
    if constexpr (sizeof(T) < 8) {
      using Sum = std::make_unsigned_t<Wide<T>>;
      if (adds) return lanewise([](T a, T b, Sum c) -> Sum { return static_cast<Sum>(Wide<T>{a} * b) + c; });
      return lanewise([](T a, T b) { return Wide<T>{a} * b; });
    }
    return nullptr;
  });
}

Handler decode_product(Decoder& decoder, bool adds) {
  const int half = decoder.need_one_of({"lo", "hi", "wide"});
  const Type type = need_integer(decoder);
  if (half == 2) return wide_product(decoder, type, adds);
  decoder.operands(type, {type, type});
  if (adds) decoder.source(3, type);
  if (half == 0) {
    return by_width(type, [&]<class T>(T) {
      if (adds) return lanewise([](T a, T b, T c) -> T { return wrapping(a) * b + c; });
      return lanewise([](T a, T b) -> T { return wrapping(a) * b; });
    });
  }
  if (adds && type == Type::s32 && decoder.take("sat")) {
    return lane_by_lane([](s32 a, s32 b, s32 c) { return saturated(s64{high_half(a, b)} + c); });
  }
  return by_integer(type, [&]<class T>(T) {
    if (adds) return lane_by_lane([](T a, T b, T c) -> T { return wrapping(high_half(a, b)) + wrapping(c); });
    if constexpr (sizeof(T) == 4) return lanewise([](T a, T b) { return high_half(a, b); });
    return lane_by_lane([](T a, T b) { return high_half(a, b); });
  });
}

Handler decode_product_of_24_bits(Decoder& decoder, bool adds) {
  struct Form {
    bool is_high, is_signed, saturates;
  };
  const bool is_high = decoder.need_one_of({"lo", "hi"}) == 1;
  const Type type = decoder.need_type({Type::u32, Type::s32});
  decoder.set_mode(
      Form{is_high, type == Type::s32, adds && is_high && type == Type::s32 && decoder.take("sat")});
  decoder.operands(type, {type, type});
  adds ? decoder.source(3, type) : decoder.append_constant(0, type);
  return lane_by_lane([](Mode<Form> form, u32 a, u32 b, s32 c) {
    const auto narrow = [&](u32 value) -> s64 {
      return form.is_signed ? static_cast<s32>(value << 8) >> 8 : static_cast<s32>(value & 0xFFFFFF);
    };
    const s64 sum = s64{static_cast<s32>(narrow(a) * narrow(b) >> (form.is_high ? 16 : 0))} + c;
    return form.saturates ? saturated(sum) : static_cast<s32>(sum);
  });
}

// PTX leaves a division by zero open. An H100 gives all ones.
Handler decode_division(Decoder& decoder, bool gives_remainder) {
  const Type type = need_integer(decoder);
  decoder.operands(type, {type, type});
  return by_integer(type, [&]<class T>(T) {
    if (gives_remainder) {
      return lane_by_lane([](T a, T b) -> T {
        return b == 0 ? -1 : std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
      });
    }
    return lane_by_lane([](T a, T b) -> T {
      return b == 0                              ? T(-1)
             : std::is_signed_v<T> && b == T(-1) ? static_cast<T>(-wrapping(a))
                                                 : static_cast<T>(a / b);
    });
  });
}

Handler decode_sign_change(Decoder& decoder, bool always) {
  const Type type = decoder.need_type({Type::s16, Type::s32, Type::s64});
  decoder.operands(type, {type});
  return by_width(type, [&]<class T>(T) {
    if (always) return lanewise([](T a) -> T { return -wrapping(a); });
    return lanewise([](std::make_signed_t<T> a) -> T { return a < 0 ? -wrapping(a) : wrapping(a); });
  });
}

template <bool kIsMaximum>
Handler decode_extreme(Decoder& decoder) {
  constexpr auto kExtreme = [](auto a, auto b) { return (a < b) == kIsMaximum ? b : a; };
  using Extreme = decltype(kExtreme);
  const bool is_rectified = decoder.take("relu");
  const Type type = is_rectified ? decoder.need_type({Type::s32, Type::s16x2})
                                 : decoder.need_type({Type::u16, Type::u32, Type::u64, Type::s16, Type::s32,
                                                      Type::s64, Type::u16x2, Type::s16x2});
  decoder.operands(type, {type, type});
  if (is_rectified && type == Type::s32)
    return lanewise([](s32 a, s32 b) { return std::max(Extreme{}(a, b), 0); });
  if (is_rectified) return on_halves<s16>([](s16 a, s16 b) { return std::max<s16>(Extreme{}(a, b), 0); });
  if (type == Type::u16x2) return on_halves<u16>(kExtreme);
  if (type == Type::s16x2) return on_halves<s16>(kExtreme);
  return by_integer(type, []<class T>(T) { return lanewise([](T a, T b) -> T { return Extreme{}(a, b); }); });
}

Handler decode_sum_of_differences(Decoder& decoder) {
  const Type type = need_integer(decoder);
  decoder.operands(type, {type, type, type});
  return by_integer(type, []<class T>(T) {
    return lane_by_lane(
        [](T a, T b, T c) -> T { return wrapping(c) + wrapping(std::max(a, b)) - wrapping(std::min(a, b)); });
  });
}

Handler decode_dot_product(Decoder& decoder, bool has_four_terms) {
  struct Form {
    bool is_a_signed, is_b_signed;
    u8 first_byte;
  };
  const u8 first_byte = has_four_terms ? 0 : 2 * decoder.need_one_of({"lo", "hi"});
  const bool is_a_signed = decoder.need_type({Type::u32, Type::s32}) == Type::s32;
  decoder.set_mode(Form{is_a_signed, decoder.need_type({Type::u32, Type::s32}) == Type::s32, first_byte});
  decoder.operands(Type::u32, {Type::u32, Type::u32, Type::u32});
  const auto with_terms = []<int kTerms>() {
    return lanewise([](Mode<Form> form, u32 a, u32 b, u32 sum) {
      const auto field = [](u32 word, int index, int bits, bool is_signed) {
        const u32 sign = static_cast<u32>(is_signed) << (bits - 1);
        return ((word >> index * bits & ((1U << bits) - 1)) ^ sign) - sign;
      };
      for (int i = 0; i < kTerms; ++i) {
        sum +=
            field(a, i, 32 / kTerms, form.is_a_signed) * field(b, form.first_byte + i, 8, form.is_b_signed);
      }
      return sum;
    });
  };
  return has_four_terms ? with_terms.operator()<4>() : with_terms.operator()<2>();
}

struct Carrying {
  bool subtracts = false;
  bool multiplies = false;
  bool takes_high_half = false;
  bool is_signed = false;
};

// Operands: the result, the carry out, a, b, the addend of a product, and the carry in. A subtraction adds
// the complement, so its flag is set when nothing is borrowed.
template <class T>
void add_with_carry(Warp& warp, const Instruction& instruction, Lanes active) {
  using Signed = std::make_signed_t<T>;
  const auto form = instruction.mode_as<Carrying>();
  for_each_lane(active, [&](int lane) {
    T a = warp.lanes<T>(instruction[2])[lane];
    T b = warp.lanes<T>(instruction[3])[lane];
    if (form.multiplies) {
      a = !form.takes_high_half ? a * b : form.is_signed ? high_half<Signed>(a, b) : high_half(a, b);
      b = warp.lanes<T>(instruction[4])[lane];
    }
    const Wide<T> sum = Wide<T>{a} + (form.subtracts ? ~b : b) + (warp.lanes(instruction[5])[lane] & 1);
    warp.lanes<T>(instruction[0])[lane] = static_cast<T>(sum);
    warp.lanes(instruction[1])[lane] = static_cast<u32>(sum >> 8 * sizeof(T));
  });
}

Handler decode_carrying(Decoder& decoder) {
  const std::string_view name = decoder.mnemonic();
  Carrying form{name.starts_with("sub"), name.starts_with("mad")};
  form.takes_high_half = form.multiplies && decoder.need_one_of({"lo", "hi"}) == 1;
  const Type type = decoder.need_type({Type::u32, Type::s32, Type::u64, Type::s64});
  form.is_signed = is_signed(type);
  decoder.set_mode(form);
  const Operand carry = decoder.builder().carry();
  decoder.destination(0, type);
  decoder.append(as_destination(decoder.take("cc") ? carry : decoder.builder().new_register(32)));
  decoder.source(1, type);
  decoder.source(2, type);
  form.multiplies ? decoder.source(3, type) : decoder.append_constant(0, type);
  name.ends_with('c') ? decoder.append(carry) : decoder.append_constant(form.subtracts, Type::u32);
  return bits_of(type) == 64 ? add_with_carry<u64> : add_with_carry<u32>;
}

}  // namespace

Handler decode_integer(Decoder& decoder) {
  if (decoder.has_float_type()) return nullptr;
  const std::string_view name = decoder.mnemonic();
  const bool can_carry = name == "add" || name == "sub" || name == "mad";
  if (name == "addc" || name == "subc" || name == "madc" || (can_carry && decoder.has("cc")))
    return decode_carrying(decoder);
  if (name == "add" || name == "sub") return decode_sum(decoder, name == "sub");
  if (name == "mul" || name == "mad") return decode_product(decoder, name == "mad");
  if (name == "mul24" || name == "mad24") return decode_product_of_24_bits(decoder, name == "mad24");
  if (name == "div" || name == "rem") return decode_division(decoder, name == "rem");
  if (name == "abs" || name == "neg") return decode_sign_change(decoder, name == "neg");
  if (name == "min") return decode_extreme<false>(decoder);
  if (name == "max") return decode_extreme<true>(decoder);
  if (name == "sad") return decode_sum_of_differences(decoder);
  if (name == "dp4a" || name == "dp2a") return decode_dot_product(decoder, name == "dp4a");
  if (name == "setp" || name == "set") return decode_integer_comparison(decoder);
  if (name == "cvt") return decode_integer_conversion(decoder);
  return decode_bit_operation(decoder);
}

}  // namespace lb::ptx
