// mma.sync and wmma: products of matrices that lie in a warp's registers, and wmma's loads and stores.
#include "emulator/ptx/machine/memory.h"
#include "fragments.h"

namespace lb::ptx {
namespace {

void run_mma(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  const auto product = instruction.mode_as<Product>();
  Matrices matrices;
  Spoiled spoiled;
  const Operand* registers = instruction.operands + fragment_of(product, Role::d).registers();
  for (const Role role : {Role::a, Role::b, Role::c}) {
    read_fragment(warp, registers, product, role, matrices, spoiled);
    registers += fragment_of(product, role).registers();
  }
  multiply_accumulate(product, matrices);
  write_sums(warp, instruction.operands, product, matrices, spoiled);
}

Handler finish_product(Decoder& d, Product p) {
  p.saturates = p.d == Type::s32 && d.take("satfinite");
  d.set_mode(p);
  int index = 0;
  for (const Role role : {Role::d, Role::a, Role::b, Role::c})
    fragment_operand(d, index++, p, role, role == Role::d);
  return run_mma;
}

Type need_sum_type(Decoder& d) { return d.need_type({Type::f32, Type::f16, Type::s32}); }

Handler decode_mma_sync(Decoder& d) {
  if (d.has("sp") || d.has("sp::ordered_metadata")) d.refuse("the executor has no sparse products (.sp)");
  decode_as_aligned(d);
  Product p = need_shape(d, Product::Unit::mma);
  if (d.need_one_of({"row", "col"}) != 0 || d.need_one_of({"row", "col"}) != 1) d.refuse("it needs .row.col");
  p.d = need_sum_type(d);
  p.a = d.need_type();
  p.b = d.need_type();
  p.c = d.need_type({p.d});
  check_types(d, p);
  const int row_bytes = p.k * bits_of(p.a) / 8;
  const bool exists =
      p.m == 16 ? row_bytes == 16 || row_bytes == 32 : p.m == 8 && row_bytes == 16 && p.d == Type::s32;
  if (!exists || p.n() != 8 || !std::has_single_bit(p.k)) refuse_shape(d, p);
  return finish_product(d, p);
}

// `factors` is the type of A and B, if the instruction has them.
void check_wmma_shape(const Decoder& d, Product p, std::optional<Type> factors, Type sums) {
  const bool is_tf32 = p.m == 16 && p.n() == 16 && p.k == 8;
  const bool is_other = p.k == 16 && p.m * p.n() == 256 && p.m >= 8;
  const bool exists =
      factors ? (*factors == Type::tf32 ? is_tf32 : is_other) : is_other || (is_tf32 && sums == Type::f32);
  if (!exists) refuse_shape(d, p);
}

Handler decode_wmma_product(Decoder& d) {
  Product p = need_shape(d, Product::Unit::wmma);
  for (int i = 0; i < 2; ++i) d.need_one_of({"row", "col"});  // The loads have seen to them.
  p.d = need_sum_type(d);
  const Type second = d.need_type({Type::f16, Type::f32, Type::bf16, Type::tf32, Type::s8, Type::u8});
  const bool omits_factors = second == Type::f16 || second == Type::f32;
  p.a = omits_factors ? Type::f16 : second;
  p.b = omits_factors ? Type::f16 : d.need_type({second});
  p.c = omits_factors ? second : d.need_type({p.d});
  check_types(d, p);
  check_wmma_shape(d, p, p.a, p.d);
  return finish_product(d, p);
}

// The matrix in memory. The fragment's operands come first, then the address and the stride.
struct Stored {
  Type type;
  u8 m, eighth_of_n, k;
  Role role;
  bool is_by_columns;

