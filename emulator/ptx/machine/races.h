// Finds races on shared memory. The verdict does not depend on which of two accesses ran first.
#pragma once

#include "state.h"

namespace lb::ptx {

using emu::Use;

// One instruction's accesses. `agent` is the warp's own, unless they are asynchronous.
struct Accessor {
  Accessor(Warp& by, const Instruction& at, Use how)
      : warp(state_of(by)), instruction(at), use(how), agent(warp.clock.agent) {}

  Accessor with(Use other_use, u16 other_agent) const {
    Accessor changed = *this;
    changed.use = other_use;
    changed.agent = other_agent;
    return changed;
  }

  WarpState& warp;
  const Instruction& instruction;
  Use use;
  u16 agent;
};

// Every warp of the block has passed a barrier, or is about to start.
void order_whole_block(const Cluster& cluster, Block& block);

class RaceDetector {
 public:
  explicit RaceDetector(const Accessor& by)
      : by_(by),
        known_(by.warp.clock.known.data()),
        stamp_{by.warp.cluster->now, by.agent, 0, by.use, by.warp.grid->program.number_of(by.instruction)},
        own_agent_(by.warp.clock.agent),
        has_finer_order_(!by.warp.clock.heard.empty() || by.warp.clock.own_copies_done != 0) {}

  [[gnu::flatten]] void read(Block& block, u32 address, u32 bytes, int lane) {
    visit(block, address, bytes, [&](HistoryCell& cell, u32 at, u32) {
      if (!is_ordered(cell.write, lane) || cell.other.use != Use::read) test_writes(cell, at, lane);
      remember(cell.read, cell.other, lane);
    });
  }

  // Before the memory changes. `values` is what a plain write stores.
  [[gnu::flatten]] void write(Block& block, u32 address, u32 bytes, int lane, const u8* values) {
    visit(block, address, bytes, [&](HistoryCell& cell, u32 at, u32 width) {
      if (is_ordered(cell.write, lane) && is_ordered(cell.read, lane) && is_ordered(cell.other, lane)) {
        cell.write = stamp_of(lane);
        cell.writers = 0;
      } else {
        write_unordered(block, cell, at, width, lane, values == nullptr ? nullptr : values + (at - address));
      }
    });
  }

  Stamp stamp_of(int lane) const {
    Stamp stamp = stamp_;
    stamp.lane = lane;
    return stamp;
  }

  // Hands the listed accesses to the history, which then sees all until the next barrier.
  [[gnu::noinline]] static void record_first_touches(Block& block);

 private:
  template <class F>
  static void visit(Block& block, u32 address, u32 bytes, F each) {
    if (block.first_touches.is_on) record_first_touches(block);
    History& history = block.history;
    const int widest = std::countr_zero(address | bytes);
    for (u32 at = address; at < address + bytes;) {
      int shift = history.shifts[at >> History::kLineShift];
      if (shift > widest) split_line(history, at >> History::kLineShift, shift = widest);
      each(history.cells[shift][at >> shift], at, 1U << shift);
      at += 1U << shift;
    }
  }

  bool is_ordered(const Stamp& earlier, int lane) const {
    return earlier.time < known_[earlier.agent] || (earlier.agent == own_agent_ && earlier.lane == lane) ||
           (has_finer_order_ && is_ordered_in_warp(earlier, lane));
  }

  // Another agent's access is worth more, as no __syncwarp() can order it.
  void remember(Stamp& last, Stamp& other, int lane) const {
    if (!is_ordered(last, lane) &&
        (last.agent != stamp_.agent || other.agent == last.agent || is_ordered(other, lane))) {
      other = last;
    }
    last = stamp_of(lane);
  }

  [[gnu::noinline]] static void split_line(History& history, u32 line, int shift);
  [[gnu::noinline]] bool is_ordered_in_warp(const Stamp& earlier, int lane) const;
  void test(const Stamp& earlier, u32 address, int lane) const;
  [[gnu::noinline]] void test_writes(const HistoryCell& cell, u32 address, int lane) const;
  [[gnu::noinline]] void write_unordered(Block& block, HistoryCell& cell, u32 address, u32 bytes, int lane,
                                         const u8* values) const;

  const Accessor& by_;
  const Time* known_;
  Stamp stamp_;
  u16 own_agent_;
  bool has_finer_order_;
};

}  // namespace lb::ptx
