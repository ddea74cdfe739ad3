// Runs CUDA kernels on the CPU, a fiber to a thread, and reports what a GPU would refuse or leave undefined.
// One launch runs at a time in a process. See docs/emulator.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  // NOLINTNEXTLINE(google-explicit-constructor): as in CUDA.
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
};

extern int warpSize;

namespace lb::emu {

// Clears the fault. Schedule 0 runs blocks, warps and lanes forwards, and 1 backwards; each later pair is a
// seeded order and its reverse.
void reset(int warp_size, std::uint64_t schedule);

// The first fault since reset(), or null. Once there is one, launches do nothing.
const char* fault();

// Records a fault. Inside a kernel it also abandons the launch, and does not return.
__attribute__((format(printf, 1, 2))) void raise_fault(const char* format, ...);

// What is a fault by default, and yet does no harm in some kernels.
enum class Hazard { race, unwritten_read, early_return };

// Called by a kernel, it holds for that launch. Called by host code, it holds until reset().
void allow(Hazard hazard);

// Raises the limit on a block's shared memory, for the rest of the process.
void allow_shared_bytes(std::size_t bytes);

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

// Waits for the lanes of `mask`, and returns the value passed by lane `source`. If that lane is not there,
// it is a fault, or with `source_may_be_absent` the value is junk.
std::uint64_t exchange(Site site, std::uint64_t mask, std::uint64_t value, int source,
                       bool source_may_be_absent = false);

// Waits for the lanes of `mask`, and returns those that passed a true `vote`.
std::uint64_t ballot(Site site, std::uint64_t mask, bool vote);

// Waits until no lane of the warp can run, and returns those that are at `site`.
std::uint64_t active_lanes(Site site);

int lane();

enum class Use : std::uint8_t {
  read,
  write,
  atomic_update,
  atomic_store,
  atomic_refinement,  // A maximum, minimum or compare-and-swap: these are commonly preceded by a plain read.
};

// Atomics and fences tell the race detector of themselves.
void note_atomic(const volatile void* address, std::size_t bytes, Use use, const void* instruction);
void note_fence();

// What compile.py turns CUDA's own syntax into.

template <class Kernel>
auto launcher(LaunchConfig config, Kernel kernel) {
  return [=](const auto&... args) {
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

void begin_kernel(const char* name);
void check_launch_bounds(unsigned max_threads, int min_blocks = 0);

}  // namespace lb::emu
