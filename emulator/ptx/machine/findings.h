// How a finding names threads, lines and variables.
#pragma once

#include "program.h"

namespace lb::ptx {

struct Block;
struct WarpState;

// Thrown to end a launch.
struct Finding : std::runtime_error {
  Finding(Fault kind, const std::string& message) : runtime_error(message), fault(kind) {}

  Fault fault;
};

// Adds the block and the kernel to the message, and then the advice.
Finding finding(const WarpState& warp, Fault fault, const std::string& message,
                const std::string& advice = "");

// A file of the CUDA toolkit, the C++ library, Triton or PyTorch.
bool is_library_file(std::string_view path);

// The innermost line that is the kernel author's.
SourceLine user_line(const Program& program, u32 instruction);

// "a.cu:12", or "line 80 of the PTX".
std::string describe_line(const Program& program, u32 instruction);

// "thread 33 at a.cu:12"
std::string describe_thread(const WarpState& warp, int lane, u32 instruction);
std::string describe_thread(const WarpState& warp, int lane, const Instruction& instruction);

// "byte 16 of tile", by the nearest variable of shared or local memory.
std::string describe_byte(const WarpState& warp, Space space, s64 address, bool with_size = false);

// Without its parameters.
std::string demangled(std::string_view name);

}  // namespace lb::ptx
