// Runs CUDA kernels on the CPU, a fiber to a thread, and reports what a GPU would refuse or leave undefined.
// One launch runs at a time in a process. See docs/emulator.md.
#pragma once

#include <cstddef>
#include <cstdint>

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  // NOLINTNEXTLINE(google-explicit-constructor): as in CUDA.
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
};

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
extern int warpSize;

namespace lb::emu {

// Clears the fault. Schedule 0 runs blocks, warps and lanes forwards, and 1 backwards; each later pair is a
// seeded order and its reverse.
void reset(int warp_size, std::uint64_t schedule);

// The first fault since reset(), or null. Once there is one, launches do nothing.
const char* fault();

// Records a fault. Inside a kernel it also abandons the launch, and does not return.
__attribute__((format(printf, 1, 2))) void raise_fault(const char* format, ...);

struct Site {
  const char* file;
  int line;
};

struct LaunchConfig {
  dim3 grid;
  dim3 block;
  std::size_t dynamic_shared_bytes;

  LaunchConfig(dim3 blocks, dim3 threads, std::size_t shared_bytes = 0, void* /*stream*/ = nullptr)
      : grid(blocks), block(threads), dynamic_shared_bytes(shared_bytes) {}
};

void run_grid(const LaunchConfig& config, void (*thread)(const void*), const void* closure);

// Returns how many threads of the block passed a true `vote`.
int block_barrier(Site site, bool vote);

// Waits for the lanes of `mask`, and returns the value passed by lane `source`.
std::uint64_t exchange(Site site, std::uint64_t mask, std::uint64_t value, int source);

// Waits for the lanes of `mask`, and returns those that passed a true `vote`.
std::uint64_t ballot(Site site, std::uint64_t mask, bool vote);

int lane();

// The storage of one __shared__ declaration, refilled with junk for each block.
void* static_shared(const void* declaration, std::size_t bytes, std::size_t alignment);
void* dynamic_shared();

// What compile.py turns CUDA's own syntax into.

template <class Kernel>
auto launcher(LaunchConfig config, Kernel kernel) {
  return [=](const auto&... args) {
    const auto thread = [&] { kernel(args...); };
    run_grid(
        config, [](const void* closure) { (*static_cast<const decltype(thread)*>(closure))(); }, &thread);
  };
}

template <class Declaration>
Declaration& shared() {
  static char identity;
  return *static_cast<Declaration*>(static_shared(&identity, sizeof(Declaration), alignof(Declaration)));
}

void check_launch_bounds(unsigned max_threads, int min_blocks = 0);

}  // namespace lb::emu
