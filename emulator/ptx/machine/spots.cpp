#include "spots.h"

#include <algorithm>

#include "emulator/checks/schedule.h"
#include "emulator/checks/wording.h"
#include "global_writers.h"

namespace lb::ptx {
namespace {

constexpr u64 kNearRegion = 1 << 20;
constexpr u64 kNearNull = 1 << 16;

std::string who(const Accessor& by, int lane) { return describe_thread(by.warp, lane, by.instruction); }

[[noreturn]] void fail_outside_regions(const Accessor& by, int lane, u64 address, u64 bytes) {
  const auto distance = [&](const GlobalRegion& region) {
    if (address < region.address) return region.address - address;
    return address - region.address < region.bytes ? 0 : address - region.address - region.bytes;
  };
  const GlobalRegion& nearest = *std::ranges::min_element(by.warp.grid->memory, {}, distance);
  if (address >= kNearNull && distance(nearest) <= kNearRegion) {
    throw finding(
        by.warp, Fault::out_of_bounds,
        emu::describe_outside(demangled(nearest.name), nearest.address, nearest.address + nearest.bytes,
                              who(by, lane), by.use, address, bytes));
  }
  const std::string access = who(by, lane) + " " + emu::does(by.use);
  if (address < kNearNull)
    throw finding(by.warp, Fault::out_of_bounds, "null pointer: " + access + " through one");
  throw finding(by.warp, Fault::host_pointer,
                "host pointer or wild address: " + access + " memory that is far from all of the device's");
}

Spot locate_global(const Accessor& by, int lane, u64 address, u64 bytes) {
  Grid& grid = *by.warp.grid;
  const GlobalRegion& region = region_of(grid, by.instruction, address);
  const u64 offset = address - region.address;
  if (offset >= region.bytes || bytes > region.bytes - offset) fail_outside_regions(by, lane, address, bytes);
  if (region.is_read_only && !emu::only_reads(by.use)) {
    by.warp.fail(Fault::out_of_bounds, by.instruction, lane, "write to constant memory",
                 "writes " + demangled(region.name));
  }
  ++by.warp.global_reads;
  return {region.data + offset, nullptr, nullptr, address, &region};
}

// `states` starts at address 0 of the space.
void check_inside(const Accessor& by, int lane, Space space, std::span<const u8> states, u32 address,
                  u64 bytes) {
  s64 outside = static_cast<s32>(address);
  if (address < states.size()) {
    const std::span<const u8> inside = states.subspan(address, std::min<u64>(bytes, states.size() - address));
    u8 all = 0;
    for (const u8 state : inside) all |= state;
    if ((all & Bytes::kOutside) == 0 && inside.size() == bytes) return;
    outside += std::ranges::find(inside, Bytes::kOutside) - inside.begin();
  }
  throw finding(by.warp, Fault::out_of_bounds,
                emu::describe_overrun(space == Space::local ? "local" : "shared", who(by, lane), by.use,
                                      describe_byte(by.warp, space, outside, true)));
}

Spot locate_shared(const Accessor& by, int lane, u32 address, u64 bytes) {
  Block* block = by.warp.block;
  std::vector<Block>& blocks = by.warp.cluster->blocks;
  if (const u32 rank = (address >> kRankShift) - 1; rank < blocks.size()) {
    block = &blocks[rank];
    address &= (1U << kRankShift) - 1;
    if (block->alive_warps == 0) {
      by.warp.fail(
          Fault::out_of_bounds, by.instruction, lane, "out of bounds in shared memory",
          emu::does(by.use) + " that of block " + std::to_string(rank) + " of its cluster, which has ended");
    }
  }
  check_inside(by, lane, Space::shared, block->shared.states, address, bytes);
  return {&block->shared.data[address], &block->shared, block, address};
}

Spot locate_local(const Accessor& by, int lane, u32 address, u64 bytes) {
  const std::vector<u8>& states = by.warp.grid->local_states;
  check_inside(by, lane, Space::local, states, address, bytes);
  Bytes& local = by.warp.local;
  if (!by.warp.has_local) {
    by.warp.has_local = true;
    local.data.assign(kLanes * states.size(), emu::junk_byte(by.warp.grid->launch.schedule));
    local.states.assign(kLanes * states.size(), Bytes::kUnwritten);
  }
  return {&local.data[lane * states.size() + address], &local, nullptr, address};
}

}  // namespace

const GlobalRegion& find_region(const Grid& grid, const Instruction& instruction, u64 address) {
  const auto after = std::ranges::upper_bound(grid.memory, address, {}, &GlobalRegion::address);
  const std::size_t index = std::max<s64>(after - grid.memory.begin() - 1, 0);
  instruction.region = index;
  return grid.memory[index];
}

Spot locate(const Accessor& by, int lane, Space space, u64 address, u64 bytes, u32 alignment) {
  if (space == Space::param && address >> 32 == 0) address += kParameterWindow;
  if (space == Space::generic || space == Space::param) {
    if (is_in_window(address, kSharedWindow)) space = Space::shared;
    if (is_in_window(address, kLocalWindow)) space = Space::local;
  }
  const Spot spot = space == Space::shared || space == Space::cluster
                        ? locate_shared(by, lane, address, bytes)
                    : space == Space::local ? locate_local(by, lane, address, bytes)
                                            : locate_global(by, lane, address, bytes);
  if ((address & (alignment - 1)) != 0) {
    const Program& program = by.warp.grid->program;
    throw finding(by.warp, Fault::misaligned,
                  emu::describe_misaligned(address, alignment,
                                           describe_line(program, program.number_of(by.instruction))));
  }
  return spot;
}

bool is_unwritten(const Accessor& by, const Spot& spot, u32 byte) {
  if (spot.bytes != nullptr) return spot.states()[byte] != Bytes::kWritten;
  return may_race_with(by.warp, spot.region->writers.get()[spot.address - spot.region->address + byte]);
}

bool note_read(const Accessor& by, int lane, const Spot& spot, u32 bytes) {
  if (spot.block != nullptr && emu::only_reads(by.use))
    RaceDetector(by).read(*spot.block, spot.address, bytes, lane);
  return find_unwritten(by, lane, spot, bytes);
}

bool find_unwritten(const Accessor& by, int lane, const Spot& spot, u32 bytes) {
  if (spot.bytes == nullptr && (spot.region->writers == nullptr || by.use != Use::read)) return false;
  u32 byte = 0;
  while (byte < bytes && !is_unwritten(by, spot, byte)) ++byte;
  if (byte == bytes) return false;
  const Space space = spot.bytes == nullptr   ? Space::global
                      : spot.block == nullptr ? Space::local
                                              : Space::shared;
  by.warp.latest_blame = {space, by.use, static_cast<u16>(by.warp.number * kLanes + lane),
                          by.warp.grid->program.number_of(by.instruction), spot.address + byte};
  if (spot.bytes != nullptr && spot.states()[byte] == Bytes::kCopiedUnwritten)
    by.warp.latest_blame = spot.bytes->copied;
  return true;
}

void write(const Accessor& by, int lane, const Spot& spot, const u8* values, u32 bytes) {
  if (spot.block != nullptr) {
    RaceDetector(by).write(*spot.block, spot.address, bytes, lane, emu::is_atomic(by.use) ? nullptr : values);
  }
  if (spot.bytes != nullptr) std::memset(spot.states(), Bytes::kWritten, bytes);
  if (u8* writers = spot.bytes == nullptr && by.use == Use::write ? writers_of(*spot.region) : nullptr) {
    std::memset(writers + (spot.address - spot.region->address), by.warp.tag, bytes);
  }
  if (std::memcmp(spot.data, values, bytes) == 0) return;
  std::memmove(spot.data, values, bytes);
  ++by.warp.grid->changes;
  if (spot.bytes == nullptr) ++by.warp.grid->global_changes;
}

void mark_unwritten(const Accessor& by, const Spot& spot, u32 first, u32 bytes) {
  if (spot.bytes == nullptr) return report_unwritten(by.warp, by.instruction, "a global store");
  std::memset(spot.states() + first, Bytes::kCopiedUnwritten, bytes);
  spot.bytes->copied = by.warp.latest_blame;
}

}  // namespace lb::ptx
