// How a warp's registers hold a matrix.
#pragma once

#include <bitset>

#include "handlers.h"
#include "tensor_core.h"

namespace lb::ptx {

// A line is a row of A or of the sums, or a column of B. Four lanes share a line, each with a run of its
// elements. Successive runs go down a tile of lines, eight at a time, then along it, then to the next tile.
struct Fragment {
  int bits;  // Of an element.
  int lines, length;
  int tile;  // 8 or 16 lines.
  int run;
  int line_stride, stride;  // In the matrix's cells.
  int copies = 1;           // wmma holds A and B of f16 several times over.

  u32 mask() const { return ~0U >> (32 - bits); }
  int registers() const { return lines * length * bits / (32 * kLanes) * copies; }

  // visit(register, shift, cell) for each element of lane 0.
  template <class Visit>
  void for_each_element(Visit visit) const {
    int bit = 0;
    for (int first = 0; first < lines; first += tile)
      for (int along = 0; along < length; along += 4 * run)
        for (int line = first; line < first + tile; line += 8)
          for (int i = along; i < along + run; ++i, bit += bits)
            visit(bit / 32, bit % 32, line * line_stride + i * stride);
  }

  int offset_of(int lane) const { return lane / 4 * line_stride + lane % 4 * run * stride; }
};

enum class Role : u8 { a, b, c, d };
Fragment fragment_of(Product product, Role role);

// Which results depend on unwritten memory. Rows and columns that only pad a tile spoil no others.
struct Spoiled {
  std::bitset<32> rows;
  std::bitset<256> columns;
  std::bitset<16 * 256> sums;
};

// Reads a role's registers into `matrices`, and notes what is unwritten in them.
void read_fragment(const Warp& warp, const Operand* registers, Product product, Role role, Matrices& matrices,
                   Spoiled& spoiled);
void write_sums(Warp& warp, const Operand* registers, Product product, const Matrices& matrices,
                const Spoiled& spoiled);

// A mask for each lane, or null if the register has none.
const u32* unwritten_bits(const Warp& warp, const Operand& source);
void set_unwritten_bits(Warp& warp, const Operand& destination, const u32* bits);

void need_whole_warp(const Warp& warp, const Instruction& instruction, Lanes active);

// For every matrix instruction: .sync.aligned, and its own way with unwritten bits.
void decode_as_aligned(Decoder& decoder);

// The shape, such as m16n8k16.
Product need_shape(Decoder& decoder, Product::Unit unit);
[[noreturn]] void refuse_shape(const Decoder& decoder, Product product);

// Refuses types of A, B and D that no tensor core combines.
void check_types(const Decoder& decoder, Product product);

// Names operand `index` as the registers of a role.
void fragment_operand(Decoder& decoder, int index, Product product, Role role, bool is_destination);

}  // namespace lb::ptx
