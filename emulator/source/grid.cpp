// A launch: the GPU's limits, the order of blocks, and the fault that ends it.
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "block.h"
#include "bounds.h"
#include "call.h"
#include "remarks.h"
#include "shared_limit.h"
#include "shared_memory.h"

int warpSize = 32;

namespace lb::emu {
namespace {

std::uint64_t current_schedule = 0;
char fault_message[800] = "";
bool launching = false;
const char* kernel_name = nullptr;
unsigned allowed_hazards = 0;
char suggestion[120] = "";
bool default_stream_forbidden = false;
std::uint64_t largest_grid = 0;

unsigned bit(Hazard hazard) { return 1U << static_cast<int>(hazard); }

// The command line's --allow.
bool is_allowed_by_user(std::string_view name) {
  static const std::string names = [] {
    const char* given = std::getenv("LASTBIT_ALLOW");
    return "," + std::string(given == nullptr ? "" : given) + ",";
  }();
  return names.find("," + std::string(name) + ",") != std::string::npos;
}

std::string describe_index(uint3 index, uint3 shape) {
  if (shape.y == 1 && shape.z == 1) return std::to_string(index.x);
  return "(" + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " + std::to_string(index.z) +
         ")";
}

uint3 index_of(std::uint64_t number, uint3 shape) {
  return {static_cast<unsigned>(number % shape.x), static_cast<unsigned>(number / shape.x % shape.y),
          static_cast<unsigned>(number / shape.x / shape.y)};
}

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
  check_limit("the number of threads in a block", std::uint64_t{block.x} * block.y * block.z, 1, kMaxThreads);
  // AMD's GPUs are given the size of a grid in threads, in 32 bits.
  if (warpSize == 64)
    check_limit("gridDim.x * blockDim.x", std::uint64_t{config.grid.x} * block.x, 1, UINT32_MAX);
  check_limit("dynamic shared memory, in bytes,", config.dynamic_shared_bytes, 0, most_shared_bytes());
}

}  // namespace

uint3 lb_emu_thread_index;
uint3 lb_emu_block_index;
uint3 lb_emu_block_shape;
uint3 lb_emu_grid_shape;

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
  fault_message[0] = suggestion[0] = '\0';
  forget_remarks();
  allowed_hazards = 0;
  default_stream_forbidden = false;
  largest_grid = 0;
}

void allow(Hazard hazard) { allowed_hazards |= bit(hazard); }

bool tolerate(Hazard hazard) {
  if ((allowed_hazards & bit(hazard)) != 0) return true;
  const std::string_view name = kHazardNames.at(static_cast<std::size_t>(hazard));
  if (!is_allowed_by_user(name)) return false;
  add_caveat("the kernel passes only with --allow " + std::string(name));
  allow(hazard);
  return true;
}

bool in_launch() { return launching; }

std::uint64_t most_blocks() { return largest_grid; }

// As floats these are NaN and a huge number, so that neither a sum nor a maximum can hide them.
std::uint8_t junk_byte() { return current_schedule % 2 == 0 ? 0xFF : 0x7B; }

std::uint64_t junk_value(bool is_unsigned) {
  return current_schedule % 2 == 1 ? 0x7B7B7B7B7B7B7B7BU : is_unsigned ? 0 : 0xFBFBFBFBFBFBFBFBU;
}

void forbid_default_stream(bool forbidden) { default_stream_forbidden = forbidden; }

void check_stream(const char* work, const void* stream) {
  if (stream != nullptr || !default_stream_forbidden) return;
  raise_fault("wrong stream: %s is on the default stream, and not on the call's", work);
}

const char* fault() { return fault_message[0] == '\0' ? nullptr : fault_message; }

void raise_fault(const char* format, ...) {
  if (fault() == nullptr) {
    va_list values;
    va_start(values, format);
    std::vsnprintf(fault_message, sizeof fault_message, format, values);
    va_end(values);
    if (const std::size_t length = std::strlen(fault_message); kernel_name != nullptr) {
      std::snprintf(fault_message + length, sizeof fault_message - length, ", in block %s of the kernel %s",
                    describe_index(lb_emu_block_index, lb_emu_grid_shape).c_str(), kernel_name);
    }
    std::strncat(fault_message, suggestion, sizeof fault_message - std::strlen(fault_message) - 1);
  }
  abandon_thread();
}

void suggest_allowing(const char* condition, Hazard hazard) {
  const std::string name(kHazardNames.at(static_cast<std::size_t>(hazard)));
  std::snprintf(suggestion, sizeof suggestion, ". If %s, pass --allow %s", condition, name.c_str());
}

const char* file_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash == nullptr ? path : slash + 1;
}

std::string describe_thread(int thread, const void* instruction) {
  const std::string& line = source_line(instruction);
  return "thread " + describe_index(index_of(thread, lb_emu_block_shape), lb_emu_block_shape) +
         (line.empty() ? "" : " at " + line);
}

void enter_kernel(const char* name) {
  if (kernel_name != nullptr) return;
  kernel_name = name;
  limit_shared_memory(__builtin_return_address(0));
}

void check_launch_bounds(unsigned max_threads, int /*min_blocks*/) {
  const unsigned threads = lb_emu_block_shape.x * lb_emu_block_shape.y * lb_emu_block_shape.z;
  if (threads > max_threads) {
    raise_fault("launch refused: a block of %u threads exceeds __launch_bounds__(%u)", threads, max_threads);
  }
}

void run_grid(const LaunchConfig& config, void (*thread)(const void*), const void* closure) {
  check_limits(config);
  check_stream("a launch", config.stream);
  if (fault() != nullptr) return;
  lb_emu_grid_shape = {config.grid.x, config.grid.y, config.grid.z};
  lb_emu_block_shape = {config.block.x, config.block.y, config.block.z};
  const std::uint64_t blocks = std::uint64_t{config.grid.x} * config.grid.y * config.grid.z;
  largest_grid = std::max(largest_grid, blocks);
  const Order order(blocks);
  const unsigned allowed_by_host = allowed_hazards;
  launching = true;
  begin_shared_limit(config.dynamic_shared_bytes);
  begin_shared_memory(config.dynamic_shared_bytes);
  raise_margins();
  for (std::uint64_t step = 0; step < blocks && fault() == nullptr; ++step) {
    lb_emu_block_index = index_of(order[step], lb_emu_grid_shape);
    refill_shared_memory();
    run_block(thread, closure);
    report_progress();
  }
  lower_margins();
  end_shared_memory();
  launching = false;
  kernel_name = nullptr;
  allowed_hazards = allowed_by_host;
}

}  // namespace lb::emu