  Product product() const {
    Product p{type, type, type, type, m, eighth_of_n, k};
    p.unit = Product::Unit::wmma;
    return p;
  }
  int rows() const { return role == Role::b ? k : m; }
  int columns() const { return role == Role::a ? k : 8 * eighth_of_n; }
  int dense_stride() const { return is_by_columns ? rows() : columns(); }
};

// visit(register, shift, addresses) for each element of the lanes.
template <class Visit>
void for_each_address(Warp& warp, const Instruction& instruction, const Fragment& fragment, Visit visit) {
  const auto stored = instruction.mode_as<Stored>();
  const Addresses start = addresses_of(warp, instruction, fragment.registers(), kAllLanes);
  const u32* strides = warp.lanes(instruction[fragment.registers() + 1]);
  const int bytes = fragment.bits / 8, columns = stored.columns();
  const int alignment = std::min(16, bytes * stored.dense_stride());
  if (start.of[0] % alignment != 0 || strides[0] * bytes % alignment != 0)
    warp.fail(
        Fault::misaligned, instruction, 0, "misaligned address",
        "gives wmma an address or a stride that is no multiple of " + std::to_string(alignment) + " bytes");
  fragment.for_each_element([&](int index, int shift, int first) {
    Addresses addresses;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int cell = first + fragment.offset_of(lane);
      const u64 row = cell / columns, column = cell % columns;
      addresses.of[lane] = start.of[lane] + bytes * (stored.is_by_columns ? column * strides[lane] + row
                                                                          : row * strides[lane] + column);
    }
    visit(index, shift, addresses);
  });
}

Fragment stored_fragment(const Instruction& instruction) {
  const auto stored = instruction.mode_as<Stored>();
  return fragment_of(stored.product(), stored.role);
}

void run_wmma_load(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  const Fragment fragment = stored_fragment(instruction);
  u32 values[8][kLanes] = {}, unwritten[8][kLanes] = {};
  for_each_address(warp, instruction, fragment, [&](int index, int shift, const Addresses& addresses) {
    Transfer loaded;
    load(warp, instruction, addresses, active, fragment.bits / 8, loaded);
    for_each_lane(loaded.with_unwritten,
                  [&](int lane) { unwritten[index][lane] |= fragment.mask() << shift; });
    for (int lane = 0; lane < kLanes; ++lane) {
      u32 element = 0;
      std::memcpy(&element, loaded.data[lane], fragment.bits / 8);
      values[index][lane] |= element << shift;
    }
  });
  const int distinct = fragment.registers() / fragment.copies;
  for (int index = 0; index < fragment.registers(); ++index) {
    warp.write(instruction[index], values[index % distinct], active);
    set_unwritten_bits(warp, instruction[index], unwritten[index % distinct]);
  }
}

void run_wmma_store(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  const Fragment fragment = stored_fragment(instruction);
  for_each_address(warp, instruction, fragment, [&](int index, int shift, const Addresses& addresses) {
    Transfer stored;
    const u32* unwritten = unwritten_bits(warp, instruction[index]);
    for (int lane = 0; lane < kLanes; ++lane) {
      const u32 element = warp.lanes(instruction[index])[lane] >> shift;
      std::memcpy(stored.data[lane], &element, sizeof element);
      if (unwritten == nullptr || (unwritten[lane] >> shift & fragment.mask()) == 0) continue;
      stored.with_unwritten |= lane_bit(lane);
      stored.unwritten[lane] = (1 << fragment.bits / 8) - 1;
    }
    store(warp, instruction, addresses, active, fragment.bits / 8, stored);
  });
}

Handler decode_wmma_move(Decoder& d, bool is_load) {
  const auto role = static_cast<Role>(is_load ? d.need_one_of({"a", "b", "c"}) : 3 + d.need_one_of({"d"}));
  const Product p = need_shape(d, Product::Unit::wmma);
  const bool is_factor = role == Role::a || role == Role::b;
  const Type type =
      is_factor ? d.need_type({Type::f16, Type::bf16, Type::tf32, Type::s8, Type::u8}) : need_sum_type(d);
  check_wmma_shape(d, p, is_factor ? std::optional(type) : std::nullopt, type);
  const Stored stored{type, p.m, p.eighth_of_n, p.k, role, d.need_one_of({"row", "col"}) == 1};
  d.set_mode(stored);
  if (d.take_space() > Space::shared) d.refuse("it needs global or shared memory");
  fragment_operand(d, is_load ? 0 : 1, stored.product(), role, is_load);
  d.address(is_load ? 1 : 0);
  if (d.operand_count() > 2) {
    d.source(2, Type::u32);
  } else {
    d.append_constant(stored.dense_stride(), Type::u32);
  }
  return is_load ? run_wmma_load : run_wmma_store;
}

}  // namespace

Handler decode_mma(Decoder& d) {
  if (d.mnemonic() == "mma") return decode_mma_sync(d);
  if (d.mnemonic() != "wmma") return nullptr;
  const int kind = d.need_one_of({"mma", "load", "store"});
  decode_as_aligned(d);
  return kind == 0 ? decode_wmma_product(d) : decode_wmma_move(d, kind == 1);
}

}  // namespace lb::ptx
