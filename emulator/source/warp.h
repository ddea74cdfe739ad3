// What happens when the lanes of a warp meet.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "emulator.h"
#include "fiber.h"
#include "path.h"

namespace lb::emu {

enum class State { ready, at_warp_exchange, at_convergence, at_barrier, finished };

inline constexpr int kBallot = -1;

struct Thread {
  explicit Thread(void (*body)()) : fiber(body) {}

  Fiber fiber;
  State state = State::finished;
  uint3 index{};
  int number = 0;
  int lane = 0;
  Site site{};
  std::uint64_t mask = 0;
  std::uint64_t sent = 0;
  int source = 0;  // The lane to read, or kBallot.
  bool is_unsigned = false;
  std::uint64_t received = 0;
  Path path;
};

using Threads = std::span<const std::unique_ptr<Thread>>;

bool same_site(const Site& a, const Site& b);

void raise_warp_fault(const Thread& thread, const char* what);

// When no lane can run: makes ready those that may go on. False if there are none.
bool release_lanes(Threads warp);

}  // namespace lb::emu
