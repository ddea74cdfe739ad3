// A kernel that has been decoded, with its calls inlined.
#pragma once

#include <new>
#include <vector>

#include "emulator/ptx/parse/syntax.h"
#include "warp.h"

namespace lb::ptx {

// A generic address outside these windows is global. Each window's low 32 bits are an address in its space.
inline constexpr u64 kSharedWindow = 0xFFFF'8001'0000'0000;
inline constexpr u64 kLocalWindow = 0xFFFF'8003'0000'0000;
inline constexpr u64 kParameterWindow = 0xFFFF'8005'0000'0000;
constexpr bool is_in_window(u64 address, u64 window) { return address >> 32 == window >> 32; }

// Above these bits, a shared address has 0 for the block's own memory, or else 1 more than a block's rank.
inline constexpr int kRankShift = 24;

// Bits of Instruction::seen.
inline constexpr u8 kRan = 1;
inline constexpr u8 kSkipped = 2;
inline constexpr u8 kDiverged = 4;

// Lanes that meet from different instructions have their operands gathered in a scratch area.
inline constexpr u32 kMostMeetingOperands = 6;

struct alignas(64) RegisterCells {
  u8 bytes[kRegisterBytes];
};

// A shared or local variable.
struct Placed {
  std::string_view name;
  u32 address = 0;
  u32 bytes = 0;
};

struct Origin {
  u32 location = Location::kNone;
  int line = 0;  // Of the PTX.
  std::string_view text;
};

struct Program {
  const Syntax* syntax = nullptr;
  std::vector<Instruction> code;
  std::vector<Origin> origins;  // Of the code.
  std::vector<Location> locations;
  std::vector<SourceLine> lines;  // These two are made when coverage is first asked for.
  std::vector<u32> line_of_location;
  bool has_run = false;  // Since its coverage was forgotten.

  std::vector<Instruction> prologue;  // It computes, into the constants, what a whole launch shares.
  std::vector<Operand> operands;
  std::vector<RegisterCells> constants;  // The first is a zero of 64 bits.
  u32 register_bytes = 0;
  u32 scratch_registers = 0;
  std::vector<Operand> read_before_written;

  std::vector<Placed> shared;
  std::vector<Placed> locals;
  u32 static_shared_bytes = 0;
  u32 dynamic_shared_address = 0;
  u32 local_bytes = 0;
  u32 parameter_bytes = 0;
  bool has_dynamic_shared = false;
  bool is_from_triton = false;
  bool has_queues = false;  // Of asynchronous work.
  bool has_mbarriers = false;

  u32 number_of(const Instruction& instruction) const { return &instruction - code.data(); }
};

Coverage coverage_of(Program& program);

}  // namespace lb::ptx
