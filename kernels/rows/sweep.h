// Rows that no team can hold are read again for each reduction, and once more for the results. A block takes
// a tile at a time, and holds it as a team would a row. Either it sweeps a whole row, while the cache holds
// that, or many blocks share a row: then each reduction ends a launch, and passes through scratch memory.
#pragma once

#include "kernels/rows/team.h"

namespace lb {

struct SweepPlan {
  static constexpr int kThreads = 256;
  static constexpr int kMostParts = 1024;
  static constexpr int kSlotBytes = 16;  // For any Value.

  // The blocks that share a row, at most. One is faster, if the cache holds the rows in flight and they are
  // enough to fill the GPU.
  static int most_parts(int64_t rows, int64_t cols) {
    constexpr int kLeastColumns = 8192;
    if (cols <= (rows >= 64 ? 1 << 18 : 49'152)) return 1;
    return static_cast<int>(lesser<int64_t>(ceil_div(cols, kLeastColumns), kMostParts));
  }

  // For extents that ArgumentCheck has passed. The memory must be aligned to 8 bytes, and may hold anything.
  static size_t scratch_bytes(int64_t rows, int64_t cols, int reductions) {
    const int parts = most_parts(rows, cols);
    return parts == 1 || rows > INT32_MAX ? 0 : rows * parts * reductions * kSlotBytes;
  }

  TeamPlan team;  // Its rows are the blocks.
  int64_t tiles;  // Of a row.
  int tile_cols;
  int parts;
  int reductions;
  int launch;  // How many came before.
  uint8_t* scratch;
};

class Sweep {
 public:
  // Each pass runs against the one before, so that it starts with what was read last.
  LB_DEVICE explicit Sweep(const SweepPlan& plan) : plan_(plan), team_(plan.team) {
    const uint32_t block = plan.launch % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
    row_ = block / plan.parts;
    part_ = block % plan.parts;
  }

  LB_DEVICE const Team& team() const { return team_; }  // It deals out a tile's pieces.
  LB_DEVICE int64_t row() const { return row_; }
  LB_DEVICE bool leads_row() const { return part_ == 0 && threadIdx.x == 0; }

  // Calls visit(first column) for each of this block's tiles. A row's parts take its tiles in turn.
  template <class Visit>
  LB_DEVICE void for_each_tile(const Visit& visit) const {
#pragma unroll 1
    for (int64_t tile = part_; tile < plan_.tiles; tile += plan_.parts)
      visit((passes_ % 2 == 0 ? tile : plan_.tiles - 1 - tile) * plan_.tile_cols);
  }

  // Joins what of_tile(first column) gives each thread, over the row. If it gives false, the kernel must
  // return, and the next launch goes on from here.
  template <class Op, class OfTile>
  LB_DEVICE bool reduce(typename Op::Value& result, const OfTile& of_tile) {
    using Value = typename Op::Value;
    static_assert(sizeof(Value) <= SweepPlan::kSlotBytes);
    const int64_t first_slot = (int64_t{row_} * plan_.reductions + passes_) * plan_.parts;
    Value* of_part = reinterpret_cast<Value*>(plan_.scratch + first_slot * SweepPlan::kSlotBytes);
    const bool done_before = passes_ < plan_.launch;
    Value own = Op::none();
    if (done_before) {
#pragma unroll 1
      for (int part = team_.member(); part < plan_.parts; part += SweepPlan::kThreads)
        own = Op::join(own, of_part[part]);
    } else {
      for_each_tile([&](int64_t col) { own = Op::join(own, of_tile(col)); });
    }
    result = reduce_block<Op>(own, passes_++);
    if (done_before || plan_.parts == 1) return true;
    if (threadIdx.x == 0) of_part[part_] = result;
    return false;
  }

 private:
  const SweepPlan& plan_;
  Team team_;
  uint32_t row_;
  uint32_t part_;
  int passes_ = 0;
};

// For a Kernel(SweepPlan, args...) that calls reduce() so many times. Of the limits, it takes width and
// steps.
template <auto Kernel, class... Args>
lb_status launch_sweeps(int64_t rows, int64_t cols, const TeamLimits& limits, int reductions, void* scratch,
                        lb_stream stream, const Args&... args) {
  const int tile_cols = SweepPlan::kThreads * limits.steps * limits.width;
  const int64_t tiles = ceil_div(cols, tile_cols);
  // Each part gets as many tiles as the others, or one fewer.
  const auto parts = static_cast<int>(ceil_div(tiles, ceil_div(tiles, SweepPlan::most_parts(rows, cols))));
  const TeamPlan team =
      smallest_team(rows * parts, SweepPlan::kThreads * limits.steps, limits.steps, 0, 1, 1);
  SweepPlan plan{team, tiles, tile_cols, parts, reductions, 0, static_cast<uint8_t*>(scratch)};
  lb_status status = LB_OK;
  for (; status == LB_OK && plan.launch <= (parts == 1 ? 0 : reductions); ++plan.launch)
    status = launch<Kernel>(team.shape(), stream, plan, args...);
  return status;
}

}  // namespace lb
