// Compilers name thousands of registers, and each is 128 bytes here. Those that are never live together share
// their cells, so that a warp stays in the CPU's first cache.
#include <algorithm>
#include <numeric>
#include <utility>

#include "builder.h"

namespace lb::ptx {
namespace {

constexpr u32 kNowhere = ~u32{0};
constexpr u32 kMostRegisterBytes = 8 << 20;
constexpr u64 kMostVisits = 50'000'000;  // Past this, a register that crosses blocks lives throughout.

struct Life {
  u32 first = kNowhere;
  u32 last = 0;
  std::vector<u32> read_in;  // Blocks that read it before they write it.
  std::vector<u32> written_in;

  void include(u32 step) {
    first = std::min(first, step);
    last = std::max(last, step);
  }
};

std::vector<Life> find_mentions(Builder& builder, const std::vector<BasicBlock>& blocks) {
  std::vector<Life> lives(builder.registers.size());
  for (u32 block = 0; block < blocks.size(); ++block) {
    const auto has_block = [&](const std::vector<u32>& list) {
      return !list.empty() && list.back() == block;
    };
    for (u32 at = blocks[block].first; at <= blocks[block].last; ++at) {
      Step& step = builder.steps[at];
      step.for_each_register([&](const Operand& operand) {
        Life& life = lives[operand.offset];
        life.include(at);
        if (!operand.is_destination && !has_block(life.written_in) && !has_block(life.read_in))
          life.read_in.push_back(block);
      });
      for (const Operand& operand : step.operands) {
        if (!operand.is_destination) continue;
        Life& life = lives[operand.offset];
        if (!step.is_guarded() && !has_block(life.written_in)) life.written_in.push_back(block);
      }
    }
  }
  return lives;
}

// Walks back from each read to the writes. Returns the registers that are live when the kernel starts.
std::vector<u32> extend_lives(std::vector<Life>& lives, const std::vector<BasicBlock>& blocks) {
  std::vector<u32> live_at_start;
  std::vector<u32> writer(blocks.size(), kNowhere);
  std::vector<u32> visitor(blocks.size(), kNowhere);
  u64 visits = 0;
  for (u32 number = 0; number < lives.size(); ++number) {
    Life& life = lives[number];
    for (const u32 block : life.written_in) writer[block] = number;
    for (std::vector<u32>& pending = life.read_in; !pending.empty();) {
      const u32 block = pending.back();
      pending.pop_back();
      if (std::exchange(visitor[block], number) == number) continue;
      if (visits > kMostVisits) {
        life.include(0);
        life.include(blocks.back().last);
        visitor[0] = number;
        break;
      }
      life.include(blocks[block].first);
      for (const u32 before : blocks[block].predecessors) {
        ++visits;
        life.include(blocks[before].last);
        if (writer[before] != number) pending.push_back(before);
      }
    }
    if (visitor[0] == number) live_at_start.push_back(number);
  }
  return live_at_start;
}

// Lanes run apart, so cells of 32 and of 64 bits, and predicates, must never overlap: each kind has its own.
std::vector<u32> assign_cells(Builder& builder, const std::vector<Life>& lives) {
  std::vector<u32> by_start(lives.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::erase_if(by_start, [&](u32 number) { return lives[number].first == kNowhere; });
  std::vector<u32> by_end = by_start;
  std::ranges::stable_sort(by_start, {}, [&](u32 number) { return lives[number].first; });
  std::ranges::stable_sort(by_end, {}, [&](u32 number) { return lives[number].last; });
  std::vector<u32> free[3];
  const auto free_like = [&](u32 number) -> std::vector<u32>& {
    const int bits = builder.registers[number].bits;
    return free[bits == 1 ? 0 : bits == 64 ? 2 : 1];
  };
  std::vector<u32> offsets(lives.size());
  u32& bytes = builder.program.register_bytes;
  auto ended = by_end.begin();
  for (const u32 number : by_start) {
    for (; lives[*ended].last < lives[number].first; ++ended) free_like(*ended).push_back(offsets[*ended]);
    if (std::vector<u32>& cells = free_like(number); !cells.empty()) {
      offsets[number] = cells.back();
      cells.pop_back();
    } else {
      offsets[number] = bytes;
      bytes += builder.registers[number].bits == 64 ? 2 * kRegisterBytes : kRegisterBytes;
      if (bytes > kMostRegisterBytes) throw Refusal("the kernel has too many registers in use at once");
    }
  }
  return offsets;
}

}  // namespace

void allocate_registers(Builder& builder) {
  const std::vector<BasicBlock> blocks = find_blocks(builder);
  std::vector<Life> lives = find_mentions(builder, blocks);
  const std::vector<u32> live_at_start = extend_lives(lives, blocks);
  const std::vector<u32> offsets = assign_cells(builder, lives);
  for (Step& step : builder.steps) {
    step.for_each_register([&](Operand& operand) { operand.offset = offsets[operand.offset]; });
  }
  Program& program = builder.program;
  for (const u32 number : live_at_start) {
    program.read_before_written.push_back(
        {.offset = offsets[number], .bits = builder.registers[number].bits});
  }
  program.scratch_registers = program.register_bytes;
  program.register_bytes += kMostMeetingOperands * 2 * kRegisterBytes;
}

}  // namespace lb::ptx
