// Runs CUDA kernels on the CPU, a fiber to a thread, and reports what a GPU would refuse or leave undefined.
// One launch runs at a time in a process. See docs/reference/emulator.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "../checks/use.h"
#include "lastbit/hazards.h"

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  // NOLINTNEXTLINE(google-explicit-constructor): as in CUDA.
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
};

// HIP's is a constant, which it can be only in a plugin for one width.
#if defined(LB_EMULATOR_HIP) && defined(LB_EMULATOR_32_LANES) != defined(LB_EMULATOR_64_LANES)
#if defined(LB_EMULATOR_64_LANES)
static constexpr int warpSize = 64;
#else
static constexpr int warpSize = 32;
#endif
#else
extern int warpSize;
#endif

namespace lb::emu {

// Clears the fault. Schedule 0 runs blocks, warps and lanes forwards, and 1 backwards; each later pair is a
// seeded order and its reverse.
void reset(int warp_size, std::uint64_t schedule);

// The first fault since reset(), or null. Once there is one, launches do nothing.
const char* fault();

// Records a fault. Inside a kernel it also abandons the launch, and does not return.
__attribute__((format(printf, 1, 2))) void raise_fault(const char* format, ...);

// Called by a kernel, it holds for that launch. Called by host code, it holds until reset().
void allow(Hazard hazard);

// The largest grid since reset().
std::uint64_t most_blocks();

struct Site {
  const char* file;
  int line;
};

#define LB_EMULATOR_CALLER lb::emu::Site site = {__builtin_FILE(), __builtin_LINE()}

struct LaunchConfig {
  dim3 grid;
  dim3 block;
  std::size_t dynamic_shared_bytes;
  const void* stream;

  LaunchConfig(dim3 blocks, dim3 threads, std::size_t shared_bytes = 0, const void* on_stream = nullptr)
      : grid(blocks), block(threads), dynamic_shared_bytes(shared_bytes), stream(on_stream) {}
};

void run_grid(const LaunchConfig& config, void (*thread)(const void*), const void* closure);

// A fault if `work` is put on the default stream, when the caller gave another.
void check_stream(const char* work, const void* stream);

// Returns how many threads of the block passed a true `vote`.
int block_barrier(Site site, bool vote);

// The lanes that take part in a shuffle or vote. By default, as in HIP, those that are at the same point.
struct Mask {
  Mask() = default;
  Mask(std::uint64_t given) : lanes(given), is_given(true) {}  // NOLINT(google-explicit-constructor)

  std::uint64_t lanes = 0;
  bool is_given = false;
};

// Waits for the lanes of `mask`, and returns the value passed by lane `source`, or junk if it is not there.
std::uint64_t exchange(Site site, Mask mask, std::uint64_t value, int source, bool is_unsigned = true);

// Waits for the lanes of `mask`, and returns those that passed a true `vote`.
std::uint64_t ballot(Site site, Mask mask, bool vote);

int lane();

// Atomics and fences tell the race detector of themselves.
void note_atomic(const volatile void* address, std::size_t bytes, Use use, const void* instruction);
void note_fence();

// What compile.py turns CUDA's own syntax into.

template <class Kernel>
auto launcher(LaunchConfig config, Kernel kernel) {
  return [=](auto... args) {
    const auto thread = [&] { kernel(args...); };
    run_grid(
        config, [](const void* closure) { (*static_cast<const decltype(thread)*>(closure))(); }, &thread);
  };
}

struct SharedDeclaration {
  const char* name;
  Site site;
  std::size_t bytes;
  std::size_t element_bytes;  // 0 if it is no array.
  std::size_t alignment;
};

// A declaration keeps its address for the life of the process.
void* place_shared(const SharedDeclaration& declaration);
void* dynamic_shared();

template <class T>
T& shared(const char* name, std::size_t alignment, LB_EMULATOR_CALLER) {
  const std::size_t element_bytes = std::is_array_v<T> ? sizeof(std::remove_all_extents_t<T>) : 0;
  return *static_cast<T*>(place_shared({name, site, sizeof(T), element_bytes, alignment}));
}

// Gives the running launch this variable, or outside a launch, gives it to every one. Returns true.
bool use_shared(const volatile void* variable);

void enter_kernel(const char* name);

// The kernel is known by the address that this call returns to, so it must not become a jump.
inline __attribute__((always_inline)) void begin_kernel(const char* name) {
  enter_kernel(name);
  asm volatile("");
}

// A test of `macro` at `place`, which a GPU's compiler may decide otherwise. Returns true.
bool note_skipped_test(const char* macro, const char* place);

void check_launch_bounds(unsigned max_threads, int min_blocks = 0);

}  // namespace lb::emu
