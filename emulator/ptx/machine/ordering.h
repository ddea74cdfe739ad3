// The events that order accesses. Between warps, what one lane releases or acquires counts for its whole
// warp.
#pragma once

#include "state.h"

namespace lb::ptx {

void join(Clock& into, const Clock& other);
void release(WarpState& warp, Clock& into);
inline void acquire(WarpState& warp, const Clock& from) { join(warp.clock.known, from); }

// A fence and then an atomic is how a lock or a flag hands data over.
void note_fence(WarpState& warp);
inline void order_after_fences(WarpState& warp) { acquire(warp, warp.cluster->published); }

void order_lanes(WarpState& warp, Lanes lanes);

inline u16 agent_of(const WarpState& warp, Queue queue) {
  return warp.cluster->agents.of_queue(warp.clock.agent, queue);
}

void commit_group(WarpState& warp, Queue queue, Lanes lanes);
// For all groups but the latest `pending`.
void wait_for_groups(WarpState& warp, Queue queue, Lanes lanes, u64 pending);

}  // namespace lb::ptx
