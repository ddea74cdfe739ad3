// setp, set and testp, where an operand or the result is a float.
#include "handlers.h"

namespace lb::ptx {
namespace {

enum Relation : u8 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
enum class Joining : u8 { none, both, either, one };

struct Test {
  Type type;
  Type result;
  u8 relations;  // Those for which it holds.
  Joining joining;
  bool ftz;
};

struct Order {
  Lanes less = 0, equal = 0, greater = 0;
};

Lanes bits_of_lanes(Ints truths) {
#ifdef __AVX2__
  return _mm256_movemask_ps(std::bit_cast<Floats>(truths));
#else
  Lanes lanes = 0;
  for (int i = 0; i < kWidth; ++i) lanes |= truths[i] & lane_bit(i);
  return lanes;
#endif
}

template <Type kType>
Order order_of_floats(const u32* left, const u32* right, bool ftz, int shift) {
  constexpr Binary kFormat = format_of(kType);
  Order order;
  for (int first = 0; first < kLanes; first += kWidth) {
    const auto value = [&](const u32* cells) {
      const Words x = widen(kFormat, load_words(cells + first) >> shift);
      return floats(ftz ? flushed(x, least_normal_of(kFormat)) : x);
    };
    const Floats a = value(left), b = value(right);
    order.less |= bits_of_lanes(a < b) << first;
    order.equal |= bits_of_lanes(a == b) << first;
    order.greater |= bits_of_lanes(a > b) << first;
  }
  return order;
}

// A long double holds any of them.
long double number_in(const Warp& warp, const Operand& operand, Type type, int lane) {
  if (type == Type::f64) return std::bit_cast<double>(warp.lanes<u64>(operand)[lane]);
  const int unused = 64 - bits_of(type);
  const u64 aligned = (unused == 0 ? warp.lanes<u64>(operand)[lane] : warp.lanes(operand)[lane]) << unused;
  if (is_signed(type)) return static_cast<s64>(aligned);
  return aligned;
}

Lanes holding(const Warp& warp, Test test, const Operand* sources, int half) {
  const u32 *left = warp.lanes(sources[0]), *right = warp.lanes(sources[1]);
  Order order;
  if (test.type == Type::f32) {
    order = order_of_floats<Type::f32>(left, right, test.ftz, 0);
  } else if (is_f16(test.type)) {
    order = order_of_floats<Type::f16>(left, right, test.ftz, 16 * half);
  } else if (is_bf16(test.type)) {
    order = order_of_floats<Type::bf16>(left, right, false, 16 * half);
  } else {
    for (int lane = 0; lane < kLanes; ++lane) {
      const long double a = number_in(warp, sources[0], test.type, lane),
                        b = number_in(warp, sources[1], test.type, lane);
      order.less |= Lanes{a < b} << lane;
      order.equal |= Lanes{a == b} << lane;
      order.greater |= Lanes{a > b} << lane;
    }
  }
  const auto counted = [&](Relation relation, Lanes lanes) {
    return (test.relations & relation) != 0 ? lanes : 0;
  };
  return counted(kLess, order.less) | counted(kEqual, order.equal) | counted(kGreater, order.greater) |
         counted(kUnordered, ~(order.less | order.equal | order.greater));
}

Lanes with_predicate(const Warp& warp, Test test, const Operand* sources, Lanes lanes) {
  if (test.joining == Joining::none) return lanes;
  const Lanes other = warp.predicate(sources[2]);
  return test.joining == Joining::both     ? lanes & other
         : test.joining == Joining::either ? lanes | other
                                           : lanes ^ other;
}

void run_setp(Warp& warp, const Instruction& instruction, Lanes active) {
  const auto test = instruction.mode_as<Test>();
  const Operand* sources = &instruction[2];
  const Lanes first = holding(warp, test, sources, 0);
  const Lanes second = is_half_pair(test.type) ? holding(warp, test, sources, 1) : ~first;
  const Lanes p = with_predicate(warp, test, sources, first), q = with_predicate(warp, test, sources, second);
  warp.write_predicate(instruction[1], q, active);
  warp.write_predicate(instruction[0], p, active);
}

// The commonest form: one predicate from two f32, with no other modifier.
template <int kRelations>
void run_plain_setp(Warp& warp, const Instruction& instruction, Lanes active) {
  const u32 *left = warp.lanes(instruction[1]), *right = warp.lanes(instruction[2]);
  constexpr bool kIsInverted = (kRelations & kUnordered) != 0;
  constexpr int kOrdered = kIsInverted ? ~kRelations : kRelations;
  Lanes lanes = 0;
#pragma GCC unroll 4
  for (int first = 0; first < kLanes; first += kWidth) {
    const Floats a = floats(load_words(left + first)), b = floats(load_words(right + first));
    Ints holds = {};
    if ((kOrdered & kLess) != 0) holds |= a < b;
    if ((kOrdered & kEqual) != 0) holds |= a == b;
    if ((kOrdered & kGreater) != 0) holds |= a > b;
    lanes |= bits_of_lanes(holds) << first;
  }
  warp.write_predicate(instruction[0], kIsInverted ? ~lanes : lanes, active);
}

template <int... kRelations>
Handler plain_setp(int relations, std::integer_sequence<int, kRelations...>) {
  static constexpr Handler kHandlers[] = {run_plain_setp<kRelations>...};
  return kHandlers[relations];
}

void run_set(Warp& warp, const Instruction& instruction, Lanes active) {
  const auto test = instruction.mode_as<Test>();
  const Operand* sources = &instruction[1];
  const int halves = is_half_pair(test.type) ? 2 : 1, width = bits_of(test.result) / halves;
  const Binary format = format_of(test.result);
  const u32 truth = is_float(test.result) ? format.bias << format.fraction_bits : ~0U >> (32 - width);
  u32 results[kLanes] = {};
  for (int half = 0; half < halves; ++half) {
    const Lanes lanes = with_predicate(warp, test, sources, holding(warp, test, sources, half));
    for_each_lane(lanes, [&](int lane) { results[lane] |= truth << 16 * half; });
  }
  warp.write(instruction[0], results, active);
}

u8 need_relations(Decoder& d, Type type) {
  // Each name's place in these lists spells its relations, from 1.
  if (is_float(type))
    return 1 + d.need_one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu",
                              "neu", "geu"});
  if (is_untyped(type)) return d.need_one_of({"eq", "ne"}) == 0 ? kEqual : kLess | kGreater;
  if (const int index = is_signed(type) ? -1 : d.take_one_of({"lo", "eq", "ls", "hi", "ne", "hs"});
      index >= 0)
    return 1 + index;
  return 1 + d.need_one_of({"lt", "eq", "le", "gt", "ne", "ge"});
}

