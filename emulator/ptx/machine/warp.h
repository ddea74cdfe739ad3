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

// As many cells as one of the CPU's vectors holds. In these, a warp's results need not pass through memory.
template <class T, int kCount = kLanes>
struct Vectors {
  typedef T Vector __attribute__((vector_size(32), aligned(sizeof(T))));
  static constexpr int kWidth = sizeof(Vector) / sizeof(T);

  static void copy(T* into, const T* values) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount / kWidth; ++i)
      reinterpret_cast<Vector*>(into)[i] = reinterpret_cast<const Vector*>(values)[i];
  }

  // Each lane gets `chosen` if it is among `lanes`, and else `other`.
  static void choose(T* into, Lanes lanes, const T* chosen, const T* other) {
    static constexpr T kBits[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    const Vector spread = Vector{} + lanes;
#pragma GCC unroll 8
    for (int i = 0; i < kCount / kWidth; ++i) {
      const Vector bits = *reinterpret_cast<const Vector*>(kBits) << i * kWidth;
      reinterpret_cast<Vector*>(into)[i] = (spread & bits) == 0 ? reinterpret_cast<const Vector*>(other)[i]
                                                                : reinterpret_cast<const Vector*>(chosen)[i];
    }
  }
};

struct Warp {
  // T is u32 or u64, as Cell says.
  template <class T = u32>
  T* lanes(const Operand& operand) const {
    return reinterpret_cast<T*>(files[operand.is_constant] + operand.offset);
  }

  // `values` has all 32 lanes.
  template <class T>
  void write(const Operand& destination, const T* values, Lanes active) const {
    T* into = reinterpret_cast<T*>(files[0] + destination.offset);
    active == kAllLanes ? Vectors<T>::copy(into, values) : Vectors<T>::choose(into, active, values, into);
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
  int number = 0;  // In its block.
};

}  // namespace lb::ptx
