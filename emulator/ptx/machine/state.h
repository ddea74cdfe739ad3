// A running launch. Its grid runs in clusters, most often of one block, and one cluster at a time.
#pragma once

#include <array>
#include <memory>

#include "findings.h"
#include "first_touches.h"
#include "program.h"

namespace lb::ptx {

struct Block;
struct Cluster;
struct Grid;

// Lanes that are at one instruction.
struct Path {
  u32 next = 0;
  Lanes lanes = 0;
  u64 stuck_at = 0;  // Its loop changes nothing, so it need not run while Grid::changes has this value.
  bool reads_global_memory = false;  // In that loop.
  bool is_resting = false;           // It has looped for long, so the others go first.
};

// The last time that a warp let the others run.
struct Spin {
  u32 next = 0;
  Lanes lanes = 0;
  u32 turns = 0;
  u32 idle_turns = 0;
  u64 changes = 0;
  u64 global_reads = 0;
  std::vector<u8> registers;
};

// The read that unwritten bits came from.
struct Blame {
  Space space = Space::shared;  // Generic for a shuffle, and global for a race.
  emu::Use use = emu::Use::read;
  u16 thread = 0;
  u32 instruction = 0;
  u64 address = 0;  // For a shuffle, the absent lane.
  bool has_left = false;
};

// Shared or local memory, with the state of each byte.
struct Bytes {
  static constexpr u8 kWritten = 0;
  static constexpr u8 kUnwritten = 1;
  static constexpr u8 kOutside = 2;
  static constexpr u8 kCopiedUnwritten = 4 | kUnwritten;

  std::vector<u8> data;
  std::vector<u8> states;
  Blame copied;  // Behind the latest kCopiedUnwritten.
};

inline constexpr int kNamedBarriers = 16;
inline constexpr int kWarpgroupBarriers = 8;
inline constexpr int kNotWaiting = -1;
inline constexpr int kClusterBarrier = -2;

struct WarpState : Warp {
  Grid* grid = nullptr;
  Cluster* cluster = nullptr;
  Block* block = nullptr;
  u8 tag = 0;  // See global_writers.h.
  Lanes present = 0;
  Lanes alive = 0;
  alignas(32) u32 thread_index[3][kLanes] = {};

  // A second copy follows the registers. While `tainted`, it says which of their bits are unwritten.
  std::unique_ptr<RegisterCells[]> registers;
  std::vector<std::optional<Blame>> blames;  // For each 128 bytes of registers. None if they are all written.
  mutable Blame latest_blame;

  std::vector<Path> paths;  // Latest in the program first.
  Lanes parked = 0;         // At a meeting, and so on no path.
  u32 parked_at[kLanes] = {};
  int waits_for = kNotWaiting;  // A barrier's number.
  u32 waits_at = 0;
  u32 barrier_votes = 0;
  u32 barrier_voters = 0;
  u64 cluster_arrivals = 0;
  u64 cluster_waits = 0;

  bool has_polled = false;  // It has read what another warp may change: its next loop may be a wait.
  u64 global_reads = 0;
  Spin spin;

  WarpClock clock;
  Bytes local;  // Lane after lane.
  bool has_local = false;
};

inline WarpState& state_of(Warp& warp) { return static_cast<WarpState&>(warp); }
inline const WarpState& state_of(const Warp& warp) { return static_cast<const WarpState&>(warp); }

struct Barrier {
  u32 expected = 0;  // Threads, or 0 for all that have not left.
  u32 arrived = 0;
  u32 arrived_warps = 0;  // A bit for each.
  u32 votes = 0;
  u32 voters = 0;
  const Instruction* uniform = nullptr;  // A __syncthreads() that some warp waits at.
  Clock clock;
};

struct Mbarrier {
  u32 address = 0;
  u16 agent = 0;  // Of the asynchronous writes that it tracks.
  s64 expected = 0;
  s64 pending = 0;
  s64 pending_bytes = 0;
  u64 phase = 0;
  Clock gathering;
  Clock released;
};

struct Block {
  u32 rank = 0;
  Dim3 index;
  std::vector<WarpState> warps;
  u32 alive_warps = 0;  // A bit for each.
  Bytes shared;
  FirstTouches first_touches;
  History history;
  std::array<Barrier, kNamedBarriers + kWarpgroupBarriers> barriers;
  std::vector<Mbarrier> mbarriers;
  Clock departed;  // All that the warps which have left knew.
};

struct Cluster {
  Dim3 index;
  std::vector<Block> blocks;
  std::vector<WarpState*> warps;  // In the order in which they run.
  u32 alive_warps = 0;
  u64 steps = 0;

