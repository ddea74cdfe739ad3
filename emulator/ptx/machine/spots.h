// One checked access of any length, in any state space.
#pragma once

#include <algorithm>

#include "memory.h"
#include "races.h"

namespace lb::ptx {

struct Spot {
  u8* data = nullptr;
  Bytes* bytes = nullptr;  // Null in global memory.
  Block* block = nullptr;  // Only in shared memory.
  u64 address = 0;
  const GlobalRegion* region = nullptr;  // Only in global memory.

  Spot after(u64 count) const { return {data + count, bytes, block, address + count, region}; }
  u8* states() const { return bytes->states.data() + (data - bytes->data.data()); }
};

// Checks bounds and alignment.
Spot locate(const Accessor& by, int lane, Space space, u64 address, u64 bytes, u32 alignment);

// The region that holds the address, or else any. It is remembered for the instruction's next turn.
const GlobalRegion& find_region(const Grid& grid, const Instruction& instruction, u64 address);
inline const GlobalRegion& region_of(const Grid& grid, const Instruction& instruction, u64 address) {
  const GlobalRegion& last = grid.memory[instruction.region < grid.memory.size() ? instruction.region : 0];
  return address - last.address < last.bytes ? last : find_region(grid, instruction, address);
}

// In global memory, a byte that may race counts as unwritten.
bool is_unwritten(const Accessor& by, const Spot& spot, u32 byte);
// Whether any byte is. If so, it sets the warp's latest blame.
bool find_unwritten(const Accessor& by, int lane, const Spot& spot, u32 bytes);

// These check for races. A read returns what find_unwritten() does.
bool note_read(const Accessor& by, int lane, const Spot& spot, u32 bytes);
void write(const Accessor& by, int lane, const Spot& spot, const u8* values, u32 bytes);

// After write(): some of those bytes hold unwritten values. In global memory that is a finding.
void mark_unwritten(const Accessor& by, const Spot& spot, u32 first, u32 bytes);

void load(const Accessor& by, const Addresses& addresses, Lanes active, int bytes, Transfer& into);
void store(const Accessor& by, const Addresses& addresses, Lanes active, int bytes, const Transfer& from);

// Where lanes store to one place, an H200 keeps the lowest lane's value. It stores 128 bytes at a time, so a
// wide store's later lanes overwrite its earlier ones.
template <int kBytes, class F>
void for_each_storing_lane(Lanes lanes, F visit) {
  constexpr int kAtOnce = std::min(kLanes, 128 / kBytes);
  for (int first = 0; first < kLanes; first += kAtOnce) {
    for (Lanes rest = lanes & kAllLanes >> (kLanes - kAtOnce) << first; rest != 0;
         rest ^= std::bit_floor(rest)) {
      visit(static_cast<int>(std::bit_width(rest)) - 1);
    }
  }
}

// The address that Decoder::address_pair() made operands `index` and `index + 1`.
u64 address_in_lane(Warp& warp, const Instruction& instruction, int index, int lane);

}  // namespace lb::ptx
