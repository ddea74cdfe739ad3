// Where a thread is in its kernel's source: the statement, the round of each loop around it, and the same for
// each caller. Running the earliest lanes first, and equal ones together, makes a warp reconverge after each
// branch, loop and call, however the host compiler has laid out the code.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "emulator.h"

namespace lb::emu {

// What a lane waits to do. Within one statement, they come in this order.
enum class Action : std::uint8_t { read, meet, write };

struct Path {
  // For each function: its loops, its statement, the calls that this has finished, and the one that it is in.
  // Empty in a kernel that compile.py has not marked.
  std::vector<std::uint64_t> steps;
  Action action = Action::meet;
  bool reading = false;  // It has read in this statement, and done nothing else since.
};

// As AMD's wavefronts do.
inline bool runs_in_lockstep(const Path& path) { return warpSize == 64 && !path.steps.empty(); }

std::strong_ordering compare(const Path& a, const Path& b);

// The running thread's. Null outside a kernel.
extern Path* running_path;

}  // namespace lb::emu
