// The threads of one block. A warp runs as far as it can before the next one starts, which is the order
// most likely to expose a missing barrier. Arrivals are counted, so divergence is a fault and not a hang.
#include "kernels/simt/emu/block.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "kernels/simt/emu/emulator.h"
#include "kernels/simt/emu/fiber.h"

namespace lb::emu {
namespace {

enum class State { ready, at_warp_exchange, at_barrier, finished };

void thread_main();

struct Thread {
  Fiber fiber{thread_main};
  State state = State::finished;
  uint3 index{};
  int lane = 0;
  Site site{};
  std::uint64_t mask = 0;
  std::uint64_t sent = 0;
  int source = 0;  // The lane to read, or kBallot.
  std::uint64_t received = 0;
};

constexpr int kBallot = -1;

using Threads = std::span<const std::unique_ptr<Thread>>;

// Kept from launch to launch: mapping stacks costs more than a small kernel does.
std::vector<std::unique_ptr<Thread>> pool;
Thread* current = nullptr;
void (*kernel)(const void*) = nullptr;
const void* kernel_closure = nullptr;

void wait(State state) {
  current->state = state;
  current->fiber.yield();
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
    if (thread->source != kBallot && (present >> thread->source & 1) == 0) {
      raise_warp_fault(*thread, "reads a lane that has left the kernel or is not in the mask");
      return false;
    }
    thread->received = thread->source == kBallot ? votes : warp[thread->source]->sent;
    thread->state = State::ready;
  }
  return true;
}

// Runs a warp until each lane has finished or waits at the block's barrier.
void run_warp(Threads warp, std::span<const unsigned> lane_order) {
  for (bool progressed = true; progressed;) {
    for (const unsigned lane : lane_order) {
      if (lane >= warp.size() || warp[lane]->state != State::ready) continue;
      current = warp[lane].get();
      threadIdx = current->index;
      current->fiber.resume();
      const bool abandoned = current->state == State::ready;
      current = nullptr;
      if (abandoned) return;
    }
    progressed = false;
    const Thread* stuck = nullptr;
    for (const auto& thread : warp) {
      if (thread->state != State::at_warp_exchange) continue;
      if (complete_exchange(warp, *thread)) {
        progressed = true;
      } else {
        stuck = thread.get();
      }
    }
    if (!progressed && stuck != nullptr) raise_warp_fault(*stuck, "waits for lanes that never arrive");
    if (fault() != nullptr) return;
  }
}

// False when the block is over: finished, or faulted.
bool release_barrier(Threads threads) {
  const auto waiting = std::ranges::find(threads, State::at_barrier, &Thread::state);
  if (waiting == threads.end()) return false;
  const Site site = (*waiting)->site;
  std::size_t arrived = 0;
  std::uint64_t votes = 0;
  for (const auto& thread : threads) {
    if (thread->state != State::at_barrier || !same_site(thread->site, site)) continue;
    ++arrived;
    votes += thread->sent;
  }
  if (arrived < threads.size()) {
    raise_fault("divergent barrier: only %zu of %zu threads reach the barrier at %s:%d", arrived,
                threads.size(), file_name(site.file), site.line);
    return false;
  }
  for (const auto& thread : threads) {
    thread->received = votes;
    thread->state = State::ready;
  }
  return true;
}

Threads prepare_threads() {
  const std::size_t count = std::size_t{blockDim.x} * blockDim.y * blockDim.z;
  while (pool.size() < count) pool.push_back(std::make_unique<Thread>());
  auto next = pool.begin();
  for (unsigned z = 0; z < blockDim.z; ++z) {
    for (unsigned y = 0; y < blockDim.y; ++y) {
      for (unsigned x = 0; x < blockDim.x; ++x, ++next) {
        Thread& thread = **next;
        if (thread.state != State::finished) thread.fiber.restart();  // Left behind by a fault.
        thread.state = State::ready;
        thread.index = {x, y, z};
        thread.lane = static_cast<int>(next - pool.begin()) & (warpSize - 1);
      }
    }
  }
  return {pool.data(), count};
}

}  // namespace

void run_block(void (*thread)(const void*), const void* closure) {
  kernel = thread;
  kernel_closure = closure;
  const Threads threads = prepare_threads();
  const auto width = static_cast<std::size_t>(warpSize);
  const std::size_t warps = (threads.size() + width - 1) / width;
  const Order warp_order(warps);
  const Order lanes(width);
  unsigned lane_order[64];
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

std::uint64_t exchange(Site site, std::uint64_t mask, std::uint64_t value, int source) {
  current->site = site;
  current->mask = warpSize == 64 ? mask : mask & 0xFFFFFFFFU;
  current->sent = value;
  current->source = source;
  if ((mask >> current->lane & 1) == 0) raise_warp_fault(*current, "is not in its own mask");
  wait(State::at_warp_exchange);
  return current->received;
}

std::uint64_t ballot(Site site, std::uint64_t mask, bool vote) {
  return exchange(site, mask, vote ? 1 : 0, kBallot);
}

}  // namespace lb::emu
