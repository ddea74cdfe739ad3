// atom and red. Lanes take their turns in the schedule's order.
#include <algorithm>

#include "semantics.h"

namespace lb::ptx {
namespace {

struct AtomicForm {
  u8 count;
  Use use;
  bool releases;
  bool returns;
};

template <class T>
Combine integer_extreme(bool is_maximum) {
  if (is_maximum) return [](u64 old, u64 operand, bool) -> u64 { return std::max<T>(old, operand); };
  return [](u64 old, u64 operand, bool) -> u64 { return std::min<T>(old, operand); };
}

Combine integer_atomic(std::string_view name, Type type) {
  if (bits_of(type) < 32) return nullptr;
  if (is_untyped(type) || is_integer(type)) {
    if (name == "and") return [](u64 old, u64 operand, bool) { return old & operand; };
    if (name == "or") return [](u64 old, u64 operand, bool) { return old | operand; };
    if (name == "xor") return [](u64 old, u64 operand, bool) { return old ^ operand; };
    if (name == "exch") return [](u64, u64 operand, bool) { return operand; };
  }
  if (!is_integer(type)) return nullptr;
  if (name == "add") return [](u64 old, u64 operand, bool) { return old + operand; };
  if (name == "min" || name == "max") {
    if (!is_signed(type)) return integer_extreme<u64>(name == "max");
    return type == Type::s32 ? integer_extreme<s32>(name == "max") : integer_extreme<s64>(name == "max");
  }
  if (type != Type::u32) return nullptr;
  if (name == "inc") return [](u64 old, u64 limit, bool) { return old >= limit ? 0 : old + 1; };
  if (name == "dec")
    return [](u64 old, u64 limit, bool) { return old == 0 || old > limit ? limit : old - 1; };
  return nullptr;
}

// Operands: the results, the address, the values (for cas, what it expects and then its value), and the form.
void run_atomic(Warp& any_warp, const Instruction& instruction, Lanes active) {
  WarpState& warp = state_of(any_warp);
  const auto form = std::bit_cast<AtomicForm>(*warp.lanes(instruction[instruction.operand_count - 1]));
  const auto combine = instruction.mode_as<Combine>();
  const int bytes = instruction[0].bits / 8;
  const u64 mask = ~u64{0} >> (64 - 8 * bytes);
  const Accessor by(warp, instruction, form.use);
  if (form.releases) note_fence(warp);
  if (form.returns) note_poll(warp, instruction.space);
  const Addresses addresses = addresses_of(warp, instruction, form.count, active);
  for (int turn = 0; turn < kLanes; ++turn) {
    const int lane = warp.grid->launch.schedule % 2 == 0 ? turn : kLanes - 1 - turn;
    if (!has_lane(active, lane)) continue;
    Spot spot =
        locate(by, lane, instruction.space, addresses.of[lane], bytes * form.count, bytes * form.count);
    for (int i = 0; i < form.count; ++i, spot = spot.after(bytes)) {
      const Operand& value = instruction[form.count + (combine == nullptr ? 2 : 1) + i];
      const bool was_unwritten = note_read(by, lane, spot, bytes);
      const bool gives_unwritten = has_lane(warp.unwritten(value), lane);
      u64 operand = value_in_lane(warp, value, lane) & mask;
      if (combine == nullptr) {
        u64 old = 0;
        std::memcpy(&old, spot.data, bytes);
        if (old != (value_in_lane(warp, instruction[2], lane) & mask)) operand = old;
      }
      set_lane(warp, instruction[i], lane, update_atomically(by, lane, spot, bytes, combine, operand));
      if (gives_unwritten || (was_unwritten && form.use != Use::atomic_store))
        mark_unwritten(by, spot, 0, bytes);
      if (was_unwritten || warp.tainted)
        warp.set_unwritten(instruction[i], was_unwritten ? kAllLanes : 0, lane_bit(lane));
    }
  }
}

}  // namespace

std::string_view need_atomic_name(Decoder& decoder) {
  const Decoder::Names names = {"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"};
  return names.begin()[decoder.need_one_of(names)];
}

Combine find_atomic(std::string_view name, Type type) {
  return is_float(type) ? float_atomic(name, type) : integer_atomic(name, type);
}

AtomicOperation atomic_operation(const Decoder& decoder, std::string_view name, Type type) {
  if (name == "cas" && is_untyped(type) && type != Type::b8) return {nullptr, Use::atomic_refinement};
  const bool is_bitwise = name == "and" || name == "or" || name == "xor" || name == "exch";
  const bool fits = is_bitwise == is_untyped(type) && !(name == "add" && type == Type::s64);
  const Combine combine = fits ? find_atomic(name, type) : nullptr;
  if (combine == nullptr) decoder.refuse("there is no such atomic operation");
  return {combine, name == "exch"                   ? Use::atomic_store
                   : name == "min" || name == "max" ? Use::atomic_refinement
                                                    : Use::atomic_update};
}

u64 update_atomically(const Accessor& by, int lane, const Spot& spot, int bytes, Combine combine,
                      u64 operand) {
  u64 old = 0;
  std::memcpy(&old, spot.data, bytes);
  const u64 updated = combine == nullptr ? operand : combine(old, operand, spot.bytes == nullptr);
  write(by, lane, spot, reinterpret_cast<const u8*>(&updated), bytes);
  return old;
}

Handler decode_atomic(Decoder& decoder) {
  const bool returns = decoder.mnemonic() == "atom";
  const Semantics semantics = take_semantics(decoder, Semantics::relaxed);
  decoder.take_space();
  const std::string_view name = need_atomic_name(decoder);
  const u8 count = 1 << (decoder.take_one_of({"v2", "v4", "v8"}) + 1);
  const Type type = decoder.need_type();
  if (is_float(type) && type != Type::f32 && type != Type::f64) decoder.need_one_of({"noftz"});
  if (count > 1 && (!is_float(type) || bits_of(type) * count > 128))
    decoder.refuse("there is no such vector atomic");
  if ((count == 1 && is_float(type) && name != "add") || (!returns && (name == "exch" || name == "cas"))) {
    decoder.refuse("there is no such atomic operation");
  }
  const AtomicOperation operation = atomic_operation(decoder, name, type);
  int index = 0;
  if (returns) decoder.destination(index++, type, count);
  for (int i = 0; i < count && !returns; ++i)
    decoder.destination(Term{.kind = Term::Kind::name, .name = "_"}, type);
  decoder.address(index++);
  if (name == "cas") decoder.source(index++, type);
  decoder.source(index++, type, count);
  take_cache_hints(decoder, index);
  decoder.append_constant(
      std::bit_cast<u32>(AtomicForm{count, operation.use, semantics >= Semantics::release, returns}),
      Type::b32);
  decoder.set_mode(operation.combine);
  decoder.set_taint(Taint::own);
  return run_atomic;
}

}  // namespace lb::ptx
