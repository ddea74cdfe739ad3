// Runs a warp. Lanes that branch apart are on separate paths. The path that is earliest in the program runs
// first, so it joins the others where they wait.
#include <algorithm>

#include "state.h"

namespace lb::ptx {
namespace {

constexpr u64 kSliceSteps = 1 << 16;  // After these, a warp gives way at its next loop.
constexpr u32 kTurnsBeforeResting = 16;
constexpr u32 kIdleTurnsBeforeComparing = 2;

Path& insert_path(WarpState& warp, u32 next, Lanes lanes) {
  auto after = warp.paths.end();
  while (after != warp.paths.begin() && (after - 1)->next < next) --after;
  if (after == warp.paths.begin() || (after - 1)->next != next)
    return *warp.paths.insert(after, {next, lanes});
  return *(after - 1) = {next, (after - 1)->lanes | lanes};
}

// A loop that changes no memory and leaves the registers as they were can only go on so.
void give_way(WarpState& warp, u32 next, Lanes lanes) {
  Path& path = insert_path(warp, next, lanes);
  Spin& spin = warp.spin;
  const u64 changes = warp.grid->changes;
  spin.turns = spin.lanes == path.lanes ? spin.turns + 1 : 0;
  spin.idle_turns = spin.turns > 0 && spin.next == next && spin.changes == changes ? spin.idle_turns + 1 : 0;
  path.is_resting = spin.turns % kTurnsBeforeResting == kTurnsBeforeResting - 1;
  if (spin.idle_turns >= kIdleTurnsBeforeComparing) {
    const std::span<const u8> registers(warp.files[0], warp.grid->program.register_bytes);
    if (spin.idle_turns > kIdleTurnsBeforeComparing && std::ranges::equal(registers, spin.registers)) {
      path.stuck_at = changes;
      path.reads_global_memory = spin.global_reads != warp.global_reads;
    }
    spin.registers.assign(registers.begin(), registers.end());
  }
  spin.next = next;
  spin.lanes = path.lanes;
  spin.changes = changes;
  spin.global_reads = warp.global_reads;
  warp.has_polled = false;
}

// Takes the path out of the warp's list.
std::optional<Path> take_next_path(WarpState& warp) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    for (auto path = warp.paths.end(); path != warp.paths.begin();) {
      --path;
      if (path->stuck_at == warp.grid->changes || path->is_resting) continue;
      const Path taken = *path;
      warp.paths.erase(path);
      return taken;
    }
    for (Path& path : warp.paths) path.is_resting = false;
  }
  return std::nullopt;
}

Lanes apply_guard(WarpState& warp, const Instruction& instruction, Lanes lanes) {
  const Operand& guard = instruction.guard;
  const Lanes active = lanes & warp.predicate(guard);
  if (warp.tainted && (warp.unwritten(guard) & lanes) != 0) report_unwritten(warp, instruction, "a branch");
  instruction.seen |= active == lanes ? 0 : active == 0 ? kSkipped : kSkipped | kDiverged;
  return active;
}

// Runs until the lanes part, meet others or wait. False if the warp gives way.
bool run_path(WarpState& warp, const Path& path, u64& all_steps) {
  const Instruction* const code = warp.grid->program.code.data();
  const Instruction* at = code + path.next;
  const Instruction* others = code + warp.grid->program.code.size();  // The next path to join.
  for (const Path& other : warp.paths) others = other.next > path.next ? code + other.next : others;
  const Lanes lanes = path.lanes;
  const u64 slice = std::min(kSliceSteps, warp.grid->launch.most_steps);
  u64 steps = all_steps;
  const auto stop = [&](const Instruction* next, Lanes going_on, bool keeps_running = true) {
    add_path(warp, next - code, going_on);
    all_steps = steps;
    return keeps_running;
  };
  while (at < others) {
    const Instruction& instruction = *at++;
    ++steps;
    Lanes active = lanes;
    if (instruction.is_guarded()) {
      active = apply_guard(warp, instruction, lanes);
      if (active == 0) continue;
    }
    instruction.seen |= kRan;
    if (instruction.flow == Flow::next) [[likely]] {
      run_instruction(warp, instruction, active);
    } else if (instruction.flow == Flow::branch) {
      const Instruction* target = code + instruction.mode;
      if (target < at && (warp.has_polled || steps > slice)) {
        give_way(warp, instruction.mode, active);
        return stop(at, lanes & ~active, false);
      }
      if (active != lanes) {
        add_path(warp, instruction.mode, active);
        return stop(at, lanes & ~active);
      }
      at = target;
    } else if (instruction.flow == Flow::exit) {
      warp.alive &= ~active;
      if (warp.parked != 0) complete_meetings(warp);
      return stop(at, lanes & ~active);
    } else if (has_everyone(warp, instruction, active)) {
      meet(warp, instruction, active);
      if (warp.waits_for != kNotWaiting) break;
    } else {
      park(warp, &instruction - code, active);
      return stop(at, lanes & ~active);
    }
  }
  return stop(at, lanes);
}

}  // namespace

void add_path(WarpState& warp, u32 next, Lanes lanes) {
  if (lanes != 0) insert_path(warp, next, lanes);
}

bool run_warp(WarpState& warp) {
  u64 steps = 0;
  while (warp.waits_for == kNotWaiting) {
    const std::optional<Path> path = take_next_path(warp);
    if (!path || !run_path(warp, *path, steps)) break;
  }
  warp.cluster->steps += steps;
  warp.grid->outcome.steps += steps;
  if (steps > 0 && warp.paths.empty()) warp.alive == 0 ? leave_kernel(warp) : fail_meeting(warp);
  return steps > 0;
}

}  // namespace lb::ptx
