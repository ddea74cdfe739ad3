// The threads of one block. A warp runs as far as it can before the next one starts, which is the order
// most likely to expose a missing barrier. Arrivals are counted, so divergence is a fault and not a hang.
#include "block.h"

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "races.h"
#include "warp.h"

namespace lb::emu {
namespace {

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
  running_path = thread == nullptr ? nullptr : &thread->path;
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

// Runs a warp until each lane has finished or waits at the block's barrier.
void run_warp(Threads warp, std::span<const unsigned> lane_order) {
  running_warp = warp;
  do {
    lanes_to_come = lane_order;
    if (make_next_lane_current()) current->fiber.resume();
    if (current != nullptr) return set_current(nullptr);  // It was abandoned.
  } while (release_lanes(warp) && fault() == nullptr);
}

// False when the block is over: finished, or faulted. As on a GPU, threads that have left are not waited for.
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
  if (arrived < threads.size() &&
      arrived + std::ranges::count(threads, State::finished, &Thread::state) < threads.size()) {
    const Site other = (*std::ranges::find_if(threads, [&](const auto& thread) {
                         return thread->state == State::at_barrier && !same_site(thread->site, site);
                       }))->site;
    raise_finding(
        describe_divergent_barrier(arrived, threads.size(), describe_site(site), describe_site(other)));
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
  while (pool.size() < count) pool.push_back(std::make_unique<Thread>(thread_main));
  auto next = pool.begin();
  for (unsigned z = 0; z < shape.z; ++z) {
    for (unsigned y = 0; y < shape.y; ++y) {
      for (unsigned x = 0; x < shape.x; ++x, ++next) {
        Thread& thread = **next;
        if (thread.state != State::finished) thread.fiber.restart();  // Left behind by a fault.
        thread.state = State::ready;
        thread.path.steps.clear();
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
  const Order warp_order = order_of(warps);
  const Order lanes = order_of(width);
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

std::uint64_t exchange(Site site, Mask mask, std::uint64_t value, int source, bool is_unsigned) {
  current->site = site;
  current->mask = warpSize == 64 ? mask.lanes : mask.lanes & 0xFFFFFFFFU;
  current->sent = value;
  current->source = source;
  current->is_unsigned = is_unsigned;
  current->path.action = Action::meet;
  current->path.reading = false;
  if (mask.is_given && (mask.lanes >> current->lane & 1) == 0) raise_warp_fault(*current, kNotInOwnMask);
  wait(mask.is_given ? State::at_warp_exchange : State::at_convergence);
  return current->received;
}

std::uint64_t ballot(Site site, Mask mask, bool vote) { return exchange(site, mask, vote ? 1 : 0, kBallot); }

void keep_in_step(Action action) {
  Path& path = current->path;
  if (!runs_in_lockstep(path) || (path.reading && action == Action::read)) return;
  current->site = {};
  current->source = kBallot;
  path.action = action;
  path.reading = action == Action::read;
  wait(State::at_convergence);
}

}  // namespace lb::emu
