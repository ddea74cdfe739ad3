#include "races.h"

#include "emulator/checks/wording.h"
#include "ordering.h"

namespace lb::ptx {
namespace {

struct Rival {
  std::string who;
  std::string missing;
};

Rival describe_rival(const WarpState& warp, const Stamp& stamp) {
  const Cluster& cluster = *warp.cluster;
  const Agents& agents = cluster.agents;
  const std::string line = describe_line(warp.grid->program, stamp.instruction);
  if (stamp.agent >= agents.first_mbarrier)
    return {"the asynchronous copy at " + line, "wait for its mbarrier"};
  const u32 warps_in_block = warp.block->warps.size();
  const Block& block = cluster.blocks[stamp.agent % agents.warps / warps_in_block];
  const WarpState& other = block.warps[stamp.agent % agents.warps % warps_in_block];
  std::string who = describe_thread(other, stamp.lane, stamp.instruction);
  if (&block != warp.block) who += " (in block " + std::to_string(block.rank) + " of the cluster)";
  const std::string barrier =
      &block != warp.block ? "cluster barrier" : emu::missing_barrier(&other == &warp);
  if (stamp.agent < agents.warps) return {who, barrier};
  const auto queue = static_cast<Queue>(stamp.agent / agents.warps - 1);
  who = (queue == Queue::wgmma ? "the wgmma of " : "the asynchronous copy of ") + who;
  const Time done =
      std::max(other.clock.known[stamp.agent], queue == Queue::copies ? other.clock.own_copies_done : 0);
  if (stamp.time < done) return {who, barrier};
  return {who, &other == &warp ? "wait for its group" : "wait for its group and barrier"};
}

}  // namespace

void order_whole_block(const Cluster& cluster, Block& block) {
  // A block's barrier orders neither other blocks nor asynchronous work.
  const bool orders_all = cluster.agents.count == block.warps.size();
  if (orders_all) return block.first_touches.begin(block.shared.data.size());
  RaceDetector::record_first_touches(block);
}

void RaceDetector::record_first_touches(Block& block) {
  block.first_touches.is_on = false;
  History& history = block.history;
  history.shifts.resize(block.shared.data.size() >> History::kLineShift, History::kLineShift);
  history.cells[History::kLineShift].resize(history.shifts.size());
  for (const ListedAccess& access : block.first_touches.listed) {
    WarpState& warp = block.warps[access.stamp.agent];
    const Accessor by(warp, warp.grid->program.code[access.stamp.instruction], access.stamp.use);
    RaceDetector detector(by);
    detector.stamp_ = access.stamp;
    for_each_lane(access.lanes, [&](int lane) {
      const u32 at = access.addresses[lane];
      emu::only_reads(by.use) ? detector.read(block, at, access.bytes, lane)
                              : detector.write(block, at, access.bytes, lane, &block.shared.data[at]);
    });
  }
}

void RaceDetector::split_line(History& history, u32 line, int shift) {
  const int coarse = history.shifts[line];
  std::vector<HistoryCell>& finer = history.cells[shift];
  const u32 count = 1U << (History::kLineShift - shift);
  if (finer.size() < (line + 1) * count) finer.resize((line + 1) * count);
  for (u32 i = line * count; i < (line + 1) * count; ++i)
    finer[i] = history.cells[coarse][i >> (coarse - shift)];
  history.shifts[line] = shift;
}

bool RaceDetector::is_ordered_in_warp(const Stamp& earlier, int lane) const {
  const WarpClock& clock = by_.warp.clock;
  if (earlier.agent == clock.agent)
    return !clock.heard.empty() && earlier.time < clock.heard[lane * kLanes + earlier.lane];
  return earlier.time < clock.own_copies_done && earlier.lane == lane &&
         earlier.agent == agent_of(by_.warp, Queue::copies);
}

void RaceDetector::test(const Stamp& earlier, u32 address, int lane) const {
  if (!emu::conflict(by_.use, earlier.use) || is_ordered(earlier, lane)) return;
  Grid& grid = *by_.warp.grid;
  // Asynchronous work is done here when it is issued, so its values could never show the harm.
  const bool may_be_harmless = earlier.agent < by_.warp.cluster->agents.warps;
  if (grid.launch.allow_races && may_be_harmless) {
    grid.outcome.tolerated_race = true;
    return;
  }
  const Rival rival = describe_rival(by_.warp, earlier);
  throw finding(by_.warp, Fault::race,
                emu::describe_race(describe_thread(by_.warp, lane, by_.instruction), by_.use,
                                   describe_byte(by_.warp, Space::shared, address), rival.who, earlier.use,
                                   rival.missing),
                may_be_harmless ? emu::how_to_allow(emu::Hazard::race) : "");
}

void RaceDetector::test_writes(const HistoryCell& cell, u32 address, int lane) const {
  Stamp write = cell.write;
  if (emu::only_reads(by_.use) && has_lane(cell.writers, lane)) write.lane = lane;
  test(write, address, lane);
  test(cell.other, address, lane);
}

void RaceDetector::write_unordered(Block& block, HistoryCell& cell, u32 address, u32 bytes, int lane,
                                   const u8* values) const {
  // Writes of one value do not race.
  if (values != nullptr && cell.write.use == Use::write && !is_ordered(cell.write, lane) &&
      std::memcmp(values, &block.shared.data[address], bytes) == 0) {
    cell.writers = cell.write.agent == by_.agent ? cell.writers | lane_bit(cell.write.lane) : 0;

    cell.write = stamp_of(lane);
    return;
  }
  test_writes(cell, address, lane);
  test(cell.read, address, lane);
  remember(cell.write, cell.other, lane);
  cell.writers = 0;
}

}  // namespace lb::ptx