Type need_compared_type(Decoder& d, Type result) {
  using enum Type;
  if (is_half_pair(result)) return d.need_type({result});
  if (result == pred) return d.need_type({f16, f16x2, bf16, bf16x2, f32, f64});
  if (result == u16 || result == s16) return d.need_type({f16, bf16});
  if (is_integer(result)) return d.need_type({f16, f16x2, bf16, bf16x2, f32, f64});
  if (result != f32 && d.take("f16")) return f16;
  if (result == bf16 && d.take("bf16")) return bf16;
  return d.need_type({f32, f64, b16, b32, b64, u16, u32, u64, s16, s32, s64});
}

template <class Real>
Handler class_test() {
  struct Classes {
    int accepted;
  };
  return lane_by_lane(
      [](Mode<Classes> classes, Real x) { return (classes.accepted >> std::fpclassify(x) & 1) != 0; });
}

Handler decode_testp(Decoder& d) {
  constexpr int kNormal = 1 << FP_NORMAL | 1 << FP_ZERO, kFinite = kNormal | 1 << FP_SUBNORMAL;
  constexpr int kClasses[] = {kFinite,     1 << FP_INFINITE, ~(1 << FP_NAN),
                              1 << FP_NAN, kNormal,          1 << FP_SUBNORMAL};
  d.set_mode(kClasses[d.need_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})]);
  const Type type = d.need_type({Type::f32, Type::f64});
  d.operands(Type::pred, {type});
  return type == Type::f32 ? class_test<float>() : class_test<double>();
}

}  // namespace

Handler decode_comparison(Decoder& d) {
  using enum Type;
  if (d.mnemonic() == "testp") return decode_testp(d);
  const bool is_setp = d.mnemonic() == "setp";
  if (!is_setp && d.mnemonic() != "set") return nullptr;

  Test test{};
  test.result = is_setp ? pred : d.need_type({f16, f16x2, bf16, bf16x2, f32, u16, s16, u32, s32});
  test.type = need_compared_type(d, test.result);
  test.relations = need_relations(d, test.type);
  test.joining = static_cast<Joining>(1 + d.take_one_of({"and", "or", "xor"}));
  test.ftz = (test.type == f32 || is_f16(test.type)) && !is_bf16(test.result) && d.take("ftz");
  if (is_setp && test.type == f32 && test.joining == Joining::none && !test.ftz && d.vector_size(0) == 1) {
    d.operands(pred, {f32, f32});
    return plain_setp(test.relations, std::make_integer_sequence<int, 2 * kUnordered>());
  }
  d.set_mode(test);
  if (is_setp && bits_of(test.type) == 16 && d.vector_size(0) == 2)
    d.refuse("it gives one predicate for this type");
  is_setp ? d.destination_pair(0, pred) : d.destination(0, test.result);
  d.source(1, test.type);
  d.source(2, test.type);
  if (test.joining != Joining::none) d.source(3, pred);
  if (!is_setp && is_half_pair(test.type) && test.joining == Joining::none) d.set_taint(Taint::halves);
  return is_setp ? run_setp : run_set;
}

}  // namespace lb::ptx
