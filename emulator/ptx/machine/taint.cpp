// Follows unwritten bits through the registers, and bits that a race on global memory leaves open. A read of
// them is harmless until they reach a global store, an address or a branch. A warp pays for this only once it
// has read some.
#include <algorithm>

#include "emulator/checks/wording.h"
#include "lanewise.h"
#include "spots.h"

namespace lb::ptx {
namespace {

constexpr int kMostMovedOperands = 6;

u64 all_bits(const Operand& operand) { return ~u64{0} >> (64 - operand.bits); }

template <class T>
Lanes lanes_with_bits(const T* cells, T bits) {
  alignas(32) u32 signs[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) signs[lane] = (cells[lane] & bits) != 0 ? ~u32{0} : 0;
  return sign_bits(signs);
}

template <class T>
void fill_shadow(WarpState& warp, const Operand& destination, Lanes unwritten, Lanes active) {
  alignas(32) T bits[kLanes];
  std::fill_n(bits, kLanes, all_bits(destination));
  Vectors<T>::choose(bits, unwritten, bits, warp.lanes<T>({.is_constant = true}));
  warp.write(shadow_of(warp, destination), bits, active);
}

// The handler itself moves the shadows of its data, steered by the true values of its last operands.
void move_shadows(WarpState& warp, const Instruction& instruction, Lanes active, int steering) {
  Operand operands[kMostMovedOperands];
  const int first_steering = instruction.operand_count - steering;
  Lanes misled = 0;
  for (int i = 0; i < instruction.operand_count; ++i) {
    operands[i] = i < first_steering ? shadow_of(warp, instruction[i]) : instruction[i];
    if (i >= first_steering) misled |= warp.unwritten(instruction[i]);
  }
  Instruction on_shadows = instruction;
  on_shadows.operands = operands;
  instruction.run(warp, on_shadows, active);
  if ((misled & active) != 0) warp.set_unwritten(instruction[0], kAllLanes, misled & active);
}

// A written 0 decides an AND, and a written 1 decides an OR.
template <class T>
T combined(Taint rule, T a, T b, T unwritten_a, T unwritten_b) {
  if (rule == Taint::bit_xor) return unwritten_a | unwritten_b;
  const T flip = rule == Taint::bit_or ? ~T{0} : T{0};
  return (unwritten_a & unwritten_b) | (unwritten_a & (b ^ flip)) | (unwritten_b & (a ^ flip));
}

template <class T>
void combine_shadows(WarpState& warp, const Instruction& instruction, Lanes active) {
  const Operand& a = instruction[1];
  const Operand& b = instruction[instruction.operand_count - 1];
  const Operand result = shadow_of(warp, instruction[0]);
  if (result.bits == 1) {
    const Lanes lanes = combined(instruction.taint, warp.predicate(a), warp.predicate(b), warp.unwritten(a),
                                 warp.unwritten(b));
    return warp.write_predicate(result, lanes, active);
  }
  const T* cells[] = {warp.lanes<T>(a), warp.lanes<T>(b), warp.lanes<T>(shadow_of(warp, a)),
                      warp.lanes<T>(shadow_of(warp, b))};
  alignas(32) T bits[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    bits[lane] = combined(instruction.taint, cells[0][lane], cells[1][lane], cells[2][lane], cells[3][lane]);
  }
  warp.write(result, bits, active);
}

void spread_halves(WarpState& warp, const Instruction& instruction, Lanes active) {
  const u32 low = all_bits(instruction[0]) >> instruction[0].bits / 2;
  const u32 high = all_bits(instruction[0]) ^ low;
  alignas(32) u32 bits[kLanes] = {};
  for (int i = 1; i < instruction.operand_count; ++i) {
    const u32 whole = all_bits(instruction[i]);
    const u32 to_low = instruction.taint == Taint::halves ? whole >> instruction[i].bits / 2
                       : i == 1                           ? 0
                                                          : whole;
    const u32* cells = warp.lanes(shadow_of(warp, instruction[i]));
    for (int lane = 0; lane < kLanes; ++lane) {
      bits[lane] |=
          ((cells[lane] & to_low) != 0 ? low : 0) | ((cells[lane] & (whole ^ to_low)) != 0 ? high : 0);
    }
  }
  warp.write(shadow_of(warp, instruction[0]), bits, active);
}

std::string describe_blame(const WarpState& warp, const Blame& blame) {
  const WarpState& reader = warp.block->warps[blame.thread / kLanes];
  const int lane = blame.thread % kLanes;
  if (blame.space == Space::generic) {
    return "undefined value: " + emu::describe_absent_source(
                                     describe_line(warp.grid->program, blame.instruction), lane,
                                     blame.address, has_lane(reader.present, blame.address), blame.has_left);
  }
  const std::string who = describe_thread(reader, lane, blame.instruction);
  if (blame.space == Space::global) {
    const GlobalRegion& region =
        find_region(*warp.grid, warp.grid->program.code[blame.instruction], blame.address);
    return "race on global memory: " + who + " reads byte " + std::to_string(blame.address - region.address) +
           " of " + demangled(region.name) +
           ", which another warp wrote, with no barrier or atomic between them";
  }
  const std::string place = describe_byte(reader, blame.space, blame.address);
  if (blame.space == Space::shared) return emu::describe_unwritten_shared(who, blame.use, place);
  return "unwritten local memory: " + who + " reads " + place + ", which it has not written";
}

}  // namespace

Operand shadow_of(const WarpState& warp, Operand operand) {
  operand.offset = operand.is_constant ? 0 : operand.offset + warp.grid->program.register_bytes;
  operand.is_negated = false;
  return operand;
}

void begin_taint(WarpState& warp) {
  if (warp.tainted) return;
  warp.tainted = true;
  const u32 bytes = warp.grid->program.register_bytes;
  std::memset(warp.files[0] + bytes, 0, bytes);
  warp.blames.assign(bytes / kRegisterBytes, std::nullopt);
}

void blame_latest(WarpState& warp, const Operand& destination) {
  warp.blames[destination.offset / kRegisterBytes] = warp.latest_blame;
}

Lanes Warp::unwritten(const Operand& operand) const {
  const WarpState& warp = state_of(*this);
  if (is_surely_written(warp, operand)) return 0;
  const Operand shadow = shadow_of(warp, operand);
  const Lanes found = operand.bits == 1    ? predicate(shadow)
                      : operand.bits == 64 ? lanes_with_bits(lanes<u64>(shadow), ~u64{0})
                                           : lanes_with_bits<u32>(lanes(shadow), all_bits(operand));
  if (found != 0) warp.latest_blame = *warp.blames[operand.offset / kRegisterBytes];
  return found;
}

void Warp::set_unwritten(const Operand& destination, Lanes unwritten, Lanes active) {
  WarpState& warp = state_of(*this);
  if ((unwritten & active) != 0) {
    begin_taint(warp);
    blame_latest(warp, destination);
  } else if (is_surely_written(warp, destination)) {
    return;
  } else if (active == warp.present) {
    warp.blames[destination.offset / kRegisterBytes].reset();
  }
  if (destination.bits == 1) return write_predicate(shadow_of(warp, destination), unwritten, active);
  (destination.bits == 64 ? fill_shadow<u64> : fill_shadow<u32>)(warp, destination, unwritten, active);
}

void run_tainted(WarpState& warp, const Instruction& instruction, Lanes active) {
  const Taint rule = instruction.taint;
  const std::span<const Operand> operands(instruction.operands, instruction.operand_count);
  if (rule == Taint::own || std::ranges::all_of(operands, [&](const Operand& operand) {
        return is_surely_written(warp, operand);
      })) {
    return instruction.run(warp, instruction, active);
  }
  Lanes unwritten = 0;
  Blame blame;
  for (const Operand& operand : operands) {
    const Lanes lanes = operand.is_destination ? 0 : warp.unwritten(operand) & active;
    if (lanes != 0) blame = warp.latest_blame;
    unwritten |= lanes;
  }
  const bool is_coarse = unwritten == 0 || rule == Taint::lanewise || rule == Taint::across_lanes;
  if (unwritten != 0 && rule == Taint::across_lanes) unwritten = active;
  if (!is_coarse && rule <= Taint::moved_by_last_two) {
    move_shadows(warp, instruction, active, static_cast<int>(rule) - static_cast<int>(Taint::moved));
  } else if (!is_coarse && rule >= Taint::halves) {
    spread_halves(warp, instruction, active);
  } else if (!is_coarse) {
    (operands[0].bits == 64 ? combine_shadows<u64> : combine_shadows<u32>)(warp, instruction, active);
  }
  warp.latest_blame = blame;
  for (const Operand& operand : operands) {
    if (operand.is_destination)
      is_coarse ? warp.set_unwritten(operand, unwritten, active) : blame_latest(warp, operand);
  }
  instruction.run(warp, instruction, active);
}

void report_unwritten(WarpState& warp, const Instruction& instruction, const char* use) {
  Grid& grid = *warp.grid;
  const bool is_race = warp.latest_blame.space == Space::global;
  if (is_race ? grid.launch.allow_races : grid.launch.allow_unwritten_reads) {
    (is_race ? grid.outcome.tolerated_race : grid.outcome.tolerated_unwritten_read) = true;
  } else if (!warp.cluster->unwritten_read) {
    const std::string message = describe_blame(warp, warp.latest_blame) + ". The value reaches " + use +
                                " at " + describe_line(grid.program, grid.program.number_of(instruction));
    warp.cluster->unwritten_read =
        finding(warp, is_race ? Fault::race : Fault::unwritten_read, message,
                emu::how_to_allow(is_race ? emu::Hazard::race : emu::Hazard::unwritten_read));
  }
}

}  // namespace lb::ptx
