// Instructions that move bits between registers, whatever their type.
#include "dispatch.h"
#include "emulator/ptx/decode/builder.h"
#include "emulator/ptx/machine/state.h"

namespace lb::ptx {
namespace {

void move_predicate(Warp& warp, const Instruction& instruction, Lanes active) {
  warp.write_predicate(instruction[0], warp.predicate(instruction[1]), active);
}

template <class T>
void move_cells(Warp& warp, const Instruction& instruction, Lanes active) {
  warp.write(instruction[0], warp.lanes<T>(instruction[1]), active);
}

Handler copy_of(Type type) {
  return type == Type::pred ? move_predicate : bits_of(type) == 64 ? move_cells<u64> : move_cells<u32>;
}

template <class Whole, int kParts>
void unpack(Warp& warp, const Instruction& instruction, Lanes active) {
  const int bits = instruction[0].bits;
  const u32 mask = ~u32{0} >> (32 - bits);
  const Whole* wholes = warp.lanes<Whole>(instruction[kParts]);
  alignas(32) u32 parts[kParts][kLanes];
  for (int part = 0; part < kParts; ++part) {
    for (int lane = 0; lane < kLanes; ++lane)
      parts[part][lane] = static_cast<u32>(wholes[lane] >> part * bits) & mask;
  }
  for (int part = 0; part < kParts; ++part) warp.write(instruction[part], parts[part], active);
}

template <class Whole, class Part>
Handler packer() {
  constexpr int kBits = 8 * sizeof(Part);
  if constexpr (sizeof(Whole) == 2 * sizeof(Part)) {
    return lanewise([](Part a, Part b) -> Whole { return a | Whole{b} << kBits; });
  } else {
    return lanewise([](Part a, Part b, Part c, Part d) -> Whole {
      return a | Whole{b} << kBits | Whole{c} << 2 * kBits | Whole{d} << 3 * kBits;
    });
  }
}

Handler decode_packing(Decoder& decoder, Type type) {
  const bool packs = decoder.vector_size(1) > 1;
  const int parts = decoder.vector_size(packs ? 1 : 0);
  const int bits = bits_of(type) / parts;
  if ((parts != 2 && parts != 4) || bits < 8) decoder.refuse("this cannot be packed");
  const Type part = bits == 32 ? Type::b32 : bits == 16 ? Type::b16 : Type::b8;
  decoder.destination(0, packs ? type : part, packs ? 1 : parts);
  decoder.source(1, packs ? part : type, packs ? parts : 1);
  if (!packs && bits_of(type) == 64) return parts == 2 ? unpack<u64, 2> : unpack<u64, 4>;
  if (!packs) return parts == 2 ? unpack<u32, 2> : unpack<u32, 4>;
  if (parts == 4) return bits == 16 ? packer<u64, u16>() : packer<u32, u8>();
  return bits == 32 ? packer<u64, u32>() : bits == 16 ? packer<u32, u16>() : packer<u16, u8>();
}

Handler decode_move(Decoder& decoder) {
  const Type type = decoder.need_type();
  if (type == Type::u16x2 || type == Type::s16x2) decoder.refuse("this type cannot be moved");
  decoder.set_taint(Taint::moved);
  if (decoder.vector_size(0) > 1 || decoder.vector_size(1) > 1) return decode_packing(decoder, type);
  decoder.operands(type, {type});
  decoder.mark_as_copy();
  return copy_of(type);
}

template <class T>
void select(Warp& warp, const Instruction& instruction, Lanes active) {
  alignas(32) T results[kLanes];
  Vectors<T>::choose(results, warp.predicate(instruction[3]), warp.lanes<T>(instruction[1]),
                     warp.lanes<T>(instruction[2]));
  warp.write(instruction[0], results, active);
}

Handler decode_select(Decoder& decoder) {
  const Type type = decoder.need_type();
  if (bits_of(type) < 16) decoder.refuse("this type cannot be selected");
  decoder.operands(type, {type, type, Type::pred});
  decoder.set_taint(Taint::moved_by_last);
  return bits_of(type) == 64 ? select<u64> : select<u32>;
}

Handler decode_select_by_sign(Decoder& decoder) {
  struct Negative {  // The patterns that count as below zero, or are NaN.
    u32 above;       // Past this magnitude, a set sign counts.
    u32 nan;
  };
  const bool flushes = decoder.take("ftz");
  const Type type = decoder.need_type();
  const Type test = flushes ? decoder.need_type({Type::f32}) : decoder.need_type({Type::s32, Type::f32});
  if (bits_of(type) < 16) decoder.refuse("this type cannot be selected");
  decoder.operands(type, {type, type, test});
  decoder.set_taint(Taint::moved_by_last);
  decoder.set_mode(test == Type::s32 ? Negative{0x7FFFFFFF, 0x7FFFFFFF}
                                     : Negative{flushes ? 0x807FFFFF : 0x80000000, 0x7F800000});
  return by_cell(type, []<class T>(T) {
    return lane_by_lane(
        [](Mode<Negative> is, T a, T b, u32 c) { return c > is.above || (c & 0x7FFFFFFF) > is.nan ? b : a; });
  });
}

u32 permuted(u32 a, u32 b, u32 selectors) {
  u32 result = 0;
#pragma GCC unroll 4
  for (int byte = 0; byte < 4; ++byte) {
    const u32 selector = selectors >> 4 * byte;
    const u32 chosen = ((selector & 4) != 0 ? b : a) >> 8 * (selector & 3) & 0xFF;
    result |= ((selector & 8) != 0 ? -(chosen >> 7) & 0xFF : chosen) << 8 * byte;
  }
  return result;
}

// For a constant selector that extends no sign, which is what compilers use to move bytes about.
void permute_uniformly(Warp& warp, const Instruction& instruction, Lanes active) {
  const u32 selectors = *warp.lanes(instruction[3]);
  alignas(32) u32 results[kLanes] = {};
  for (int byte = 0; byte < 4; ++byte) {
    const u32 selector = selectors >> 4 * byte;
    const u32* words = warp.lanes(instruction[(selector & 4) != 0 ? 2 : 1]);
    for (int lane = 0; lane < kLanes; ++lane)
      results[lane] |= (words[lane] >> 8 * (selector & 3) & 0xFF) << 8 * byte;
  }
  warp.write(instruction[0], results, active);
}

Handler decode_permute(Decoder& decoder) {
  struct Selectors {
    u16 by_low_bits[4];
  };
  constexpr Selectors kModes[] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                  {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                  {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const int mode = decoder.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  const Type type = decoder.need_type({Type::b32});
  decoder.operands(type, {type, type, type});
  decoder.set_taint(Taint::moved_by_last);
  if (mode >= 0) {
    decoder.set_mode(kModes[mode]);
    return lane_by_lane([](Mode<Selectors> selectors, u32 a, u32 b, u32 c) {
      return permuted(a, b, selectors.by_low_bits[c & 3]);
    });
  }
  if (decoder.term(3).is_number() && (decoder.term(3).value & 0x8888) == 0) return permute_uniformly;
  return lanewise([](u32 a, u32 b, u32 c) { return permuted(a, b, c); });
}

struct Window {
  u64 base;
};

bool is_shared(Space space) { return space == Space::shared || space == Space::cluster; }

Handler decode_address_conversion(Decoder& decoder) {
  const bool is_from_generic = decoder.take("to");
  const Space space = decoder.take_space();
  if (space == Space::generic) decoder.refuse("a state space is missing");
  const Type type = decoder.need_type({Type::u64});
  decoder.operands(type, {type});
  const bool is_parameter = space == Space::param && !is_from_generic;
  if (!is_shared(space) && space != Space::local && !is_parameter) {
    decoder.set_taint(Taint::moved);
    decoder.mark_as_copy();
    return copy_of(type);
  }
  decoder.set_mode(Window{is_from_generic    ? 0
                          : is_parameter     ? kParameterWindow
                          : is_shared(space) ? kSharedWindow
                                             : kLocalWindow});
  return lanewise([](Mode<Window> window, u64 a) { return window.base | static_cast<u32>(a); });
}

Handler decode_space_test(Decoder& decoder) {
  const Space space = decoder.take_space();
  decoder.operands(Type::pred, {Type::u64});
  if (space == Space::global) return lanewise([](u64 a) { return a >> 48 != kSharedWindow >> 48; });
  if (!is_shared(space) && space != Space::local) decoder.refuse("the executor cannot test for this space");
  if (space == Space::shared) {
    decoder.set_taint(Taint::own);
    return [](Warp& warp, const Instruction& instruction, Lanes active) {
      Lanes own = 0;
      for_each_lane(active, [&](int lane) {
        const u64 rank = (warp.lanes<u64>(instruction[1])[lane] - kSharedWindow) >> kRankShift;
        if (rank == 0 || rank == state_of(warp).block->rank + 1) own |= lane_bit(lane);
      });
      warp.set_unwritten(instruction[0], warp.unwritten(instruction[1]), active);
      warp.write_predicate(instruction[0], own, active);
    };
  }
  decoder.set_mode(Window{is_shared(space) ? kSharedWindow : kLocalWindow});
  return lanewise([](Mode<Window> window, u64 a) { return is_in_window(a, window.base); });
}

Handler decode_block_mapping(Decoder& decoder) {
  decoder.take("shared::cluster");
  const Type type = decoder.need_type({Type::u32, Type::u64});
  decoder.operands(type, {type, Type::u32});
  return by_cell(type, []<class T>(T) {
    return lanewise(
        [](T address, u32 rank) { return (address & ~(T{0xFF} << kRankShift)) | (rank + 1) << kRankShift; });
  });
}

template <class T>
void load_parameter(Warp& warp, const Instruction& instruction, Lanes active) {
  const std::byte* arguments = state_of(warp).grid->launch.arguments.data() + instruction.mode;
  const int bytes = instruction[0].bits / 8;
  for (int i = 0; i < instruction.operand_count; ++i) {
    T value = 0;
    std::memcpy(&value, arguments + i * bytes, bytes);
    alignas(32) T values[kLanes];
    std::fill_n(values, kLanes, value);
    warp.write(instruction[i], values, active);
  }
}

// A kernel's parameter at a known address is the same throughout a launch. Other loads are checked.
Handler decode_parameter_load(Decoder& decoder) {
  if (decoder.operand_count() != 2 || !(decoder.has("param") || decoder.has("param::entry"))) return nullptr;
  const Term& address = decoder.term(1);
  if (address.kind != Term::Kind::address || address.parts.size() != 1) return nullptr;
  Builder& builder = decoder.builder();
  const Symbol* symbol = builder.find(address.parts[0].name);
  if (symbol == nullptr) return nullptr;
  const bool is_register = symbol->kind == Symbol::Kind::register_;
  const u64 base = is_register ? builder.registers[symbol->value].constant.value_or(0) : symbol->value;
  if (!is_in_window(base, kParameterWindow)) return nullptr;
  decoder.take_space();
  const int count = 1 << (decoder.take_one_of({"v2", "v4"}) + 1);
  const Type type = decoder.need_type();
  const u64 bytes = bits_of(type) / 8 * count;
  const u64 offset = base - kParameterWindow + address.parts[0].value;
  const u64 size = builder.program.parameter_bytes;
  if (bytes == 0 || offset > size || bytes > size - offset) decoder.refuse("this is outside the parameters");
  decoder.destination(0, type, count);
  decoder.set_mode(offset);
  return bits_of(type) == 64 ? load_parameter<u64> : load_parameter<u32>;
}

}  // namespace

Handler decode_data_movement(Decoder& decoder) {
  const std::string_view name = decoder.mnemonic();
  if (name == "mov") return decode_move(decoder);
  if (name == "selp") return decode_select(decoder);
  if (name == "slct") return decode_select_by_sign(decoder);
  if (name == "prmt") return decode_permute(decoder);
  if (name == "cvta") return decode_address_conversion(decoder);
  if (name == "isspacep") return decode_space_test(decoder);
  if (name == "mapa") return decode_block_mapping(decoder);
  return name == "ld" ? decode_parameter_load(decoder) : nullptr;
}

}  // namespace lb::ptx
