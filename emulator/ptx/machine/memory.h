// Checked access to every state space. A fault ends the launch, and does not return.
#pragma once

#include "warp.h"

namespace lb::ptx {

struct Addresses {
  alignas(32) u64 of[kLanes];
};

// Up to 16 bytes for each lane.
struct Transfer {
  alignas(32) u8 data[kLanes][16];
  Lanes with_unwritten = 0;
  u16 unwritten[kLanes];  // A bit for each byte. It has meaning only in the lanes of `with_unwritten`.
};

// The address that Decoder::address() made operand `index`, with the instruction's displacement.
Addresses addresses_of(Warp& warp, const Instruction& instruction, int index, Lanes active);

// In the instruction's space. `bytes` is a power of two, to which each address must be aligned.
void load(Warp& warp, const Instruction& instruction, const Addresses& addresses, Lanes active, int bytes,
          Transfer& into);
void store(Warp& warp, const Instruction& instruction, const Addresses& addresses, Lanes active, int bytes,
           const Transfer& from);

struct SharedBytes {
  const u8* data;
  const u8* unwritten;  // Nonzero for each byte that is.
};

// For wgmma: a multiple of 16 bytes of the block's shared memory, which the whole warp reads from now until
// the wgmma.wait_group that covers the instruction.
SharedBytes read_for_wgmma(Warp& warp, const Instruction& instruction, u32 address, u32 bytes);

// Where a swizzle of 32, 64 or 128 bytes puts a shared address. A width of 16 is no swizzle.
constexpr u32 swizzled(u32 address, u32 width) { return address ^ (address >> 3 & (width - 16)); }

}  // namespace lb::ptx
