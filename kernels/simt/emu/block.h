// What the emulator's grid loop needs from its thread scheduler and its shared memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lb::emu {

// The `step`th of `count` things to run under the current schedule: a permutation of 0..count-1.
class Order {
 public:
  explicit Order(std::uint64_t count);
  std::uint64_t operator[](std::uint64_t step) const;

 private:
  std::uint64_t count_;
  std::uint64_t start_;
  std::uint64_t stride_ = 1;
  bool reversed_;
};

// Runs every thread of block blockIdx to its end, or until a fault.
void run_block(void (*thread)(const void*), const void* closure);

// Leaves the running kernel thread for good. Does nothing outside a kernel.
void abandon_thread();

// `path` without its folders.
const char* file_name(const char* path);

inline constexpr std::size_t kMaxSharedBytes = std::size_t{48} << 10;

void begin_shared_memory(std::size_t dynamic_bytes);
void refill_shared_memory(std::uint8_t junk);
void end_shared_memory();

}  // namespace lb::emu
