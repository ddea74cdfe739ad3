#include "warp.h"

#include <cstring>
#include <string>

#include "block.h"
#include "races.h"
#include "remarks.h"

namespace lb::emu {
namespace {

// No fault, since reductions over part of a warp discard such values. One that is used makes the result
// wrong.
void suspect_absent_source(Threads warp, const Thread& reader) {
  if (!is_new_suspect(reader.site)) return;
  const auto source = static_cast<std::size_t>(reader.source);
  const bool exists = source < warp.size();
  add_suspect(reader.site, describe_absent_source(describe_site(reader.site), reader.lane, reader.source,
                                                  exists, exists && warp[source]->state == State::finished));
}

// Gives each of the lanes that are present what it asked for.
void deliver(Threads warp, std::uint64_t present) {
  std::uint64_t votes = 0;
  for (const auto& thread : warp) votes |= static_cast<std::uint64_t>(thread->sent != 0) << thread->lane;
  for (const auto& thread : warp) {
    if ((present >> thread->lane & 1) == 0) continue;
    if (thread->source == kBallot) {
      thread->received = votes & present;
    } else if ((present >> thread->source & 1) != 0) {
      thread->received = warp[thread->source]->sent;
    } else {
      thread->received = junk_value(thread->is_unsigned);
      suspect_absent_source(warp, *thread);
    }
    thread->state = State::ready;
  }
}

void order(Threads warp, std::uint64_t lanes) {
  const std::uint64_t all = ~std::uint64_t{0} >> (kMaxLanes - warp.size());
  order_lanes(warp.front()->number, lanes & all, (lanes & all) == all);
}

// Completes the exchange that `first` waits at, if all its lanes have arrived. As in CUDA, lanes that have
// left the kernel are not waited for.
bool complete_exchange(Threads warp, const Thread& first) {
  std::uint64_t present = 0;
  for (const auto& thread : warp) {
    if ((first.mask >> thread->lane & 1) == 0 || thread->state == State::finished) continue;
    if (thread->state != State::at_warp_exchange || thread->mask != first.mask ||
        (thread->source == kBallot) != (first.source == kBallot)) {
      return false;
    }
    present |= std::uint64_t{1} << thread->lane;
  }
  deliver(warp, present);
  order(warp, first.mask);
  return true;
}

// Releases the lanes that are earliest in the program: those further on would wait for them.
void converge(Threads warp, const Thread* first) {
  std::uint64_t active = 0;
  for (const auto& thread : warp) {
    if (thread->state != State::at_convergence) continue;
    std::strong_ordering place = compare(thread->path, first->path);
    if (std::is_eq(place)) place = thread->site.line <=> first->site.line;
    if (std::is_gt(place)) continue;
    if (std::is_lt(place)) {
      first = thread.get();
      active = 0;
    }
    active |= std::uint64_t{1} << thread->lane;
  }
  deliver(warp, active);
  order(warp, runs_in_lockstep(first->path) ? ~std::uint64_t{0} : active);
}

}  // namespace

bool same_site(const Site& a, const Site& b) {
  return a.line == b.line && (a.file == b.file || std::strcmp(a.file, b.file) == 0);
}

void raise_warp_fault(const Thread& thread, const char* what) {
  raise_finding(describe_divergent_warp(thread.lane, thread.mask, describe_site(thread.site), what));
}

bool release_lanes(Threads warp) {
  bool progressed = false;
  const Thread* stuck = nullptr;
  const Thread* converging = nullptr;
  for (const auto& thread : warp) {
    if (thread->state == State::at_convergence && converging == nullptr) converging = thread.get();
    if (thread->state != State::at_warp_exchange) continue;
    if (complete_exchange(warp, *thread)) {
      progressed = true;
    } else {
      stuck = thread.get();
    }
  }
  if (progressed) return true;
  if (converging != nullptr) {
    converge(warp, converging);
  } else if (stuck != nullptr) {
    raise_warp_fault(*stuck, kLanesNeverArrive);
  }
  return converging != nullptr;
}

}  // namespace lb::emu
