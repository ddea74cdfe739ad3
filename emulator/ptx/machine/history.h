// What races are found from: vector clocks, and the latest accesses to each byte of shared memory.
//
// A cluster's time ticks at each event that orders accesses. An agent is what makes accesses: the threads of
// a warp, one of its queues of asynchronous work, or the copies that an mbarrier tracks. A clock gives, for
// each agent, the time before which all its accesses are ordered before whoever holds the clock.
#pragma once

#include <vector>

#include "emulator/checks/use.h"
#include "instruction.h"

namespace lb::ptx {

using Time = u32;
using Clock = std::vector<Time>;

enum class Queue : u8 { copies, bulk_copies, wgmma };
inline constexpr int kQueues = 3;

struct Agents {
  static constexpr u32 kMbarriers = 64;  // More than these share agents, which can only hide a race.

  u32 warps = 0;
  u32 first_mbarrier = 0;
  u32 count = 0;

  u16 of_queue(u16 warp, Queue queue) const { return warp + warps * (1 + static_cast<int>(queue)); }
};

struct Commit {
  Time time;
  Lanes lanes;
};

struct WarpClock {
  u16 agent = 0;
  Clock known;
  bool has_fenced = false;

  // What each lane knows of the others, from meetings of only some. It is made when first needed.
  std::vector<Time> heard;
  Time own_copies_done = 0;  // Each lane has waited for its own cp.async up to here.
  std::vector<Commit> commits[kQueues];
};

struct Stamp {
  Time time = 0;
  u16 agent = 0;
  u8 lane = 0;
  emu::Use use = emu::Use::read;
  u32 instruction = 0;
};

// Two accesses that nothing orders are enough: a later one can be by the thread of only one.
struct HistoryCell {
  Stamp write;
  Stamp read;
  Stamp other;        // What a read or an atomic displaced.
  Lanes writers = 0;  // Other lanes of the writer's warp that wrote the same value.
};

// A cell stands for a line of 16 bytes until a narrower access splits that line. Nothing is cleared between
// blocks: old times are ordered before everything.
struct History {
  static constexpr int kLineShift = 4;

  std::vector<u8> shifts;                          // For each line, the log of the bytes in its cells.
  std::vector<HistoryCell> cells[kLineShift + 1];  // By that log.
};

}  // namespace lb::ptx
