// setp and set on integers. Every relation is == or <, perhaps with its sources swapped or its result
// negated.
#include "dispatch.h"
#include "emulator/ptx/parse/syntax.h"

namespace lb::ptx {
namespace {

enum class Joint : u8 { none, both, either, one };

struct Relation {
  Lanes negation = 0;
  Joint joint = Joint::none;
  bool gives_word = false;
};

Lanes joined(Joint joint, Lanes a, Lanes b) {
  return joint == Joint::both ? a & b : joint == Joint::either ? a | b : joint == Joint::one ? a ^ b : a;
}

// Operands: the result, a and b. A rarer form goes on with a predicate to join, and the opposite result.
void finish_comparison(Warp& warp, const Instruction& instruction, Lanes active, Lanes holds) {
  const auto relation = instruction.mode_as<Relation>();
  const Lanes other = warp.predicate(instruction[3]);
  const Lanes result = joined(relation.joint, holds, other);
  if (relation.gives_word) {
    return for_each_lane(
        active, [&](int lane) { warp.lanes(instruction[0])[lane] = has_lane(result, lane) ? ~u32{0} : 0; });
  }
  warp.write_predicate(instruction[0], result, active);
  if (instruction.operand_count > 4)
    warp.write_predicate(instruction[4], joined(relation.joint, ~holds, other), active);
}

template <class T, bool kIsEquality>
void compare(Warp& warp, const Instruction& instruction, Lanes active) {
  const Cell<T>* a = warp.lanes<Cell<T>>(instruction[1]);
  const Cell<T>* b = warp.lanes<Cell<T>>(instruction[2]);
  alignas(32) u32 results[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto x = static_cast<T>(a[lane]);
    const auto y = static_cast<T>(b[lane]);
    results[lane] = (kIsEquality ? x == y : x < y) ? ~u32{0} : 0;
  }
  const Lanes holds = sign_bits(results) ^ instruction.mode_as<Relation>().negation;
  if (instruction.operand_count > 3) return finish_comparison(warp, instruction, active, holds);
  warp.write_predicate(instruction[0], holds, active);
}

}  // namespace

Handler decode_integer_comparison(Decoder& decoder) {
  const int named = decoder.need_one_of({"eq", "ne", "lt", "ge", "gt", "le", "lo", "hs", "hi", "ls"});
  const Relation relation{named % 2 == 1 ? kAllLanes : 0,
                          static_cast<Joint>(decoder.take_one_of({"and", "or", "xor"}) + 1),
                          decoder.mnemonic() == "set"};
  decoder.set_mode(relation);
  const Type result = relation.gives_word ? decoder.need_type({Type::u32, Type::s32}) : Type::pred;
  const Type type = named < 2   ? decoder.need_type({Type::b16, Type::b32, Type::b64, Type::u16, Type::u32,
                                                     Type::u64, Type::s16, Type::s32, Type::s64})
                    : named < 6 ? need_integer(decoder)
                                : decoder.need_type({Type::u16, Type::u32, Type::u64});
  const Term& first = decoder.term(0);
  const bool is_pair = first.kind == Term::Kind::pair && !relation.gives_word;
  const bool swaps = named / 2 == 2 || named / 2 == 4;
  decoder.destination(is_pair ? first.parts[0] : first, result);
  decoder.source(swaps ? 2 : 1, type);
  decoder.source(swaps ? 1 : 2, type);
  if (relation.joint != Joint::none) {
    decoder.source(3, Type::pred);
  } else if (is_pair || relation.gives_word) {
    decoder.append_constant(0, Type::pred);
  }
  if (is_pair) decoder.destination(first.parts[1], Type::pred);
  if (named < 2) return by_width(type, []<class T>(T) -> Handler { return compare<T, true>; });
  return by_integer(type, []<class T>(T) -> Handler { return compare<T, false>; });
}

}  // namespace lb::ptx
