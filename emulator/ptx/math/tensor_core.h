// The sums of Hopper's tensor cores.
#pragma once

#include "emulator/ptx/types.h"

namespace lb::ptx {

// D = A B + C, with A of m rows and k columns, and B of k rows and n columns.
struct Product {
  enum class Unit : u8 { mma, wmma, wgmma };

  Type a, b, c, d;
  u8 m, eighth_of_n, k;
  Unit unit : 2;
  bool saturates : 1, negates : 1;
  bool has_a_in_registers : 1, transposes_a : 1, transposes_b : 1;  // Of wgmma.

  int n() const { return 8 * eighth_of_n; }
};

// Each element's code, in the low bits of a cell, row after row with no gaps.
struct Matrices {
  alignas(32) u32 a[16 * 64];
  alignas(32) u32 b[32 * 256];
  alignas(32) u32 sums[16 * 256];  // C, and then D.
};

void multiply_accumulate(Product product, Matrices& matrices);

}  // namespace lb::ptx
