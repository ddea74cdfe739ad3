// Chooses a handler by a type. `make` is a generic lambda, and gets a value of the type.
#pragma once

#include "emulator/ptx/decode/decoder.h"
#include "emulator/ptx/machine/lanewise.h"

namespace lb::ptx {

// For results whose low bits depend only on the low bits of the sources. Narrow cells are then masked.
template <class Make>
Handler by_width(Type type, Make make) {
  return bits_of(type) == 64 ? make(u64{}) : bits_of(type) == 32 ? make(u32{}) : make(u16{});
}

template <class Make>
Handler by_cell(Type type, Make make) {
  return bits_of(type) == 64 ? make(u64{}) : make(u32{});
}

template <class Make>
Handler by_integer(Type type, Make make) {
  if (!is_signed(type)) return by_width(type, make);
  return type == Type::s64 ? make(s64{}) : type == Type::s32 ? make(s32{}) : make(s16{});
}

inline Type need_integer(Decoder& decoder) {
  return decoder.need_type({Type::u16, Type::u32, Type::u64, Type::s16, Type::s32, Type::s64});
}

inline Type need_bits(Decoder& decoder) { return decoder.need_type({Type::b16, Type::b32, Type::b64}); }

// The value of an operand that all the lanes share.
inline u32 uniform(const Warp& warp, const Operand& operand, Lanes active) {
  return warp.lanes(operand)[std::countr_zero(active)];
}

inline u64 value_in_lane(const Warp& warp, const Operand& operand, int lane) {
  return operand.bits == 64 ? warp.lanes<u64>(operand)[lane] : warp.lanes(operand)[lane];
}

inline void set_lane(const Warp& warp, const Operand& operand, int lane, u64 value) {
  if (operand.bits == 64) warp.lanes<u64>(operand)[lane] = value;
  if (operand.bits != 64) warp.lanes(operand)[lane] = value;
}

inline void do_nothing(Warp&, const Instruction&, Lanes) {}

// Parts of the families that have files of their own. Each returns null for what is not its own.
Handler decode_bit_operation(Decoder& decoder);
Handler decode_integer_comparison(Decoder& decoder);
Handler decode_integer_conversion(Decoder& decoder);
Handler decode_atomic(Decoder& decoder);
Handler decode_runtime_call(Decoder& decoder);
Handler decode_mbarrier(Decoder& decoder);
Handler decode_bulk_copy(Decoder& decoder);
Handler decode_tensor_map_update(Decoder& decoder);

}  // namespace lb::ptx
