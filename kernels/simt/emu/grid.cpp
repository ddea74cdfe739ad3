// A launch: the GPU's limits, the order of blocks, and the fault that ends it.
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "kernels/simt/emu/block.h"
#include "kernels/simt/emu/emulator.h"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
int warpSize = 32;

namespace lb::emu {
namespace {

std::uint64_t current_schedule = 0;
char fault_message[400] = "";

void check_limit(const char* what, std::uint64_t value, std::uint64_t least, std::uint64_t most) {
  if (value >= least && value <= most) return;
  raise_fault("launch refused: %s is %llu, and a GPU takes %llu to %llu", what,
              static_cast<unsigned long long>(value), static_cast<unsigned long long>(least),
              static_cast<unsigned long long>(most));
}

void check_limits(const LaunchConfig& config) {
  const dim3& block = config.block;
  check_limit("gridDim.x", config.grid.x, 1, INT32_MAX);
  check_limit("gridDim.y", config.grid.y, 1, 65535);
  check_limit("gridDim.z", config.grid.z, 1, 65535);
  check_limit("blockDim.x", block.x, 1, 1024);
  check_limit("blockDim.y", block.y, 1, 1024);
  check_limit("blockDim.z", block.z, 1, 64);
  check_limit("the number of threads in a block", std::uint64_t{block.x} * block.y * block.z, 1, 1024);
  check_limit("dynamic shared memory, in bytes,", config.dynamic_shared_bytes, 0, kMaxSharedBytes);
}

}  // namespace

Order::Order(std::uint64_t count) : count_(count), reversed_(current_schedule % 2 == 1) {
  const std::uint64_t mixed = current_schedule / 2 * 0x9E3779B97F4A7C15ULL;
  start_ = (mixed >> 40) % count;
  stride_ = 1 + (mixed >> 16 & 0xFFFF) % count;
  while (std::gcd(stride_, count) != 1) ++stride_;
}

std::uint64_t Order::operator[](std::uint64_t step) const {
  return (start_ + (reversed_ ? count_ - 1 - step : step) * stride_) % count_;
}

void reset(int warp_size, std::uint64_t schedule) {
  warpSize = warp_size;
  current_schedule = schedule;
  fault_message[0] = '\0';
}

const char* fault() { return fault_message[0] == '\0' ? nullptr : fault_message; }

void raise_fault(const char* format, ...) {
  if (fault() == nullptr) {
    va_list values;
    va_start(values, format);
    std::vsnprintf(fault_message, sizeof fault_message, format, values);
    va_end(values);
  }
  abandon_thread();
}

const char* file_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash == nullptr ? path : slash + 1;
}

void check_launch_bounds(unsigned max_threads, int /*min_blocks*/) {
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  if (threads > max_threads) {
    raise_fault("launch refused: a block of %u threads exceeds __launch_bounds__(%u)", threads, max_threads);
  }
}

void run_grid(const LaunchConfig& config, void (*thread)(const void*), const void* closure) {
  check_limits(config);
  if (fault() != nullptr) return;
  gridDim = config.grid;
  blockDim = config.block;
  const std::uint64_t blocks = std::uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  const Order order(blocks);
  begin_shared_memory(config.dynamic_shared_bytes);
  for (std::uint64_t step = 0; step < blocks && fault() == nullptr; ++step) {
    const std::uint64_t block = order[step];
    blockIdx = {static_cast<unsigned>(block % gridDim.x),
                static_cast<unsigned>(block / gridDim.x % gridDim.y),
                static_cast<unsigned>(block / gridDim.x / gridDim.y)};
    // As floats these are NaN and a huge number, so that neither a sum nor a maximum can hide them.
    refill_shared_memory(current_schedule % 2 == 0 ? 0xFF : 0x7B);
    run_block(thread, closure);
  }
  end_shared_memory();
}

}  // namespace lb::emu
