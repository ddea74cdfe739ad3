// Instructions at which lanes wait for each other. Since Volta, they may do so from different instructions of
// one kind.
#include "emulator/checks/wording.h"
#include "ordering.h"

namespace lb::ptx {
namespace {

const u32* masks_of(const WarpState& warp, const Instruction& instruction) {
  return warp.lanes(instruction[instruction.operand_count - 1]);
}

Lanes named_lanes(const WarpState& warp, const Instruction& instruction, int lane) {
  return instruction.meeting == Meeting::mask ? masks_of(warp, instruction)[lane] : kAllLanes;
}

// As in CUDA, lanes that have left the kernel are not waited for. A matrix instruction cannot do without
// them.
Lanes awaited(const WarpState& warp, const Instruction& instruction, Lanes named) {
  return named & (instruction.meeting == Meeting::warp ? warp.present : warp.alive);
}

const Instruction& parked_instruction(const WarpState& warp, int lane) {
  return warp.grid->program.code[warp.parked_at[lane]];
}

[[noreturn]] void fail_lane(const WarpState& warp, const Instruction& instruction, int lane,
                            const char* what) {
  const Program& program = warp.grid->program;
  throw finding(warp, Fault::divergence,
                emu::describe_divergent_warp(lane, named_lanes(warp, instruction, lane),
                                             describe_line(program, program.number_of(instruction)), what));
}

bool can_meet(const WarpState& warp, int lane, int other) {
  const Instruction& a = parked_instruction(warp, lane);
  const Instruction& b = parked_instruction(warp, other);
  if (a.run != b.run || a.mode != b.mode || named_lanes(warp, a, lane) != named_lanes(warp, b, other))
    return false;
  if (&a == &b) return true;
  if (a.meeting == Meeting::warp || a.operand_count != b.operand_count) return false;
  if (a.meeting == Meeting::mask) return true;
  if (a.operand_count > 0 && warp.lanes(a[0])[lane] != warp.lanes(b[0])[other])
    return false;  // The barrier's number.
  const Program& program = warp.grid->program;
  return (a.meeting == Meeting::alive && b.meeting == Meeting::alive) ||
         describe_line(program, warp.parked_at[lane]) == describe_line(program, warp.parked_at[other]);
}

void copy_lane(WarpState& warp, const Operand& from, const Operand& to, int lane) {
  const auto copy = [&](const Operand& source, const Operand& destination) {
    if (source.bits == 1) return warp.write_predicate(destination, warp.predicate(source), lane_bit(lane));
    if (source.bits == 64) warp.lanes<u64>(destination)[lane] = warp.lanes<u64>(source)[lane];
    if (source.bits != 64) warp.lanes(destination)[lane] = warp.lanes(source)[lane];
  };
  copy(from, to);
  if (!warp.tainted) return;
  copy(shadow_of(warp, from), shadow_of(warp, to));
  if (warp.unwritten(from) != 0) blame_latest(warp, to);
}

// Runs the first lane's instruction for all, on operands that are gathered in scratch registers.
void meet_from_several(WarpState& warp, Lanes lanes) {
  Instruction& instruction = warp.grid->program.code[warp.parked_at[std::countr_zero(lanes)]];
  Operand scratch[kMostMeetingOperands];
  for (int i = 0; i < instruction.operand_count; ++i) {
    scratch[i] = {.offset = warp.grid->program.scratch_registers + i * 2 * kRegisterBytes,
                  .bits = instruction[i].bits,
                  .is_destination = instruction[i].is_destination};
    if (scratch[i].is_destination) continue;
    for_each_lane(lanes,
                  [&](int lane) { copy_lane(warp, parked_instruction(warp, lane)[i], scratch[i], lane); });
  }
  {
    // A finding knows an instruction by its address, so this one is borrowed and not copied.
    const auto restore = [own = instruction.operands](Instruction* borrowed) { borrowed->operands = own; };
    const std::unique_ptr<Instruction, decltype(restore)> borrowed(&instruction, restore);
    instruction.operands = scratch;
    meet(warp, instruction, lanes);
  }
  for (int i = 0; i < instruction.operand_count; ++i) {
    if (!scratch[i].is_destination) continue;
    for_each_lane(lanes,
                  [&](int lane) { copy_lane(warp, scratch[i], parked_instruction(warp, lane)[i], lane); });
  }
}

void order_meeting(WarpState& warp, const Instruction& instruction, Lanes active) {
  while (active != 0) {
    const Lanes named = named_lanes(warp, instruction, std::countr_zero(active));
    order_lanes(warp, named);
    active &= (active - 1) & ~named;
  }
}

}  // namespace

bool has_everyone(WarpState& warp, const Instruction& instruction, Lanes active) {
  Lanes named = kAllLanes;
  if (instruction.meeting == Meeting::mask) {
    const u32* masks = masks_of(warp, instruction);
    Lanes in_all = kAllLanes;
    for (int lane = 0; lane < kLanes; ++lane) in_all &= masks[lane];
    if (in_all != kAllLanes) {
      named = 0;
      for_each_lane(active, [&](int lane) {
        if (!has_lane(masks[lane], lane)) fail_lane(warp, instruction, lane, emu::kNotInOwnMask);
        named |= masks[lane];
      });
    }
  }
  return (awaited(warp, instruction, named) & ~active) == 0;
}

void meet(WarpState& warp, const Instruction& instruction, Lanes active) {
  order_meeting(warp, instruction, active);
  run_instruction(warp, instruction, active);
  if (instruction.meeting == Meeting::warp)
    order_lanes(warp, kAllLanes);  // Each lane accesses memory for all.
}

void park(WarpState& warp, u32 instruction, Lanes lanes) {
  warp.parked |= lanes;
  for_each_lane(lanes, [&](int lane) { warp.parked_at[lane] = instruction; });
  complete_meetings(warp);
}

void complete_meetings(WarpState& warp) {
  for (Lanes untried = warp.parked; untried != 0; untried &= warp.parked) {
    const int lane = std::countr_zero(untried);
    untried &= untried - 1;
    const Instruction& instruction = parked_instruction(warp, lane);
    const Lanes lanes = awaited(warp, instruction, named_lanes(warp, instruction, lane));
    bool is_complete = (lanes & ~warp.parked) == 0;
    bool is_one_instruction = true;
    for_each_lane(is_complete ? lanes : 0, [&](int other) {
      is_complete = is_complete && can_meet(warp, lane, other);
      is_one_instruction &= warp.parked_at[other] == warp.parked_at[lane];
    });
    if (!is_complete) continue;
    is_one_instruction ? meet(warp, instruction, lanes) : meet_from_several(warp, lanes);
    warp.parked &= ~lanes;
    ++warp.grid->changes;
    if (is_one_instruction) add_path(warp, warp.parked_at[lane] + 1, lanes);
    for_each_lane(is_one_instruction ? 0 : lanes,
                  [&](int other) { add_path(warp, warp.parked_at[other] + 1, lane_bit(other)); });
  }
}

void fail_meeting(const WarpState& warp) {
  const Program& program = warp.grid->program;
  const int first = std::countr_zero(warp.parked);
  int arrived = 0;
  int elsewhere = first;
  for_each_lane(warp.parked, [&](int lane) {
    const Instruction& instruction = parked_instruction(warp, lane);
    if (instruction.meeting < Meeting::alive) fail_lane(warp, instruction, lane, emu::kLanesNeverArrive);
    warp.parked_at[lane] == warp.parked_at[first] ? ++arrived : elsewhere = lane;
  });
  throw finding(warp, Fault::divergence,
                emu::describe_divergent_barrier(arrived, warp.grid->launch.block.count(),
                                                describe_line(program, warp.parked_at[first]),
                                                describe_line(program, warp.parked_at[elsewhere])));
}

}  // namespace lb::ptx
