#include "fragments.h"

#include <algorithm>
#include <charconv>

#include "emulator/ptx/machine/state.h"

namespace lb::ptx {
namespace {

Type type_in(Product p, Role role) {
  return role == Role::a ? p.a : role == Role::b ? p.b : role == Role::c ? p.c : p.d;
}

std::string shape_name(Product p) {
  return "m" + std::to_string(p.m) + "n" + std::to_string(p.n()) + "k" + std::to_string(p.k);
}

void unpack(const Warp& warp, const Operand* registers, const Fragment& fragment, u32* cells) {
  const int down = fragment.offset_of(4), along = fragment.offset_of(1);
  fragment.for_each_element([&](int index, int shift, int cell) {
    const u32* lanes = warp.lanes(registers[index]);
#pragma GCC unroll 32
    for (int lane = 0; lane < kLanes; ++lane)
      cells[cell + lane / 4 * down + lane % 4 * along] = lanes[lane] >> shift;
  });
}

void pack(Warp& warp, const Operand* registers, const Fragment& fragment, const u32* cells) {
  const int down = fragment.offset_of(4), along = fragment.offset_of(1);
  const u32 mask = fragment.mask();
  fragment.for_each_element([&](int index, int shift, int cell) {
    u32* lanes = warp.lanes(registers[index]);
    const u32 kept = (1U << shift) - 1;
#pragma GCC unroll 32
    for (int lane = 0; lane < kLanes; ++lane)
      lanes[lane] = (lanes[lane] & kept) | (cells[cell + lane / 4 * down + lane % 4 * along] & mask) << shift;
  });
}

}  // namespace

Fragment fragment_of(Product p, Role role) {
  const int bits = bits_of(type_in(p, role)), n = p.n();
  // The hardware's tiles have 16 rows and 8 columns, so m8n32 runs transposed.
  const bool is_transposed = p.m == 8 && n == 32;
  if (role == Role::c || role == Role::d)
    return is_transposed ? Fragment{bits, n, p.m, 16, 2, 1, n}
                         : Fragment{bits, p.m, n, std::min<int>(p.m, 16), 2, n, 1};
  Fragment fragment = role == Role::a ? Fragment{bits, p.m, p.k, std::min<int>(p.m, 16), 32 / bits, p.k, 1}
                                      : Fragment{bits, n, p.k, is_transposed ? 16 : 8, 32 / bits, 1, n};
  if (p.unit == Product::Unit::wmma && type_in(p, role) == Type::f16)
    fragment.copies = 8 / fragment.registers();
  return fragment;
}

void read_fragment(const Warp& warp, const Operand* registers, Product p, Role role, Matrices& matrices,
                   Spoiled& spoiled) {
  const Fragment fragment = fragment_of(p, role);
  unpack(warp, registers, fragment,
         role == Role::a   ? matrices.a
         : role == Role::b ? matrices.b
                           : matrices.sums);
  if (!warp.tainted) return;
  fragment.for_each_element([&](int index, int shift, int first) {
    const u32* bits = unwritten_bits(warp, registers[index]);
    for (int lane = 0; bits != nullptr && lane < kLanes; ++lane) {
      if ((bits[lane] >> shift & fragment.mask()) == 0) continue;
      const int cell = first + fragment.offset_of(lane);
      if (role == Role::a) spoiled.rows.set(cell / p.k);
      if (role == Role::b) spoiled.columns.set(cell % p.n());
      if (role == Role::c) spoiled.sums.set(cell);
    }
  });
}

void write_sums(Warp& warp, const Operand* registers, Product p, const Matrices& matrices,
                const Spoiled& spoiled) {
  const Fragment fragment = fragment_of(p, Role::d);
  pack(warp, registers, fragment, matrices.sums);
  const bool is_clean = spoiled.rows.none() && spoiled.columns.none() && spoiled.sums.none();
  if (is_clean && !warp.tainted) return;
  u32 bits[kLanes];
  fragment.for_each_element([&](int index, int shift, int first) {
    if (shift == 0) std::ranges::fill(bits, 0);
    for (int lane = 0; lane < kLanes && !is_clean; ++lane) {
      const int cell = first + fragment.offset_of(lane);
      if (spoiled.rows[cell / p.n()] || spoiled.columns[cell % p.n()] || spoiled.sums[cell])
        bits[lane] |= fragment.mask() << shift;
    }
    set_unwritten_bits(warp, registers[index], bits);
  });
}

const u32* unwritten_bits(const Warp& warp, const Operand& source) {
  return warp.unwritten(source) == 0 ? nullptr : warp.lanes(shadow_of(state_of(warp), source));
}

void set_unwritten_bits(Warp& warp, const Operand& destination, const u32* bits) {
  const bool has_any = std::any_of(bits, bits + kLanes, std::identity());
  warp.set_unwritten(destination, has_any ? kAllLanes : 0, kAllLanes);
  if (has_any) warp.write(shadow_of(state_of(warp), destination), bits, kAllLanes);
}

void need_whole_warp(const Warp& warp, const Instruction& instruction, Lanes active) {
  if (active == kAllLanes) return;
  warp.fail(Fault::divergence, instruction, std::countr_zero(active), "divergence",
            "runs a matrix instruction without lane " + std::to_string(std::countr_one(active)) +
                ": it needs all 32");
}

void decode_as_aligned(Decoder& d) {
  d.need_one_of({"sync"});
  d.need_one_of({"aligned"});
  d.set_meeting(Meeting::warp);
  d.set_taint(Taint::own);
}

Product need_shape(Decoder& d, Product::Unit unit) {
  const std::string shape(d.take_starting("m"));
  const auto size_after = [&](char letter) {
    int size = 0;
    const std::size_t at = shape.find(letter);
    if (at != std::string::npos) std::from_chars(shape.data() + at + 1, shape.data() + shape.size(), size);
    return static_cast<u8>(letter == 'n' ? size / 8 : size);
  };
  const Product product{
      .m = size_after('m'), .eighth_of_n = size_after('n'), .k = size_after('k'), .unit = unit};
  if (shape_name(product) != shape)
    d.refuse(shape.empty() ? "it needs a shape" : "." + shape + " is no shape");
  return product;
}

void refuse_shape(const Decoder& d, Product p) { d.refuse("these types have no shape " + shape_name(p)); }

void check_types(const Decoder& d, Product p) {
  const auto are_among = [&](Type one, Type other) {
    return (p.a == one || p.a == other) && (p.b == one || p.b == other);
  };
  const bool sums_halves = are_among(Type::f16, Type::f16) || are_among(Type::e4m3, Type::e5m2);
  const bool is_known = p.d == Type::s32 ? are_among(Type::s8, Type::u8) ||
                                               (are_among(Type::s4, Type::u4) && p.unit == Product::Unit::mma)
                        : p.d == Type::f16 ? sums_halves
                                           : sums_halves || are_among(Type::bf16, Type::bf16) ||
                                                 are_among(Type::tf32, Type::tf32);
  if (!is_known)
    d.refuse("the executor has no product of ." + std::string(name_of(p.a)) + " and ." +
             std::string(name_of(p.b)) + " into ." + std::string(name_of(p.d)));
  if (p.a == Type::e4m3 || p.a == Type::e5m2) need_target(d, 89);
}

void fragment_operand(Decoder& d, int index, Product p, Role role, bool is_destination) {
  const Type element = type_in(p, role),
             type = element == Type::f32 || element == Type::s32 ? element : Type::b32;
  const int count = fragment_of(p, role).registers();
  is_destination ? d.destination(index, type, count) : d.source(index, type, count);
}

}  // namespace lb::ptx
