// Logic, shifts and bit fields.
#include <algorithm>
#include <functional>

#include "dispatch.h"
#include "emulator/ptx/decode/builder.h"

namespace lb::ptx {
namespace {

template <class T>
constexpr u32 kBitsIn = 8 * sizeof(T);

template <class T>
T low_bits(u32 count) {
  return count >= kBitsIn<T> ? ~T{0} : (T{1} << count) - 1;
}

template <class Operation>
Handler decode_logic(Decoder& decoder, Taint taint) {
  const Type type = decoder.need_type({Type::pred, Type::b16, Type::b32, Type::b64});
  decoder.operands(type, {type});
  decoder.mnemonic() == "not" ? decoder.append_constant(~u64{0} >> (64 - bits_of(type)), type)
                              : decoder.source(2, type);
  decoder.set_taint(taint);
  if (type != Type::pred)
    return by_cell(type, []<class T>(T) { return lanewise([](T a, T b) { return Operation{}(a, b); }); });
  return [](Warp& warp, const Instruction& instruction, Lanes active) {
    warp.write_predicate(instruction[0],
                         Operation{}(warp.predicate(instruction[1]), warp.predicate(instruction[2])), active);
  };
}

Handler decode_logical_not(Decoder& decoder) {
  const Type type = need_bits(decoder);
  decoder.operands(type, {type});
  return by_width(type, []<class T>(T) { return lane_by_lane([](T a) -> T { return a == 0; }); });
}

// lop3.and d|p, a, b, c, table, q also joins d != 0 with q.
Handler decode_table_logic_with_test(Decoder& decoder, bool needs_both) {
  const Term& results = decoder.term(0);
  if (results.kind != Term::Kind::pair) decoder.refuse("it needs two destinations");
  const Term word =
      results.parts[0].name == "_" ? Term::of(decoder.builder().new_register(32)) : results.parts[0];
  decoder.builder().add_statement(
      {.name = "lop3",
       .modifiers = {"b32"},
       .terms = {word, decoder.term(1), decoder.term(2), decoder.term(3), decoder.term(4)},
       .guard = decoder.guard()});
  decoder.destination(results.parts[1], Type::pred);
  decoder.source(word, Type::b32);
  decoder.source(5, Type::pred);
  if (needs_both) return lanewise([](u32 d, bool q) { return d != 0 && q; });
  return lanewise([](u32 d, bool q) { return d != 0 || q; });
}

Handler decode_table_logic(Decoder& decoder) {
  struct Table {
    u32 bits;
  };
  const Type type = decoder.need_type({Type::b32});
  if (const int joint = decoder.take_one_of({"and", "or"}); joint >= 0)
    return decode_table_logic_with_test(decoder, joint == 0);
  decoder.operands(type, {type, type, type});
  decoder.set_mode(Table{static_cast<u32>(decoder.constant(4))});
  return lanewise([](Mode<Table> table, u32 a, u32 b, u32 c) {
    const auto row = [&](int index) { return -(table.bits >> index & 1); };
    const auto choose = [](u32 by, u32 if_clear, u32 if_set) {
      return if_clear ^ (by & (if_clear ^ if_set));
    };
    return choose(a, choose(b, choose(c, row(0), row(1)), choose(c, row(2), row(3))),
                  choose(b, choose(c, row(4), row(5)), choose(c, row(6), row(7))));
  });
}

struct Count {
  u32 bits;
};

template <class T, bool kIsLeft>
Handler shifter(Decoder& decoder) {
  using Word = std::conditional_t<std::is_signed_v<T>, std::make_signed_t<Cell<T>>, Cell<T>>;
  const Term& count = decoder.term(2);
  if (count.kind == Term::Kind::integer && static_cast<u64>(count.value) < kBitsIn<T>) {
    decoder.set_mode(Count{static_cast<u32>(count.value)});
    return lanewise(
        [](Mode<Count> by, T a) -> T { return kIsLeft ? Word{a} << by.bits : Word{a} >> by.bits; });
  }
  return lanewise([](T a, u32 bits) -> T {
    const Cell<T> by = std::min(bits, kBitsIn<Word> - 1);
    const Word shifted = kIsLeft ? Word{a} << by : Word{a} >> by;
    return std::is_signed_v<T> || bits == by ? shifted : 0;
  });
}

Handler decode_shift(Decoder& decoder, bool is_left) {
  const Type type = is_left ? need_bits(decoder)
                            : decoder.need_type({Type::b16, Type::b32, Type::b64, Type::u16, Type::u32,
                                                 Type::u64, Type::s16, Type::s32, Type::s64});
  decoder.operands(type, {type, Type::u32});
  decoder.set_taint(Taint::moved_by_last);
  if (is_left) return by_width(type, [&]<class T>(T) { return shifter<T, true>(decoder); });
  return by_integer(type, [&]<class T>(T) { return shifter<T, false>(decoder); });
}

Handler decode_funnel_shift(Decoder& decoder) {
  const bool is_left = decoder.need_one_of({"r", "l"}) == 1;
  const bool clamps = decoder.need_one_of({"wrap", "clamp"}) == 1;
  const Type type = decoder.need_type({Type::b32});
  decoder.operands(type, {type, type, Type::u32});
  decoder.set_taint(Taint::moved_by_last);
  decoder.set_mode(Count{clamps ? ~u32{0} : 31});  // The bits of the count that matter.
  if (is_left) {
    return lanewise([](Mode<Count> used, u32 a, u32 b, u32 c) {
      return (c & used.bits) > 31 ? a : b << (c & 31) | a >> 1 >> (~c & 31);
    });
  }
  return lanewise([](Mode<Count> used, u32 a, u32 b, u32 c) {
    return (c & used.bits) > 31 ? b : a >> (c & 31) | b << 1 << (~c & 31);
  });
}

Handler decode_count(Decoder& decoder, bool counts_ones) {
  const Type type = decoder.need_type({Type::b32, Type::b64});
  decoder.operands(Type::u32, {type});
  return by_cell(type, [&]<class T>(T) {
    if (counts_ones) return lane_by_lane([](T a) { return std::popcount(a); });
    return lane_by_lane([](T a) { return std::countl_zero(a); });
  });
}

Handler decode_reversal(Decoder& decoder) {
  const Type type = decoder.need_type({Type::b32, Type::b64});
  decoder.operands(type, {type});
  decoder.set_taint(Taint::moved);
  return by_cell(type, []<class T>(T) {
    return lane_by_lane([](T a) {
      T reversed = 0;
      for (u32 bit = 0; bit < kBitsIn<T>; ++bit) reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  });
}

Type need_word(Decoder& decoder) { return decoder.need_type({Type::u32, Type::s32, Type::u64, Type::s64}); }

struct Flags {
  bool is_signed = false;
  bool is_variant = false;  // .shiftamt or .clamp
};

Handler decode_highest_bit(Decoder& decoder) {
  const Type type = need_word(decoder);
  decoder.operands(Type::u32, {type});
  decoder.set_mode(Flags{is_signed(type), decoder.take("shiftamt")});
  return by_cell(type, []<class T>(T) {
    return lane_by_lane([](Mode<Flags> flags, T a) -> u32 {
      if (flags.is_signed && a >> (kBitsIn<T> - 1) != 0) a = ~a;
      return a == 0 ? ~u32{0} : flags.is_variant ? std::countl_zero(a) : std::bit_width(a) - 1;
    });
  });
}

Handler decode_nth_bit(Decoder& decoder) {
  const Type type = decoder.need_type({Type::b32});
  decoder.operands(type, {type, type, type});
  return lane_by_lane([](u32 mask, u32 base, s32 offset) {
    if (offset == 0) return base < 32 && has_lane(mask, base) ? base : ~u32{0};
    s64 left = std::abs(s64{offset});
    for (u32 bit = base; bit < 32; bit += offset > 0 ? 1 : -1) {
      if (has_lane(mask, bit) && --left == 0) return bit;
    }
    return ~u32{0};
  });
}

Handler decode_field_extraction(Decoder& decoder) {
  const Type type = need_word(decoder);
  decoder.operands(type, {type, Type::u32, Type::u32});
  decoder.set_taint(Taint::moved_by_last_two);
  decoder.set_mode(Flags{is_signed(type)});
  return by_cell(type, []<class T>(T) {
    return lanewise([](Mode<Flags> flags, T a, u32 b, u32 c) {
      const u32 first = std::min(b & 0xFF, kBitsIn<T>);
      const u32 end = std::min(first + (c & 0xFF), kBitsIn<T>);
      const T kept = low_bits<T>(end - first);
      const T sign =
          a >> (end - 1) % kBitsIn<T> & static_cast<T>(flags.is_signed) & static_cast<T>((c & 0xFF) != 0);
      return (a >> first % kBitsIn<T> & kept) | (-sign & ~kept);
    });
  });
}

Handler decode_field_insertion(Decoder& decoder) {
  const Type type = decoder.need_type({Type::b32, Type::b64});
  decoder.operands(type, {type, type, Type::u32, Type::u32});
  decoder.set_taint(Taint::moved_by_last_two);
  return by_cell(type, []<class T>(T) {
    return lanewise([](T field, T into, u32 first, u32 count) {
      const T mask = (first & 0xFF) >= kBitsIn<T> ? 0 : low_bits<T>(count & 0xFF) << first % kBitsIn<T>;
      return (into & ~mask) | (field << first % kBitsIn<T> & mask);
    });
  });
}

Handler decode_extension(Decoder& decoder) {
  const bool clamps = decoder.need_one_of({"wrap", "clamp"}) == 1;
  const Type type = decoder.need_type({Type::u32, Type::s32});
  decoder.operands(type, {type, Type::u32});
  decoder.set_taint(Taint::moved_by_last);
  decoder.set_mode(Flags{is_signed(type), clamps});
  return lane_by_lane([](Mode<Flags> flags, u32 a, u32 count) {
    const u32 kept = low_bits<u32>(flags.is_variant ? count : count & 31);
    const bool is_negative = flags.is_signed && (a & (kept ^ kept >> 1)) != 0;
    return is_negative ? a | ~kept : a & kept;
  });
}

Handler decode_bit_mask(Decoder& decoder) {
  decoder.set_mode(Count{decoder.need_one_of({"wrap", "clamp"}) == 1 ? ~u32{0} : 31});
  const Type type = decoder.need_type({Type::b32});
  decoder.operands(type, {type, type});
  return lane_by_lane([](Mode<Count> used, u32 first, u32 count) {
    return (first & used.bits) > 31 ? 0 : low_bits<u32>(count & used.bits) << (first & 31);
  });
}

}  // namespace

Handler decode_bit_operation(Decoder& decoder) {
  const std::string_view name = decoder.mnemonic();
  if (name == "and") return decode_logic<std::bit_and<>>(decoder, Taint::bit_and);
  if (name == "or") return decode_logic<std::bit_or<>>(decoder, Taint::bit_or);
  if (name == "xor" || name == "not") return decode_logic<std::bit_xor<>>(decoder, Taint::bit_xor);
  if (name == "cnot") return decode_logical_not(decoder);
  if (name == "lop3") return decode_table_logic(decoder);
  if (name == "shl" || name == "shr") return decode_shift(decoder, name == "shl");
  if (name == "shf") return decode_funnel_shift(decoder);
  if (name == "popc" || name == "clz") return decode_count(decoder, name == "popc");
  if (name == "brev") return decode_reversal(decoder);
  if (name == "bfind") return decode_highest_bit(decoder);
  if (name == "fns") return decode_nth_bit(decoder);
  if (name == "bfe") return decode_field_extraction(decoder);
  if (name == "bfi") return decode_field_insertion(decoder);
  if (name == "szext") return decode_extension(decoder);
  return name == "bmsk" ? decode_bit_mask(decoder) : nullptr;
}

}  // namespace lb::ptx