  Agents agents;
  Time now = 1;
  Clock published;  // By fences and releases.
  u32 mbarriers = 0;
  bool has_passed_barrier = false;
  bool has_synchronized_globally = false;  // By a fence, or a load or an atomic that may have seen a flag.

  u64 barrier_phase = 0;
  u32 barrier_missing = 0;  // Warps.
  Clock barrier_gathering;
  Clock barrier_released;

  // Held back until the next barrier, as the read may yet turn out to be a race.
  std::optional<Finding> unwritten_read;
};

struct GlobalRegion {
  u64 address = 0;
  u64 bytes = 0;
  u8* data = nullptr;
  std::string_view name;
  bool is_read_only = false;
  mutable std::shared_ptr<u8> writers;  // See global_writers.h.
};

struct Grid {
  Program& program;
  const Kernel& kernel;
  const Launch& launch;
  Dim3 cluster_shape;
  std::vector<GlobalRegion> memory;  // In the order of their addresses, and never empty.
  Outcome outcome;

  std::vector<u8> shared_states;  // As a block starts.
  std::vector<u8> local_states;
  u64 changes = 1;  // To memory or to a barrier.
  u64 global_changes = 0;
  u64 global_polls = 0;
  u64 clock = 0;
  u32 workspace[2] = {8, 0};  // What cooperative groups synchronize a grid with.
};

// Runs the grid to its end, or throws a Finding.
void run_grid(Grid& grid);

// Runs a warp until it ends, waits or gives way. False if it could not run at all.
bool run_warp(WarpState& warp);
void add_path(WarpState& warp, u32 next, Lanes lanes);

// meetings.cpp
bool has_everyone(WarpState& warp, const Instruction& instruction, Lanes active);
void meet(WarpState& warp, const Instruction& instruction, Lanes active);
void park(WarpState& warp, u32 instruction, Lanes lanes);
void complete_meetings(WarpState& warp);
[[noreturn]] void fail_meeting(const WarpState& warp);

// barriers.cpp. `threads` is 0 for the whole block.
void arrive_at_barrier(WarpState& warp, const Instruction& instruction, int number, u32 threads, bool waits);
void arrive_at_cluster_barrier(WarpState& warp, const Instruction& instruction);
void wait_at_cluster_barrier(WarpState& warp, const Instruction& instruction);
void leave_kernel(WarpState& warp);

// taint.cpp
void run_tainted(WarpState& warp, const Instruction& instruction, Lanes active);
void begin_taint(WarpState& warp);
Operand shadow_of(const WarpState& warp, Operand operand);
void blame_latest(WarpState& warp, const Operand& destination);
// The value behind the latest blame is put to a use, such as "a branch".
void report_unwritten(WarpState& warp, const Instruction& instruction, const char* use);

inline bool is_surely_written(const WarpState& warp, const Operand& operand) {
  return !warp.tainted || operand.is_constant || !warp.blames[operand.offset / kRegisterBytes];
}

inline void run_instruction(WarpState& warp, const Instruction& instruction, Lanes active) {
  warp.tainted ? run_tainted(warp, instruction, active) : instruction.run(warp, instruction, active);
}

}  // namespace lb::ptx
