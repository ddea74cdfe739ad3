// The threads of one block. A warp runs as far as it can before the next one starts, which is the order
// most likely to expose a missing barrier. Arrivals are counted, so divergence is a fault and not a hang.
#include "block.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "fiber.h"
#include "races.h"

namespace lb::emu {
namespace {

enum class State { ready, at_warp_exchange, at_convergence, at_barrier, finished };

void thread_main();

struct Thread {
  Fiber fiber{thread_main};
  State state = State::finished;
  uint3 index{};
  int number = 0;
  int lane = 0;
  Site site{};
  std::uint64_t mask = 0;
  std::uint64_t sent = 0;
  int source = 0;  // The lane to read, or kBallot.
  bool source_may_be_absent = false;
  std::uint64_t received = 0;
};

constexpr int kBallot = -1;

using Threads = std::span<const std::unique_ptr<Thread>>;

// Kept from launch to launch: mapping stacks costs more than a small kernel does.
std::vector<std::unique_ptr<Thread>> pool;
Thread* current = nullptr;
void (*kernel)(const void*) = nullptr;
const void* kernel_closure = nullptr;

Threads running_warp;
std::span<const unsigned> lanes_to_come;  // Of this pass over the warp.

void set_current(Thread* thread) {
  current = thread;
  running_thread = thread == nullptr ? -1 : thread->number;
  if (thread != nullptr) lb_emu_thread_index = thread->index;
}

// False at the end of the pass.
bool make_next_lane_current() {
  while (!lanes_to_come.empty()) {
    const unsigned lane = lanes_to_come.front();
    lanes_to_come = lanes_to_come.subspan(1);
    if (lane >= running_warp.size() || running_warp[lane]->state != State::ready) continue;
    set_current(running_warp[lane].get());
    return true;
  }
  return false;
}

void wait(State state) {
  Thread& self = *current;
  self.state = state;
  set_current(nullptr);
  judge_racing_writes();
  make_next_lane_current() ? self.fiber.pass_to(current->fiber) : self.fiber.yield();
}

void thread_main() {
  for (;;) {
    kernel(kernel_closure);
    wait(State::finished);
  }
}

bool same_site(const Site& a, const Site& b) {
  return a.line == b.line && (a.file == b.file || std::strcmp(a.file, b.file) == 0);
}

void raise_warp_fault(const Thread& thread, const char* what) {
  raise_fault("divergent warp: lane %d (mask 0x%llx) at %s:%d %s", thread.lane,
              static_cast<unsigned long long>(thread.mask), file_name(thread.site.file), thread.site.line,
              what);
}

// Completes the exchange that `first` waits at, if all its lanes have arrived. As in CUDA, lanes that have
// left the kernel are not waited for.
bool complete_exchange(Threads warp, const Thread& first) {
  std::uint64_t present = 0;
  std::uint64_t votes = 0;
  for (const auto& thread : warp) {
    if ((first.mask >> thread->lane & 1) == 0 || thread->state == State::finished) continue;
    if (thread->state != State::at_warp_exchange || thread->mask != first.mask ||
        (thread->source == kBallot) != (first.source == kBallot)) {
      return false;
    }
    present |= std::uint64_t{1} << thread->lane;
    votes |= static_cast<std::uint64_t>(thread->sent != 0) << thread->lane;
  }
  for (const auto& thread : warp) {
    if ((present >> thread->lane & 1) == 0) continue;
    if (thread->source == kBallot) {
      thread->received = votes;
    } else if ((present >> thread->source & 1) != 0) {
      thread->received = warp[thread->source]->sent;
    } else if (thread->source_may_be_absent) {
      thread->received = junk_byte() * 0x0101010101010101U;
    } else {
      raise_warp_fault(*thread, "reads a lane that has left the kernel or is not in the mask");
      return false;
    }
    thread->state = State::ready;
  }
  const std::uint64_t all = ~std::uint64_t{0} >> (kMaxLanes - warp.size());
  order_lanes(warp.front()->number, first.mask & all, (first.mask & all) == all);
  return true;
}

// Releases the lanes that ask who is active at the earliest line: those further down would wait for them.
bool converge(Threads warp) {
  const Thread* first = nullptr;
  for (const auto& thread : warp) {
    if (thread->state != State::at_convergence) continue;
    if (first == nullptr || thread->site.line < first->site.line) first = thread.get();
  }
  if (first == nullptr) return false;
  std::uint64_t active = 0;
  for (const auto& thread : warp) {
    if (thread->state != State::at_convergence || !same_site(thread->site, first->site)) continue;
    active |= std::uint64_t{1} << thread->lane;
  }
  for (const auto& thread : warp) {
    if ((active >> thread->lane & 1) == 0) continue;
    thread->received = active;
    thread->state = State::ready;
  }
  return true;
}

// Runs a warp until each lane has finished or waits at the block's barrier.
void run_warp(Threads warp, std::span<const unsigned> lane_order) {
  running_warp = warp;
  for (bool progressed = true; progressed;) {
    lanes_to_come = lane_order;
    if (make_next_lane_current()) current->fiber.resume();
    if (current != nullptr) return set_current(nullptr);  // It was abandoned.
    progressed = false;
    const Thread* stuck = nullptr;
    bool converging = false;
    for (const auto& thread : warp) {
      converging |= thread->state == State::at_convergence;
      if (thread->state != State::at_warp_exchange) continue;
      if (complete_exchange(warp, *thread)) {
        progressed = true;
      } else {
        stuck = thread.get();
      }
    }
    if (!progressed && converging) progressed = converge(warp);
    if (!progressed && stuck != nullptr) raise_warp_fault(*stuck, "waits for lanes that never arrive");
    if (fault() != nullptr) return;
  }
}

// False when the block is over: finished, or faulted.
bool release_barrier(Threads threads) {
  const auto waiting = std::ranges::find(threads, State::at_barrier, &Thread::state);
  if (waiting == threads.end()) {
    judge_unwritten_read();
    return false;
  }
  const Site site = (*waiting)->site;
  std::size_t arrived = 0;
  std::uint64_t votes = 0;
  for (const auto& thread : threads) {
    if (thread->state != State::at_barrier || !same_site(thread->site, site)) continue;
    ++arrived;
    votes += thread->sent;
  }
  const auto left = [&] { return std::ranges::count(threads, State::finished, &Thread::state); };
  if (arrived < threads.size() && (!is_allowed(Hazard::early_return) || arrived + left() < threads.size())) {
    raise_fault("divergent barrier: only %zu of %zu threads reach the barrier at %s:%d", arrived,
                threads.size(), file_name(site.file), site.line);
    if (arrived + left() == threads.size()) suggest_allowing("the rest are meant to return", "early_return");
    return false;
  }
  for (const auto& thread : threads) {
    if (thread->state == State::finished) continue;
    thread->received = votes;
    thread->state = State::ready;
  }
  judge_unwritten_read();
  order_at_barrier();
  return true;
}

Threads prepare_threads() {
  const uint3 shape = lb_emu_block_shape;
  const std::size_t count = std::size_t{shape.x} * shape.y * shape.z;
  while (pool.size() < count) pool.push_back(std::make_unique<Thread>());
  auto next = pool.begin();
  for (unsigned z = 0; z < shape.z; ++z) {
    for (unsigned y = 0; y < shape.y; ++y) {
      for (unsigned x = 0; x < shape.x; ++x, ++next) {
        Thread& thread = **next;
        if (thread.state != State::finished) thread.fiber.restart();  // Left behind by a fault.
        thread.state = State::ready;
        thread.index = {x, y, z};
        thread.number = static_cast<int>(next - pool.begin());
        thread.lane = thread.number & (warpSize - 1);
      }
    }
  }
  return {pool.data(), count};
}

}  // namespace

int running_thread = -1;

void run_block(void (*thread)(const void*), const void* closure) {
  order_new_block();
  kernel = thread;
  kernel_closure = closure;
  const Threads threads = prepare_threads();
  const auto width = static_cast<std::size_t>(warpSize);
  const std::size_t warps = (threads.size() + width - 1) / width;
  const Order warp_order(warps);
  const Order lanes(width);
  unsigned lane_order[kMaxLanes];
  for (std::size_t step = 0; step < width; ++step) lane_order[step] = static_cast<unsigned>(lanes[step]);
  do {
    for (std::size_t step = 0; step < warps && fault() == nullptr; ++step) {
      const std::size_t first = warp_order[step] * width;
      run_warp(threads.subspan(first, std::min(width, threads.size() - first)), {lane_order, width});
    }
  } while (fault() == nullptr && release_barrier(threads));
}

void abandon_thread() {
  if (current != nullptr) current->fiber.yield();
}

int lane() { return current->lane; }

int block_barrier(Site site, bool vote) {
  current->site = site;
  current->sent = vote ? 1 : 0;
  wait(State::at_barrier);
  return static_cast<int>(current->received);
}

std::uint64_t exchange(Site site, std::uint64_t mask, std::uint64_t value, int source,
                       bool source_may_be_absent) {
  current->site = site;
  current->mask = warpSize == 64 ? mask : mask & 0xFFFFFFFFU;
  current->sent = value;
  current->source = source;
  current->source_may_be_absent = source_may_be_absent;
  if ((mask >> current->lane & 1) == 0) raise_warp_fault(*current, "is not in its own mask");
  wait(State::at_warp_exchange);
  return current->received;
}

std::uint64_t ballot(Site site, std::uint64_t mask, bool vote) {
  return exchange(site, mask, vote ? 1 : 0, kBallot);
}

std::uint64_t active_lanes(Site site) {
  current->site = site;
  wait(State::at_convergence);
  return current->received;
}

}  // namespace lb::emu
