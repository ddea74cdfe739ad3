// A clock ticks at each event that orders threads. An access is safe from another if such an event of both
// their threads lies between them, so the verdict does not depend on which of the two ran first.
#include "races.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "block.h"

namespace lb::emu {
namespace {

using Time = std::uint64_t;

Time now = 1;
Time block_began = 1;
Time last_barrier = 1;
Time last_warp_meeting[kMaxThreads];         // By a warp's first thread.
Time last_heard_of[kMaxThreads][kMaxLanes];  // A thread of a lane in its warp, in meetings of some lanes.
Time last_fence[kMaxThreads];
Time last_atomic[kMaxThreads];

struct Access {
  Time time : 40 = 0;
  Use use : 8 = Use::read;
  std::int16_t thread = 0;
  const void* instruction = nullptr;
};

// Two that nothing orders are enough: a later access can be by the thread of only one.
struct Accesses {
  Access last;
  Access other;
};

struct Cell {
  Accesses reads;
  Accesses writes;
};

// A cell stands for a line of 16 bytes until a narrower access splits that line, for the rest of the block.
// Nothing is cleared: old times mean nothing.
constexpr int kLineShift = 4;

struct History {
  struct Line {
    Time split_at = 0;
    int shift = kLineShift;
  };

  int shift_at(std::size_t byte) const {
    const Line& line = lines[byte >> kLineShift];
    return line.split_at < block_began ? kLineShift : line.shift;
  }
  const Cell& cell_at(std::size_t byte) const { return cells[shift_at(byte)][byte >> shift_at(byte)]; }

