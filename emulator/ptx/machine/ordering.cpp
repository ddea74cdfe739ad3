#include "ordering.h"

#include <algorithm>

namespace lb::ptx {
namespace {

constexpr std::size_t kMostCommits = 4096;

// Once lanes meet, what each has waited for is known to all.
void share_own_copies(WarpState& warp) {
  if (warp.clock.own_copies_done == 0) return;
  Time& known = warp.clock.known[agent_of(warp, Queue::copies)];
  known = std::max(known, warp.clock.own_copies_done);
  warp.clock.own_copies_done = 0;
}

}  // namespace

// An empty clock knows nothing.
void join(Clock& into, const Clock& other) {
  if (into.empty()) return into.assign(other.begin(), other.end());
  Time* __restrict times = into.data();
  const Time* __restrict others = other.data();
  for (std::size_t agent = 0; agent < other.size(); ++agent)
    times[agent] = std::max(times[agent], others[agent]);
}

void release(WarpState& warp, Clock& into) {
  warp.cluster->has_passed_barrier |= warp.alive != 0;
  if (warp.block->shared.data.empty()) return;
  share_own_copies(warp);
  join(into, warp.clock.known);
  into[warp.clock.agent] = ++warp.cluster->now;
}

void note_fence(WarpState& warp) {
  warp.clock.has_fenced = warp.cluster->has_synchronized_globally = true;
  release(warp, warp.cluster->published);
}

void order_lanes(WarpState& warp, Lanes lanes) {
  if (warp.block->shared.data.empty()) return;
  WarpClock& clock = warp.clock;
  const Time now = ++warp.cluster->now;
  share_own_copies(warp);
  if ((warp.alive & ~lanes) == 0) {
    clock.known[clock.agent] = now;
    return;
  }
  // Each lane learns of the others, and of all that they had heard.
  clock.heard.resize(kLanes * kLanes);
  Time pooled[kLanes] = {};
  for_each_lane(lanes, [&](int lane) {
    const Time* heard = &clock.heard[lane * kLanes];
    for (int other = 0; other < kLanes; ++other) pooled[other] = std::max(pooled[other], heard[other]);
  });
  for_each_lane(lanes, [&](int lane) { pooled[lane] = now; });
  for_each_lane(lanes, [&](int lane) { std::copy_n(pooled, kLanes, &clock.heard[lane * kLanes]); });
}

void commit_group(WarpState& warp, Queue queue, Lanes lanes) {
  std::vector<Commit>& commits = warp.clock.commits[static_cast<int>(queue)];
  if (commits.size() == kMostCommits) commits.erase(commits.begin(), commits.begin() + kMostCommits / 2);
  commits.push_back({++warp.cluster->now, lanes});
}

void wait_for_groups(WarpState& warp, Queue queue, Lanes lanes, u64 pending) {
  const std::vector<Commit>& commits = warp.clock.commits[static_cast<int>(queue)];
  Time& done = queue == Queue::copies ? warp.clock.own_copies_done : warp.clock.known[agent_of(warp, queue)];
  u32 later[kLanes] = {};  // Each lane counts its own groups.
  for (auto commit = commits.rbegin(); commit != commits.rend(); ++commit) {
    bool is_awaited = false;
    for_each_lane(commit->lanes & lanes, [&](int lane) { is_awaited |= later[lane]++ >= pending; });
    if (!is_awaited) continue;
    done = std::max(done, commit->time);
    return;
  }
}

}  // namespace lb::ptx
