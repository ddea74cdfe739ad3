// A team is the threads that hold one row in their registers: some lanes of a warp, a block, or a cluster.
// Which of them is a run-time value, so one kernel serves every row that fits. sweep.h takes longer ones.
//
// A row is cut into pieces of one width. At each step the members take the next pieces, in their order.
// held_run.h deals out a part of a row, at any alignment.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/common/tuning.h"
#include "kernels/common/warp.h"
#include "kernels/rows/cluster.h"

namespace lb {

// What a kernel can hold, and what it likes.
struct TeamLimits {
  int width;               // The columns of a piece.
  int steps;               // The most pieces that a member holds.
  int threads;             // The kernel's launch bound.
  int good_threads = 256;  // A larger block becomes a cluster: small ones overlap loads and arithmetic.
  int least_lanes = 1;
};

struct TeamPlan {
  int64_t rows;
  int threads;      // Of a block, which holds several teams if they are a warp or less.
  int size;         // A team's members.
  int log2_lanes;   // Those of them that are in one warp.
  int teams;        // Of a block.
  int log2_room;    // Thread t is in team t >> log2_room of its block.
  int log2_blocks;  // Of a cluster.
  int steps;        // How many the row needs.

  LB_HOST_DEVICE bool within_warp() const { return size <= kMinWarpSize; }

  // Of this block.
  LB_DEVICE int64_t first_row() const {
    return static_cast<int64_t>(uint64_t{blockIdx.x >> log2_blocks} * static_cast<uint32_t>(teams));
  }
  LB_DEVICE int rank() const { return static_cast<int>(blockIdx.x) & ((1 << log2_blocks) - 1); }

  LaunchShape shape() const {
    return {.blocks = ceil_div(rows, teams) << log2_blocks,
            .threads = threads,
            .cluster_blocks = 1 << log2_blocks};
  }
};

// Columns of one row, and a thread's place among those who hold them.
struct Span {
  int64_t row;
  int64_t col;
  int cols;  // 0 if the row does not exist.
  int block;
  int log2_blocks;
  int member;  // Of those in its block.
  int members;
  bool follows_another = false;  // Whether the block may have held a span before.

  // Orders the members' accesses to shared memory.
  LB_DEVICE void sync() const { members > kMinWarpSize ? __syncthreads() : sync_warp(); }
};

// Every thread makes one, once, and takes part in each reduce(), even if its row does not exist.
class Team {
 public:
  LB_DEVICE explicit Team(const TeamPlan& plan) : plan_(plan) {
    if (plan.log2_blocks > 0) cluster::open();
    row_ = plan.first_row() + (threadIdx.x >> plan.log2_room);
    member_ = plan.rank() * plan.threads + local();
  }

  LB_DEVICE int64_t row() const { return row_; }
  LB_DEVICE bool has_row() const { return row_ < plan_.rows; }
  LB_DEVICE int member() const { return member_; }
  LB_DEVICE int size() const { return plan_.size; }
  LB_DEVICE int lanes() const { return 1 << plan_.log2_lanes; }  // Aligned runs that hold adjacent pieces.
  LB_DEVICE int steps() const { return plan_.steps; }
  LB_DEVICE int piece(int step) const { return step * plan_.size + member_; }

  LB_DEVICE Span span(int cols) const {
    return {.row = row_,
            .cols = has_row() ? cols : 0,
            .block = plan_.rank(),
            .log2_blocks = plan_.log2_blocks,
            .member = local(),
            .members = lesser(plan_.size, plan_.threads)};
  }

  // See lastbit/device/team.h for Op. The order of a sum is fixed by the plan.
  template <class Op>
  LB_DEVICE typename Op::Value reduce(typename Op::Value value) {
    const uint32_t turn = turns_++;
    if (plan_.within_warp()) return reduce_lanes<Op>(value, plan_.size);
    value = reduce_block<Op>(value, turn);
    return plan_.log2_blocks > 0 ? cluster::reduce<Op>(value, 1U << plan_.log2_blocks, turn) : value;
  }

 private:
  LB_DEVICE int local() const { return static_cast<int>(threadIdx.x) & ((1 << plan_.log2_room) - 1); }

  const TeamPlan& plan_;
  int64_t row_;
  int member_;
  uint32_t turns_ = 0;
};

// The smallest team that holds a row in `steps` steps, even if its blocks are too large.
inline TeamPlan smallest_team(int64_t rows, int64_t pieces, int steps, int good_threads, int least_lanes,
                              int most_blocks) {
  const int64_t members = greater<int64_t>(ceil_div(pieces, steps), least_lanes);
  TeamPlan plan{.rows = rows, .threads = Tuning::kLaneTeamThreads};
  while (1 << plan.log2_lanes < lesser<int64_t>(members, kMinWarpSize)) ++plan.log2_lanes;
  plan.size = 1 << plan.log2_lanes;
  if (members > kMinWarpSize) {
    while (members > good_threads << plan.log2_blocks && 2 << plan.log2_blocks <= most_blocks)
      ++plan.log2_blocks;
    plan.threads = static_cast<int>(ceil_div(members, kMinWarpSize << plan.log2_blocks)) * kMinWarpSize;
    plan.size = plan.threads << plan.log2_blocks;
  }
  plan.teams = greater(plan.threads / plan.size, 1);
  plan.log2_room = plan.within_warp() ? plan.log2_lanes : std::countr_zero(unsigned{kMaxBlockThreads});
  plan.steps = static_cast<int>(ceil_div(pieces, plan.size));
  return plan;
}

// Nothing if the row is too long. Many rows get small teams, which spend least on reducing. A few rows are a
// matter of latency, so they get many members with little each, and a cluster only if a block is too small.
inline std::optional<TeamPlan> plan_team(int64_t rows, int64_t cols, const TeamLimits& limits,
                                         int most_blocks) {
  constexpr int64_t kFewThreads = Tuning::kThreadsOfFewRows;
  const int64_t pieces = ceil_div(cols, limits.width);

  const int64_t most_members = int64_t{limits.threads} * most_blocks;
  if (pieces > most_members * limits.steps) return std::nullopt;
  const int64_t fill = ceil_div(lesser(rows, kFewThreads * limits.steps) * pieces, kFewThreads);
  const bool one_block = fill < limits.steps && pieces <= limits.threads * lesser(limits.steps, 2);
  const int good_threads = one_block ? limits.threads : limits.good_threads;
  const int64_t steps = greater(fill, ceil_div(pieces, good_threads * (one_block ? 1 : most_blocks)));
  return smallest_team(rows, pieces, static_cast<int>(std::clamp<int64_t>(steps, 1, limits.steps)),
                       good_threads, limits.least_lanes, most_blocks);
}

// Calls start(plan), which launches Kernel with plan.shape() and gives the status. Gives nothing, and has
// launched nothing, if no team holds such a row.
template <auto Kernel, class Start>
std::optional<lb_status> with_team(int64_t rows, int64_t cols, const TeamLimits& limits, lb_stream stream,
                                   const Start& start) {
  const auto wish = plan_team(rows, cols, limits, cluster::kMostBlocks);
  if (!wish) return std::nullopt;
  if (wish->log2_blocks == 0) return start(*wish);
  for (const bool may_guess : {true, false}) {
    const auto plan =
        plan_team(rows, cols, limits, cluster::most_blocks<Kernel>(limits.threads, stream, may_guess));
    if (!plan) break;
    if (const lb_status status = start(*plan); status != kClusterRefused) return status;
  }
  return std::nullopt;
}

}  // namespace lb
