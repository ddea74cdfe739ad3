// Finds races on shared memory, and reads of it before any write, from the history of each byte.
#pragma once

#include <cstddef>
#include <cstdint>

#include "shared_memory.h"

namespace lb::emu {

// An access by the running thread, which lies inside the variable.
void record_access(const SharedVariable& variable, std::size_t offset, std::size_t bytes, Use use,
                   const void* instruction);

// The events that order accesses.
void order_new_block();
void order_at_barrier();
void order_lanes(int first_thread, std::uint64_t lanes, bool whole_warp);
void order_after_fences();  // By an atomic of the running thread.

// When a thread stops running: its writes that raced are harmless if they stored what was there.
void judge_racing_writes();

// When every thread has stopped. Until then, a read of unwritten memory may yet turn out to be a race.
void judge_unwritten_read();

}  // namespace lb::emu
