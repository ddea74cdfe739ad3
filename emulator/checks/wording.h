// The findings that both the source emulator and the PTX executor make. `who` is "thread 3 at a.cu:12".
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

#include "lastbit/hazards.h"
#include "use.h"

namespace lb::emu {

// `shape` has x, y and z. "33", or "(1, 1, 0)" if it has several dimensions.
template <class Shape>
std::string describe_index(std::uint64_t number, const Shape& shape) {
  if (shape.y == 1 && shape.z == 1) return std::to_string(number);
  return "(" + std::to_string(number % shape.x) + ", " + std::to_string(number / shape.x % shape.y) + ", " +
         std::to_string(number / shape.x / shape.y) + ")";
}

inline std::string describe_launch(const std::string& block, const std::string& kernel) {
  return ", in block " + block + " of the kernel " + kernel;
}

inline std::string how_to_allow(Hazard hazard) {
  return std::string(". If ") + (hazard == Hazard::race ? "the race is harmless" : "the value is discarded") +
         ", pass --allow " + std::string(kHazardNames.at(static_cast<std::size_t>(hazard)));
}

inline std::string does(Use use) {
  return only_reads(use) ? "reads" : use == Use::write ? "writes" : "updates atomically";
}

inline std::string did(Use use) {
  return only_reads(use) ? "read" : use == Use::write ? "wrote" : "updated atomically";
}

inline std::string missing_barrier(bool in_one_warp) {
  return in_one_warp ? "__syncwarp() or barrier" : "barrier";
}

inline std::string describe_race(const std::string& who, Use use, const std::string& place,
                                 const std::string& other, Use others_use, const std::string& missing) {
  return "race on shared memory: " + who + " " + does(use) + " " + place + ", which " + other + " " +
         did(others_use) + ", with no " + missing + " between them";
}

inline std::string describe_unwritten_shared(const std::string& who, Use use, const std::string& place) {
  return "unwritten shared memory: " + who + " " + does(use) + " " + place +
         ", which no thread of the block has written";
}

// `memory` is "shared" or "local".
inline std::string describe_overrun(const std::string& memory, const std::string& who, Use use,
                                    const std::string& place) {
  return "out of bounds in " + memory + " memory: " + who + (only_reads(use) ? " reads " : " writes ") +
         place;
}

// An access of `bytes` at `first`, which is not wholly inside the buffer from `begin` to `end`.
inline std::string describe_outside(const std::string& buffer, std::uint64_t begin, std::uint64_t end,
                                    const std::string& who, Use use, std::uint64_t first,
                                    std::uint64_t bytes) {
  const std::string verb = only_reads(use) ? "read" : "write";
  const std::string distance = first < begin
                                   ? "starting " + std::to_string(begin - first) + " before the start"
                                   : "ending " + std::to_string(first + bytes - end) + " past the end";
  return verb + " outside " + buffer + ": " + who + " " + verb + "s " + std::to_string(bytes) +
         (bytes == 1 ? " byte, " : " bytes, ") + distance + " of " + buffer;
}

inline std::string describe_misaligned(std::uint64_t address, std::uint64_t alignment,
                                       const std::string& line) {
  return "misaligned access: an address that needs " + std::to_string(alignment) +
         "-byte alignment is off by " + std::to_string(address % alignment) + ", at " + line;
}

inline std::string describe_divergent_barrier(std::size_t arrived, std::size_t threads,
                                              const std::string& line, const std::string& other_line) {
  return "divergent barrier: only " + std::to_string(arrived) + " of " + std::to_string(threads) +
         " threads reach the barrier at " + line + ", and others wait at " + other_line;
}

inline constexpr const char* kNotInOwnMask = "is not in its own mask";
inline constexpr const char* kLanesNeverArrive = "waits for lanes that never arrive";

inline std::string describe_divergent_warp(int lane, std::uint64_t mask, const std::string& line,
                                           const char* what) {
  char digits[17];
  std::snprintf(digits, sizeof digits, "%llx", static_cast<unsigned long long>(mask));
  return "divergent warp: lane " + std::to_string(lane) + " (mask 0x" + digits + ") at " + line + " " + what;
}

inline std::string describe_absent_source(const std::string& line, int reader, int source, bool exists,
                                          bool has_left) {
  return "the shuffle at " + line + " gives lane " + std::to_string(reader) +
         " an undefined value from lane " + std::to_string(source) + ", which " +
         (!exists    ? "the block does not have"
          : has_left ? "has left the kernel"
                     : "does not take part");
}

// The first limit of a GPU's that a launch breaks, or nothing.
class LaunchLimits {
 public:
  template <class Shape>
  LaunchLimits(const Shape& grid, const Shape& block) {
    check("gridDim.x", grid.x, 1, INT32_MAX);
    check("gridDim.y", grid.y, 1, 65535);
    check("gridDim.z", grid.z, 1, 65535);
    check("blockDim.x", block.x, 1, 1024);
    check("blockDim.y", block.y, 1, 1024);
    check("blockDim.z", block.z, 1, 64);
    check("the number of threads in a block", std::uint64_t{block.x} * block.y * block.z, 1, 1024);
  }

  void check(const char* what, std::uint64_t value, std::uint64_t least, std::uint64_t most) {
    if (!refusal.empty() || (value >= least && value <= most)) return;
    refusal = std::string("launch refused: ") + what + " is " + std::to_string(value) + ", and a GPU takes " +
              std::to_string(least) + " to " + std::to_string(most);
  }

  std::string refusal;
};

inline std::string describe_launch_bounds(std::uint64_t threads, std::uint64_t most) {
  return "launch refused: a block of " + std::to_string(threads) + " threads exceeds __launch_bounds__(" +
         std::to_string(most) + ")";
}

}  // namespace lb::emu
