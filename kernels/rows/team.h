// A team is the threads that hold one row in their registers: some lanes of a warp, a block, or a cluster.
// Which of them is a run-time value, so one kernel serves every row that fits. sweep.h takes longer ones.
//
// A row is cut into pieces of one width. At each step the members take the next pieces, in their order.
#pragma once

#include <optional>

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
  int log2_blocks;  // Of a cluster.
  int steps;        // How many the row needs.

  LB_HOST_DEVICE bool within_warp() const { return size <= kMinWarpSize; }

  LaunchShape shape() const {
    return {.blocks = within_warp() ? ceil_div(rows, threads / size) : rows << log2_blocks,
            .threads = threads,
            .cluster_blocks = 1 << log2_blocks};
  }
};

// Every thread makes one, once, and takes part in each reduce(), even if its row does not exist.
class Team {
 public:
  LB_DEVICE explicit Team(const TeamPlan& plan) : plan_(plan) {
    if (plan.log2_blocks > 0) cluster::open();
    if (plan.within_warp()) {
      row_ = int64_t{blockIdx.x} * (plan.threads >> plan.log2_lanes) + (threadIdx.x >> plan.log2_lanes);
      member_ = static_cast<int>(threadIdx.x) & (plan.size - 1);
    } else {
      row_ = blockIdx.x >> plan.log2_blocks;
      member_ = static_cast<int>((blockIdx.x & (blocks() - 1)) * blockDim.x + threadIdx.x);
    }
  }

  LB_DEVICE int64_t row() const { return row_; }
  LB_DEVICE bool has_row() const { return row_ < plan_.rows; }
  LB_DEVICE int member() const { return member_; }
  LB_DEVICE int size() const { return plan_.size; }
  LB_DEVICE int lanes() const { return 1 << plan_.log2_lanes; }  // Aligned runs that hold adjacent pieces.
  LB_DEVICE int steps() const { return plan_.steps; }
  LB_DEVICE int piece(int step) const { return step * plan_.size + member_; }

  // See lastbit/device/team.h for Op. The order of a sum is fixed by the plan.
  template <class Op>
  LB_DEVICE typename Op::Value reduce(typename Op::Value value) {
    const uint32_t turn = turns_++;
    if (plan_.within_warp()) return reduce_lanes<Op>(value, plan_.size);
    value = reduce_block<Op>(value, turn);
    return plan_.log2_blocks > 0 ? cluster::reduce<Op>(value, blocks(), turn) : value;
  }

 private:
  LB_DEVICE uint32_t blocks() const { return 1U << plan_.log2_blocks; }

  const TeamPlan& plan_;
  int64_t row_;
  int member_;
  uint32_t turns_ = 0;
};

// The smallest team that holds a row in `steps` steps, even if its blocks are too large.
inline TeamPlan smallest_team(int64_t rows, int64_t pieces, int steps, int good_threads, int least_lanes,
                              int most_blocks) {
  constexpr int kLaneTeamThreads = 128;
  const int64_t members = greater<int64_t>(ceil_div(pieces, steps), least_lanes);
  TeamPlan plan{.rows = rows, .threads = kLaneTeamThreads};
  while (1 << plan.log2_lanes < lesser<int64_t>(members, kMinWarpSize)) ++plan.log2_lanes;
  plan.size = 1 << plan.log2_lanes;
  if (members > kMinWarpSize) {
    while (members > good_threads << plan.log2_blocks && 2 << plan.log2_blocks <= most_blocks)
      ++plan.log2_blocks;
    plan.threads = static_cast<int>(ceil_div(members, kMinWarpSize << plan.log2_blocks)) * kMinWarpSize;
    plan.size = plan.threads << plan.log2_blocks;
  }
  plan.steps = static_cast<int>(ceil_div(pieces, plan.size));
  return plan;
}

// Nothing if the row is too long. Many rows get small teams, which spend least on reducing. A few rows are a
// matter of latency, so they get many members with little each, and a cluster only if a block is too small.
inline std::optional<TeamPlan> plan_team(int64_t rows, int64_t cols, const TeamLimits& limits,
                                         int most_blocks) {
  constexpr int64_t kFewThreads = 1 << 16;
  const int64_t pieces = ceil_div(cols, limits.width);
  const int64_t most_members = int64_t{limits.threads} * most_blocks;
  if (pieces > most_members * limits.steps) return std::nullopt;
  const int64_t fill = ceil_div(lesser(rows, kFewThreads * limits.steps) * pieces, kFewThreads);
  if (fill >= limits.steps)
    return smallest_team(rows, pieces, limits.steps, limits.good_threads, limits.least_lanes, most_blocks);
  const bool fits_block = pieces <= limits.threads * lesser(limits.steps, 2);
  const int64_t steps = greater<int64_t>(greater<int64_t>(fill, 1),
                                         ceil_div(pieces, fits_block ? limits.threads : most_members));
  return smallest_team(rows, pieces, static_cast<int>(steps),
                       fits_block ? limits.threads : limits.good_threads, limits.least_lanes, most_blocks);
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
