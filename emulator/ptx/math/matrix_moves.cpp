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
};

// Eight rows of 16 bytes have the layout of a register.
void transpose_square(void* square) {
  u16 from[8][8], to[8][8];
  std::memcpy(from, square, sizeof from);
  for (int row = 0; row < 8; ++row)
    for (int column = 0; column < 8; ++column) to[column][row] = from[row][column];
  std::memcpy(square, to, sizeof to);
}

// visit(lane, row, bytes): the two bytes of a row that each half of a lane's register stands for.
template <class Visit>
void for_each_half(bool is_transposed, Visit visit) {
  for (int element = 0; element < 2 * kLanes; ++element) {
    const int row = is_transposed ? element % 8 : element / 8,
              column = is_transposed ? element / 8 : element % 8;
    visit(element / 2, row, static_cast<u16>(3 << 2 * column));
  }
}

void run_ldmatrix(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  const auto squares = instruction.mode_as<Squares>();
  Transfer rows;
  load(warp, instruction, addresses_of(warp, instruction, squares.count, squares.addressing()),
       squares.addressing(), 16, rows);
  for (int index = 0, first = 0; index < squares.count; ++index, first += 8) {
    u32* cells = warp.lanes(instruction[index]);
    std::memcpy(cells, &rows.data[first], kRegisterBytes);
    if (squares.is_transposed) transpose_square(cells);
    Lanes unwritten = 0;
    if (rows.with_unwritten != 0) {
      for_each_half(squares.is_transposed, [&](int lane, int row, u16 bytes) {
        if (has_lane(rows.with_unwritten, first + row) && (rows.unwritten[first + row] & bytes) != 0)
          unwritten |= lane_bit(lane);
      });
    }
    if (unwritten != 0 || warp.tainted) warp.set_unwritten(instruction[index], unwritten, active);
  }
}

void run_stmatrix(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  const auto squares = instruction.mode_as<Squares>();
  Transfer rows;
  std::memset(rows.unwritten, 0, sizeof rows.unwritten);
  for (int index = 0, first = 0; index < squares.count; ++index, first += 8) {
    u8* square = reinterpret_cast<u8*>(rows.data) + index * kRegisterBytes;
    std::memcpy(square, warp.lanes(instruction[index]), kRegisterBytes);
    if (squares.is_transposed) transpose_square(square);
    const Lanes unwritten = warp.tainted ? warp.unwritten(instruction[index]) : 0;
    if (unwritten == 0) continue;
    for_each_half(squares.is_transposed, [&](int lane, int row, u16 bytes) {
      if (!has_lane(unwritten, lane)) return;
      rows.with_unwritten |= lane_bit(first + row);
      rows.unwritten[first + row] |= bytes;
    });
  }
  store(warp, instruction, addresses_of(warp, instruction, squares.count, squares.addressing()),
        squares.addressing(), 16, rows);
}

void run_movmatrix(Warp& warp, const Instruction& instruction, Lanes active) {
  need_whole_warp(warp, instruction, active);
  std::memmove(warp.lanes(instruction[0]), warp.lanes(instruction[1]), kRegisterBytes);
  transpose_square(warp.lanes(instruction[0]));
  if (!warp.tainted) return;
  const Lanes before = warp.unwritten(instruction[1]);
  Lanes after = 0;
  for_each_half(true, [&](int lane, int row, u16 bytes) {
    if (has_lane(before, 4 * row + std::countr_zero(bytes) / 4)) after |= lane_bit(lane);
  });
  warp.set_unwritten(instruction[0], after, active);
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
