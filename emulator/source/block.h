// What the parts of the emulator know about the running launch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "../checks/schedule.h"
#include "../checks/wording.h"
#include "emulator.h"
#include "host.h"
#include "path.h"

namespace lb::emu {

// Kernels see these as the constants threadIdx, blockIdx, blockDim and gridDim.
extern "C" {
extern uint3 lb_emu_thread_index;
extern uint3 lb_emu_block_index;
extern uint3 lb_emu_block_shape;
extern uint3 lb_emu_grid_shape;
}

inline constexpr int kMaxThreads = 1024;
inline constexpr int kMaxLanes = 64;

// The running thread's number in its block, or -1 outside a kernel.
extern int running_thread;

// The order of `count` things under the current schedule.
Order order_of(std::uint64_t count);

// Runs every thread of the block to its end, or until a fault.
void run_block(void (*thread)(const void*), const void* closure);

// Leaves the running kernel thread for good. Does nothing outside a kernel.
void abandon_thread();

// In a wavefront that runs in lockstep, waits until every lane has done what comes before this.
void keep_in_step(Action action);

// As raise_fault(), and with a hazard it also tells how to allow that.
void raise_finding(std::string message, std::optional<Hazard> hazard = std::nullopt);

bool in_launch();

// Asked when the hazard has occurred.
bool tolerate(Hazard hazard);

// Every byte of a value that a GPU leaves undefined.
std::uint8_t junk_byte();

// An undefined value: very high in one of a case's two orders, and very low in the other.
std::uint64_t junk_value(bool is_unsigned);

// `path` without its folders.
const char* file_name(const char* path);

// "FILE:LINE"
std::string describe_site(const Site& site);

// "thread 33", or "thread (1, 1, 0)" in a block of several dimensions, and " at FILE:LINE" if the program
// has debug information for `instruction`.
std::string describe_thread(int thread, const void* instruction);

// "FILE:LINE" of the call that returns to `instruction`, or nothing.
const std::string& source_line(const void* instruction);

}  // namespace lb::emu