  std::vector<Line> lines;
  std::vector<Cell> cells[kLineShift + 1];  // By the log of the bytes that each stands for.
};

struct Suspicion {
  const SharedVariable* variable;
  std::size_t byte;
  Access access;
  Access earlier;
  std::uint8_t old_value;
};

std::vector<History> histories;
std::vector<Suspicion> racing_writes;
std::optional<Suspicion> unwritten_read;

int first_of_warp(int thread) { return thread & -warpSize; }

bool is_unordered_since_barrier(const Access& access) {
  const int thread = access.thread;
  if (const int first = first_of_warp(thread); first == first_of_warp(running_thread)) {
    if (access.time < std::max(last_warp_meeting[first], last_heard_of[running_thread][thread - first])) {
      return false;
    }
  }
  // A fence and then an atomic is how a lock or a flag hands data over.
  return access.time >= last_fence[thread] || last_atomic[running_thread] < last_fence[thread];
}

inline bool races_with_running_thread(const Access& access) {
  return access.time >= last_barrier && access.thread != running_thread && is_unordered_since_barrier(access);
}

void raise_race(const Suspicion& race) {
  if (tolerate(Hazard::race)) return;
  const Access& access = race.access;
  const Access& other = race.earlier;
  raise_finding(describe_race(describe_thread(access.thread, access.instruction), access.use,
                              race.variable->describe(static_cast<std::ptrdiff_t>(race.byte)),
                              describe_thread(other.thread, other.instruction), other.use,
                              missing_barrier(first_of_warp(access.thread) == first_of_warp(other.thread))),
                Hazard::race);
}

History& history_of(const SharedVariable& variable) {
  if (variable.number >= histories.size()) histories.resize(variable.number + 1);
  History& history = histories[variable.number];
  if (const std::size_t count = (variable.bytes >> kLineShift) + 1; history.lines.size() < count) {
    history.lines.resize(count);
    history.cells[kLineShift].resize(count);
  }
  return history;
}

void split_line(History& history, std::size_t line, int shift) {
  std::vector<Cell>& finer = history.cells[shift];
  const int count = 1 << (kLineShift - shift);
  if (finer.size() < history.lines.size() * count) finer.resize(history.lines.size() * count);
  for (std::size_t i = line * count; i < (line + 1) * count; ++i) finer[i] = history.cell_at(i << shift);
  history.lines[line] = {now, shift};
}

// A vector or a struct may be copied with parts that were never written, and the compiler may split the copy.
// So it counts only if nothing was written in the whole unit of the variable's alignment. A write that was
// not instrumented, as by a library's memcpy, shows as bytes other than junk.
bool is_unwritten(const SharedVariable& variable, const History& history, std::size_t offset,
                  std::size_t bytes) {
  const std::size_t unit = std::min<std::size_t>(variable.alignment, 16);
  const std::size_t end = std::min((offset + bytes + unit - 1) / unit * unit, variable.bytes);
  for (std::size_t byte = offset / unit * unit; byte < end; ++byte) {
    if (history.cell_at(byte).writes.last.time >= block_began || variable.data[byte] != junk_byte()) {
      return false;
    }
  }
  return true;
}

void remember(Accesses& known, const Access& access) {
  if (races_with_running_thread(known.last)) {
    const auto in_own_warp = [](const Access& earlier) {
      return first_of_warp(earlier.thread) == first_of_warp(running_thread);
    };
    // Another warp's access is worth more, as no __syncwarp() can order it.
    if (!in_own_warp(known.last) || known.other.time < last_barrier || in_own_warp(known.other)) {
      known.other = known.last;
    }
  }
  known.last = access;
}

}  // namespace

void record_access(const SharedVariable& variable, std::size_t offset, std::size_t bytes, Use use,
                   const void* instruction) {
  History& history = history_of(variable);
  const int widest = std::countr_zero(offset | bytes);
  const Access access{now, use, static_cast<std::int16_t>(running_thread), instruction};
  if (use != Use::write && use != Use::atomic_store &&
      history.cell_at(offset).writes.last.time < block_began && !unwritten_read &&
      is_unwritten(variable, history, offset, bytes)) {
    unwritten_read = Suspicion{&variable, offset, access};
  }
  const auto races = [&](const Access& earlier) {
    return races_with_running_thread(earlier) && conflict(use, earlier.use);
  };
  int shift = 0;
  for (std::size_t byte = offset; byte < offset + bytes; byte += std::size_t{1} << shift) {
    shift = history.shift_at(byte);
    if (shift > widest) split_line(history, byte >> kLineShift, shift = widest);
    Cell& cell = history.cells[shift][byte >> shift];
    const Access& write = cell.writes.last;
    if (use == Use::write && write.use == Use::write && races(write)) {
      for (std::size_t at = byte; at < byte + (std::size_t{1} << shift); ++at) {
        racing_writes.push_back({&variable, at, access, write, variable.data[at]});
      }
      cell.writes.last = access;
      continue;
    }
    const auto test = [&](const Accesses& known) {
      if (races(known.last)) raise_race({&variable, byte, access, known.last});
      if (races(known.other)) raise_race({&variable, byte, access, known.other});
    };
    // `other` is never later than `last`.
    if (cell.writes.last.time >= last_barrier) test(cell.writes);
    if (use != Use::read && cell.reads.last.time >= last_barrier) test(cell.reads);
    remember(use == Use::read ? cell.reads : cell.writes, access);
  }
}

void order_new_block() {
  block_began = last_barrier = ++now;
  racing_writes.clear();
  unwritten_read.reset();
}

void order_at_barrier() { last_barrier = ++now; }

void order_lanes(int first_thread, std::uint64_t lanes, bool whole_warp) {
  ++now;
  if (whole_warp) {
    last_warp_meeting[first_thread] = now;
    return;
  }
  // Each lane learns of the others, and of all that they had heard.
  Time pooled[kMaxLanes] = {};
  for (std::uint64_t rest = lanes; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const Time* heard = last_heard_of[first_thread + lane];
    for (int other = 0; other < warpSize; ++other) pooled[other] = std::max(pooled[other], heard[other]);
    pooled[lane] = now;
  }
  for (std::uint64_t rest = lanes; rest != 0; rest &= rest - 1) {
    std::copy_n(pooled, warpSize, last_heard_of[first_thread + std::countr_zero(rest)]);
  }
}

void note_fence() {
  keep_in_step(Action::meet);
  last_fence[running_thread] = ++now;
}

void order_after_fences() { last_atomic[running_thread] = now; }

void judge_racing_writes() {
  for (const Suspicion& write : racing_writes) {
    if (fault() == nullptr && write.variable->data[write.byte] != write.old_value) raise_race(write);
  }
  racing_writes.clear();
}

void judge_unwritten_read() {
  if (!unwritten_read || tolerate(Hazard::unwritten_read)) return;
  const auto& [variable, byte, read, earlier, old_value] = *unwritten_read;
  raise_finding(describe_unwritten_shared(describe_thread(read.thread, read.instruction), read.use,
                                          variable->describe(static_cast<std::ptrdiff_t>(byte))),
                Hazard::unwritten_read);
}

}  // namespace lb::emu
