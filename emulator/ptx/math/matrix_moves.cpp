// ldmatrix, stmatrix and movmatrix, which move 8 x 8 matrices of 16 bits. In memory a lane addresses a row;
// in a register, four lanes hold one.
#include "emulator/ptx/machine/memory.h"
#include "fragments.h"

namespace lb::ptx {
namespace {

struct Squares {
  int count;
  bool is_transposed;

  Lanes addressing() const { return kAllLanes >> (kLanes - 8 * count); }

  // Eight rows of 16 bytes have the layout of a register.
  void copy(void* into, const void* from) const {
    u16 square[8][8], transposed[8][8];
    std::memcpy(square, from, sizeof square);
    if (!is_transposed) return static_cast<void>(std::memcpy(into, square, sizeof square));
    for (int row = 0; row < 8; ++row)
      for (int column = 0; column < 8; ++column) transposed[column][row] = square[row][column];
    std::memcpy(into, transposed, sizeof transposed);
  }
};

// Between a bit for each byte of eight rows, and the unwritten bits of a register.
void spread_marks(const Transfer& rows, int first, u32* bits) {
  auto* bytes = reinterpret_cast<u8*>(bits);
  for (u32 at = 0; at < kRegisterBytes; ++at) {
    const int row = first + at / 16;
    bytes[at] = has_lane(rows.with_unwritten, row) && (rows.unwritten[row] >> at % 16 & 1) != 0 ? 0xFF : 0;
  }
}

void gather_marks(const u32* bits, Transfer& rows, int first) {
  for (u32 at = 0; at < kRegisterBytes; ++at) {
    if (reinterpret_cast<const u8*>(bits)[at] == 0) continue;
    rows.with_unwritten |= lane_bit(first + at / 16);
    rows.unwritten[first + at / 16] |= 1 << at % 16;
  }
}

void run_ldmatrix(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  const auto squares = instruction.mode_as<Squares>();
  const Lanes lanes = squares.addressing();
  Transfer rows;
  load(warp, instruction, addresses_of(warp, instruction, squares.count, lanes), lanes, 16, rows);
  for (int index = 0; index < squares.count; ++index) {
    squares.copy(warp.lanes(instruction[index]), &rows.data[8 * index]);
    if (rows.with_unwritten == 0 && !warp.tainted) continue;
    u32 bits[kLanes];
    spread_marks(rows, 8 * index, bits);
    squares.copy(bits, bits);
    set_unwritten_bits(warp, instruction[index], bits);
  }
}

void run_stmatrix(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  const auto squares = instruction.mode_as<Squares>();
  const Lanes lanes = squares.addressing();
  Transfer rows;
  std::memset(rows.unwritten, 0, sizeof rows.unwritten);
  for (int index = 0; index < squares.count; ++index) {
    squares.copy(&rows.data[8 * index], warp.lanes(instruction[index]));
    if (const u32* unwritten = unwritten_bits(warp, instruction[index])) {
      u32 bits[kLanes];
      squares.copy(bits, unwritten);
      gather_marks(bits, rows, 8 * index);
    }
  }
  store(warp, instruction, addresses_of(warp, instruction, squares.count, lanes), lanes, 16, rows);
}

void run_movmatrix(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  Squares{1, true}.copy(warp.lanes(instruction[0]), warp.lanes(instruction[1]));
}

}  // namespace

Handler decode_matrix_move(Decoder& d) {
  const bool is_load = d.mnemonic() == "ldmatrix", is_store = d.mnemonic() == "stmatrix";
  if (!is_load && !is_store && d.mnemonic() != "movmatrix") return nullptr;
  decode_as_aligned(d);
  d.need_one_of({"m8n8"});
  d.need_type({Type::b16});
  if (!is_load && !is_store) {
    d.need_one_of({"trans"});
    uniform_operands(d, Type::b32, 1);
    d.set_taint(Taint::moved);
    return run_movmatrix;
  }
  if (is_store) need_target(d, 90);
  const Squares squares{1 << d.need_one_of({"x1", "x2", "x4"}), d.take("trans")};
  d.set_mode(squares);
  if (const Space space = d.take_space(); space != Space::generic && space != Space::shared)
    d.refuse("it needs shared memory");
  is_load ? d.destination(0, Type::b32, squares.count) : d.source(1, Type::b32, squares.count);
  d.address(is_load ? 1 : 0);
  return is_load ? run_ldmatrix : run_stmatrix;
}

}  // namespace lb::ptx
