// A launch: the GPU's limits, the order of blocks, and the fault that ends it.
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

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
bool default_stream_forbidden = false;
std::uint64_t largest_grid = 0;
std::uint64_t running_block = 0;

unsigned bit(Hazard hazard) { return 1U << static_cast<int>(hazard); }

// The command line's --allow.
bool is_allowed_by_user(std::string_view name) {
  static const std::string names = [] {
    const char* given = std::getenv("LASTBIT_ALLOW");
    return "," + std::string(given == nullptr ? "" : given) + ",";
  }();
  return names.find("," + std::string(name) + ",") != std::string::npos;
}

uint3 index_of(std::uint64_t number, uint3 shape) {
  return {static_cast<unsigned>(number % shape.x), static_cast<unsigned>(number / shape.x % shape.y),
          static_cast<unsigned>(number / shape.x / shape.y)};
}

void check_limits(const LaunchConfig& config) {
  LaunchLimits limits(config.grid, config.block);
  // AMD's GPUs are given the size of a grid in threads, in 32 bits.
  if (warpSize == 64)
    limits.check("gridDim.x * blockDim.x", std::uint64_t{config.grid.x} * config.block.x, 1, UINT32_MAX);
  limits.check("dynamic shared memory, in bytes,", config.dynamic_shared_bytes, 0, most_shared_bytes());
  if (!limits.refusal.empty()) raise_finding(limits.refusal);
}

void record_fault(std::string message, std::optional<Hazard> hazard) {
  if (fault() != nullptr) return;
  if (kernel_name != nullptr)
    message += describe_launch(describe_index(running_block, lb_emu_grid_shape), kernel_name);
  if (hazard) message += how_to_allow(*hazard);
  std::snprintf(fault_message, sizeof fault_message, "%s", message.c_str());
}

}  // namespace

uint3 lb_emu_thread_index;
uint3 lb_emu_block_index;
uint3 lb_emu_block_shape;
uint3 lb_emu_grid_shape;

Order order_of(std::uint64_t count) { return {current_schedule, count}; }

void reset(int warp_size, std::uint64_t schedule) {
  warpSize = warp_size;
  current_schedule = schedule;
  fault_message[0] = '\0';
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

std::uint8_t junk_byte() { return junk_byte(current_schedule); }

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
  char message[sizeof fault_message];
  va_list values;
  va_start(values, format);
  std::vsnprintf(message, sizeof message, format, values);
  va_end(values);
  raise_finding(message);
}

void raise_finding(std::string message, std::optional<Hazard> hazard) {
  record_fault(std::move(message), hazard);
  abandon_thread();
}

const char* file_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash == nullptr ? path : slash + 1;
}

std::string describe_site(const Site& site) {
  return file_name(site.file) + (":" + std::to_string(site.line));
}

std::string describe_thread(int thread, const void* instruction) {
  const std::string& line = source_line(instruction);
  return "thread " + describe_index(thread, lb_emu_block_shape) + (line.empty() ? "" : " at " + line);
}

void enter_kernel(const char* name) {
  if (kernel_name != nullptr) return;
  kernel_name = name;
  limit_shared_memory(__builtin_return_address(0));
}

void check_launch_bounds(unsigned max_threads, int /*min_blocks*/) {
  const unsigned threads = lb_emu_block_shape.x * lb_emu_block_shape.y * lb_emu_block_shape.z;
  if (threads > max_threads) raise_finding(describe_launch_bounds(threads, max_threads));
}

void run_grid(const LaunchConfig& config, void (*thread)(const void*), const void* closure) {
  check_limits(config);
  check_stream("a launch", config.stream);
  if (fault() != nullptr) return;
  lb_emu_grid_shape = {config.grid.x, config.grid.y, config.grid.z};
  lb_emu_block_shape = {config.block.x, config.block.y, config.block.z};
  const std::uint64_t blocks = std::uint64_t{config.grid.x} * config.grid.y * config.grid.z;
  largest_grid = std::max(largest_grid, blocks);
  const Order order = order_of(blocks);
  const unsigned allowed_by_host = allowed_hazards;
  launching = true;
  begin_shared_limit(config.dynamic_shared_bytes);
  begin_shared_memory(config.dynamic_shared_bytes);
  raise_margins();
  for (std::uint64_t step = 0; step < blocks && fault() == nullptr; ++step) {
    running_block = order[step];
    lb_emu_block_index = index_of(running_block, lb_emu_grid_shape);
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
