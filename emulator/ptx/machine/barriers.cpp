// The barriers of a block and of a cluster. As on a GPU, they count warps, and do not wait for those that
// left.
#include "emulator/checks/wording.h"
#include "ordering.h"
#include "races.h"

namespace lb::ptx {
namespace {

void complete_if_full(Cluster& cluster, Block& block, int number) {
  Barrier& barrier = block.barriers[number];
  const bool is_for_all = barrier.expected == 0;
  if (is_for_all ? (block.alive_warps & ~barrier.arrived_warps) != 0 : barrier.arrived < barrier.expected)
    return;
  if (is_for_all && cluster.unwritten_read) throw *cluster.unwritten_read;
  if (is_for_all) join(barrier.clock, block.departed);
  u32 released = 0;
  for_each_lane(barrier.arrived_warps, [&](int index) {
    WarpState& warp = block.warps[index];
    if (warp.waits_for != number) return;
    warp.waits_for = kNotWaiting;
    released |= 1U << index;
    warp.barrier_votes = barrier.votes;
    warp.barrier_voters = barrier.voters;
    acquire(warp, barrier.clock);
  });
  if (is_for_all && released == block.alive_warps) order_whole_block(cluster, block);
  barrier.clock.clear();
  barrier = {.clock = std::move(barrier.clock)};
}

// The compiler may copy a __syncthreads(), but two on different lines are a mistake.
void check_uniform(const WarpState& warp, const Instruction& instruction, Barrier& barrier) {
  if (barrier.uniform == nullptr) barrier.uniform = &instruction;
  if (barrier.uniform == &instruction) return;
  const Program& program = warp.grid->program;
  const u32 first = program.number_of(*barrier.uniform);
  const u32 second = program.number_of(instruction);
  if (user_line(program, first) == user_line(program, second)) return;
  throw finding(
      warp, Fault::divergence,
      emu::describe_divergent_barrier(barrier.arrived, warp.grid->launch.block.count(),
                                      describe_line(program, first), describe_line(program, second)));
}

void count_for_cluster(Cluster& cluster) {
  if (--cluster.barrier_missing > 0) return;
  ++cluster.barrier_phase;
  cluster.barrier_missing = cluster.alive_warps;
  cluster.barrier_released = cluster.barrier_gathering;
  for (WarpState* warp : cluster.warps) {
    if (warp->waits_for != kClusterBarrier) continue;
    warp->waits_for = kNotWaiting;
    acquire(*warp, cluster.barrier_released);
  }
}

void begin_waiting(WarpState& warp, const Instruction& instruction, int barrier) {
  warp.waits_for = barrier;
  warp.waits_at = warp.grid->program.number_of(instruction);
}

[[noreturn]] void fail_barrier(const WarpState& warp, const Instruction& instruction,
                               const std::string& what) {
  warp.fail(Fault::barrier_misuse, instruction, std::countr_zero(warp.alive), "misused barrier", what);
}

}  // namespace

void arrive_at_barrier(WarpState& warp, const Instruction& instruction, int number, u32 threads, bool waits) {
  Block& block = *warp.block;
  Barrier& barrier = block.barriers[number];
  if (threads == 0 && instruction.meeting == Meeting::alive_and_aligned)
    check_uniform(warp, instruction, barrier);
  if (threads == block.warps.size() * kLanes) threads = 0;
  if (barrier.arrived > 0 && barrier.expected != threads) {
    const auto spell = [](u32 count) { return count == 0 ? "all" : std::to_string(count); };
    fail_barrier(warp, instruction,
                 "expects " + spell(threads) + " threads at barrier " + std::to_string(number) +
                     ", where others expect " + spell(barrier.expected));
  }
  barrier.expected = threads;
  barrier.arrived += kLanes;
  barrier.arrived_warps |= 1U << warp.number;
  release(warp, barrier.clock);
  ++warp.grid->changes;
  if (waits) begin_waiting(warp, instruction, number);
  complete_if_full(*warp.cluster, block, number);
}

void arrive_at_cluster_barrier(WarpState& warp, const Instruction& instruction) {
  Cluster& cluster = *warp.cluster;
  if (warp.cluster_arrivals++ > cluster.barrier_phase) {
    fail_barrier(warp, instruction, "arrives at the cluster's barrier again, without having waited");
  }
  release(warp, cluster.barrier_gathering);
  ++warp.grid->changes;
  count_for_cluster(cluster);
}

void wait_at_cluster_barrier(WarpState& warp, const Instruction& instruction) {
  if (warp.cluster_waits++ == warp.cluster_arrivals) {
    fail_barrier(warp, instruction, "waits at the cluster's barrier, without having arrived");
  }
  if (warp.cluster_arrivals > warp.cluster->barrier_phase)
    return begin_waiting(warp, instruction, kClusterBarrier);
  acquire(warp, warp.cluster->barrier_released);
}

void leave_kernel(WarpState& warp) {
  Block& block = *warp.block;
  Cluster& cluster = *warp.cluster;
  block.alive_warps &= ~(1U << warp.number);
  ++warp.grid->changes;
  if (--cluster.alive_warps == 0) return;
  release(warp, block.departed);
  for (int number = 0; number < kNamedBarriers; ++number) {
    if (block.barriers[number].arrived > 0) complete_if_full(cluster, block, number);
  }
  if (warp.cluster_arrivals > cluster.barrier_phase) return;
  if (cluster.blocks.size() > 1) release(warp, cluster.barrier_gathering);
  count_for_cluster(cluster);
}

}  // namespace lb::ptx
