// A decoded instruction: a function over the lanes of a warp, and where its operands lie.
#pragma once

#include <bit>

#include "emulator/ptx/types.h"

namespace lb::ptx {

inline constexpr int kLanes = 32;
using Lanes = u32;  // A bit for each lane.
inline constexpr Lanes kAllLanes = ~Lanes{0};

constexpr Lanes lane_bit(int lane) { return Lanes{1} << lane; }
constexpr bool has_lane(Lanes lanes, int lane) { return (lanes >> lane & 1) != 0; }

template <class F>
[[gnu::always_inline]] inline void for_each_lane(Lanes lanes, F visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// The same, for a short `visit` that is worth unrolling.
template <class F>
[[gnu::always_inline]] inline void for_each_of_many(Lanes lanes, F visit) {
  if (lanes != kAllLanes) return for_each_lane(lanes, visit);

#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) visit(lane);
}

// A register, or a constant that stands in every lane.
struct Operand {
  u32 offset = 0;  // In bytes, into its file.
  bool is_constant = false;
  u8 bits = 32;  // 1 for a predicate.
  bool is_destination = false;
  bool is_negated = false;  // !p
};

// The lanes that an instruction waits for. It then runs once for them all, and orders their accesses.
enum class Meeting : u8 {
  none,
  mask,               // Those of its last operand.
  warp,               // All of the warp: .sync.aligned.
  alive,              // All that have not left the kernel, as at a barrier.
  alive_and_aligned,  // Which must also be on one line of the source.
};

// How unwritten bits pass from sources to destinations.
enum class Taint : u8 {
  lanewise,  // From any source to all bits of every destination, within each lane.
  own,       // The handler sees to it.
  // The handler only moves bits about: perhaps as its last operand says, or its last two.
  moved,
  moved_by_last,
  moved_by_last_two,
  bit_and,
  bit_or,
  bit_xor,
  across_lanes,  // From any lane to all.
  halves,        // Each half of the result comes from that half of each source.
  paired,        // The upper half comes from the first source, and the lower from the second.
};

// What follows an instruction.
enum class Flow : u8 {
  next,
  meeting,
  branch,  // `mode` is the target.
  exit,
  label,  // Only while decoding. `mode` is its number.
};

struct Warp;
struct Instruction;
// `active` is never empty. A handler leaves the registers of other lanes alone.
using Handler = void (*)(Warp& warp, const Instruction& instruction, Lanes active);

struct Instruction {
  Handler run = nullptr;
  const Operand* operands = nullptr;  // In the order in which the decoder was asked for them.
  u64 mode = 0;                       // The handler's own: see mode_as().
  s32 displacement = 0;               // Of its address.
  Operand guard = {.bits = 0};
  u16 operand_count = 0;
  Space space = Space::generic;
  Meeting meeting = Meeting::none;
  Taint taint = Taint::lanewise;
  Flow flow = Flow::next;
  mutable u8 seen = 0;     // See Coverage::branches.
  mutable u16 region = 0;  // Where it last found global memory.

  const Operand& operator[](int index) const { return operands[index]; }
  bool is_guarded() const { return guard.bits != 0; }

  template <class Mode>
  Mode mode_as() const {
    Mode value;
    __builtin_memcpy(static_cast<void*>(&value), &mode, sizeof value);
    return value;
  }
};

}  // namespace lb::ptx
