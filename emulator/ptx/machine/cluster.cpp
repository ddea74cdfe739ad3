#include "cluster.h"

#include <algorithm>

#include "emulator/checks/schedule.h"
#include "global_writers.h"
#include "races.h"

namespace lb::ptx {
namespace {

void make_warp(Grid& grid, WarpState& warp, int number) {
  const Dim3& shape = grid.launch.block;
  warp.grid = &grid;
  warp.number = number;
  warp.present = kAllLanes >> std::max<s64>(0, (number + 1) * kLanes - static_cast<s64>(shape.count()));
  Dim3 index = index_in(shape, number * kLanes);
  for (int lane = 0; lane < kLanes; ++lane) {
    warp.thread_index[0][lane] = index.x;
    warp.thread_index[1][lane] = index.y;
    warp.thread_index[2][lane] = index.z;
    if (++index.x == shape.x)
      index = index.y + 1 == shape.y ? Dim3{0, 0, index.z + 1} : Dim3{0, index.y + 1, index.z};
  }
  warp.registers.reset(new RegisterCells[2 * grid.program.register_bytes / kRegisterBytes]);
  warp.files[0] = reinterpret_cast<u8*>(warp.registers.get());
  warp.files[1] = reinterpret_cast<u8*>(grid.program.constants.data());
  std::memset(warp.files[0], 0, grid.program.register_bytes);
}

void start_warp(WarpState& warp, u8 junk) {
  warp.alive = warp.present;
  warp.paths.assign(1, {0, warp.present});
  warp.tainted = warp.has_polled = warp.has_local = false;
  warp.cluster_arrivals = warp.cluster_waits = 0;
  warp.spin.lanes = 0;
  for (const Operand& unset : warp.grid->program.read_before_written) {
    std::memset(warp.lanes(unset), junk, unset.bits == 64 ? 2 * kRegisterBytes : kRegisterBytes);
  }
  WarpClock& clock = warp.clock;
  if (!warp.block->shared.data.empty()) std::ranges::fill(clock.known, warp.cluster->now);
  clock.has_fenced = false;
  clock.own_copies_done = 0;
  for (std::vector<Commit>& commits : clock.commits) commits.clear();
}

void start_block(const Grid& grid, Block& block) {
  const u8 junk = emu::junk_byte(grid.launch.schedule);
  block.alive_warps = ~u32{0} >> (32 - block.warps.size());
  block.shared.states = grid.shared_states;
  std::ranges::fill(block.shared.data, junk);
  for (Barrier& barrier : block.barriers) {
    if (barrier.arrived > 0) barrier = {};
  }
  block.mbarriers.clear();
  order_whole_block(*block.warps[0].cluster, block);
  for (WarpState& warp : block.warps) start_warp(warp, junk);
}

}  // namespace

std::unique_ptr<Cluster> make_cluster(Grid& grid) {
  auto cluster = std::make_unique<Cluster>();
  const u32 warps_in_block = (grid.launch.block.count() + kLanes - 1) / kLanes;
  cluster->blocks.resize(grid.cluster_shape.count());
  Agents& agents = cluster->agents;
  agents.warps = cluster->blocks.size() * warps_in_block;
  agents.first_mbarrier = agents.warps * (grid.program.has_queues ? 1 + kQueues : 1);
  agents.count = agents.first_mbarrier + (grid.program.has_mbarriers ? Agents::kMbarriers : 0);
  for (Block& block : cluster->blocks) {
    block.rank = &block - cluster->blocks.data();
    block.shared.data.resize(grid.shared_states.size());
    block.warps.resize(warps_in_block);
    for (WarpState& warp : block.warps) {
      make_warp(grid, warp, &warp - block.warps.data());
      warp.cluster = cluster.get();
      warp.block = &block;
      warp.clock.agent = block.rank * warps_in_block + warp.number;
      warp.clock.known.resize(agents.count);
    }
  }
  const emu::Order blocks(grid.launch.schedule, cluster->blocks.size());
  const emu::Order warps(grid.launch.schedule, warps_in_block);
  for (u32 step = 0; step < agents.warps; ++step) {
    cluster->warps.push_back(
        &cluster->blocks[blocks[step / warps_in_block]].warps[warps[step % warps_in_block]]);
  }
  return cluster;
}

// The clocks of earlier blocks need no clearing: all their times are now in the past.
void start_cluster(Grid& grid, Cluster& cluster, u64 number) {
  const Dim3& shape = grid.cluster_shape;
  cluster.index = index_in(clusters_of(grid), number);
  cluster.barrier_missing = cluster.alive_warps = cluster.warps.size();
  cluster.steps = cluster.barrier_phase = cluster.mbarriers = 0;
  cluster.has_passed_barrier = cluster.has_synchronized_globally = false;
  ++cluster.now;
  for (WarpState* warp : cluster.warps)
    warp->tag = writer_tag(number * cluster.warps.size() + warp->clock.agent);
  for (Block& block : cluster.blocks) {
    const Dim3 within = index_in(shape, block.rank);
    block.index = {cluster.index.x * shape.x + within.x, cluster.index.y * shape.y + within.y,
                   cluster.index.z * shape.z + within.z};
    start_block(grid, block);
  }
}

}  // namespace lb::ptx
