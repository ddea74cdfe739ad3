// What an instruction sees of its warp: the registers, each an array over the lanes.
#pragma once

#include <cstring>
#include <string>
#include <type_traits>

#include "emulator/ptx/executor.h"
#include "instruction.h"

namespace lb::ptx {

// A value of up to 32 bits lies in a u32. Writers clear the bits above its type, and readers ignore them.
template <class T>
using Cell = std::conditional_t<sizeof(T) == 8, u64, u32>;

inline constexpr u32 kRegisterBytes = kLanes * sizeof(u32);

template <class T>
void blend(T* __restrict into, const T* __restrict values, Lanes lanes) {
  static constexpr u32 kBits[kLanes] = {1U << 0,  1U << 1,  1U << 2,  1U << 3,  1U << 4,  1U << 5,  1U << 6,
                                        1U << 7,  1U << 8,  1U << 9,  1U << 10, 1U << 11, 1U << 12, 1U << 13,
                                        1U << 14, 1U << 15, 1U << 16, 1U << 17, 1U << 18, 1U << 19, 1U << 20,
                                        1U << 21, 1U << 22, 1U << 23, 1U << 24, 1U << 25, 1U << 26, 1U << 27,
                                        1U << 28, 1U << 29, 1U << 30, 1U << 31};
  for (int lane = 0; lane < kLanes; ++lane) {
    const T keep = (lanes & kBits[lane]) == 0 ? ~T{0} : T{0};
    into[lane] = (into[lane] & keep) | (values[lane] & ~keep);
  }
}

struct Warp {
  // T is u32 or u64, as Cell says.
  template <class T = u32>
  T* lanes(const Operand& operand) const {
    return reinterpret_cast<T*>(files[operand.is_constant] + operand.offset);
  }

  // `values` has all 32 lanes, and is not itself a register.
  template <class T>
  void write(const Operand& destination, const T* values, Lanes active) const {
    T* into = reinterpret_cast<T*>(files[0] + destination.offset);
    if (active != kAllLanes) return blend(into, values, active);
    for (int lane = 0; lane < kLanes; ++lane) into[lane] = values[lane];
  }

  Lanes predicate(const Operand& operand) const {
    return *lanes(operand) ^ (operand.is_negated ? kAllLanes : 0);
  }

  void write_predicate(const Operand& destination, Lanes values, Lanes active) const {
    Lanes& into = *lanes(destination);
    into = (into & ~active) | (values & active);
  }

  // For instructions with Taint::own. While `tainted` is false no register holds unwritten bits, and
  // clearing them may be skipped.
  Lanes unwritten(const Operand& operand) const;
  // Among `active`, the lanes of `unwritten` become wholly so and the others clean. A finding will blame the
  // read behind the latest source or load that had unwritten bits.
  void set_unwritten(const Operand& destination, Lanes unwritten, Lanes active);

  // Ends the launch with a finding: "HEADING: thread N at FILE:LINE WHAT, in block ...".
  [[noreturn]] void fail(Fault fault, const Instruction& instruction, int lane, const std::string& heading,
                         const std::string& what) const;

  u8* files[2] = {};  // Registers, and constants.
  bool tainted = false;
  int nudge = 0;   // Launch::nudge.
  int number = 0;  // In its block.
};

}  // namespace lb::ptx
