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
  LB_DEVICE explicit Sweep(const SweepPlan& plan) : plan_(plan) {
    const uint32_t block = plan.launch % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
    row_ = block / plan.parts;
    part_ = block % plan.parts;
  }

  LB_DEVICE int64_t row() const { return row_; }
  LB_DEVICE bool leads_row() const { return part_ == 0 && threadIdx.x == 0; }

  // The tile that starts at this column of a row of `cols`.
  LB_DEVICE Span span(int64_t col, int64_t cols) const {
    return {.row = row_,
            .col = col,
            .cols = static_cast<int>(lesser<int64_t>(greater<int64_t>(cols - col, 0), plan_.tile_cols)),
            .member = static_cast<int>(threadIdx.x),
            .members = SweepPlan::kThreads,
            .follows_another = true};
  }

  // The first column of this block's next tile, or one outside the row.
  LB_DEVICE int64_t after(int64_t col) const {
    return col + int64_t{passes_ % 2 == 0 ? plan_.parts : -plan_.parts} * plan_.tile_cols;
  }

  // Calls visit(first column) for each of this block's tiles. A row's parts take its tiles in turn.
  template <class Visit>
  LB_DEVICE void for_each_tile(const Visit& visit) const {
#pragma unroll 1
    for (int64_t tile = part_; tile < plan_.tiles; tile += plan_.parts)
      visit((passes_ % 2 == 0 ? tile : plan_.tiles - 1 - tile) * plan_.tile_cols);
  }

  // Whether an earlier launch has swept for the next reduction.
  LB_DEVICE bool is_done() const { return passes_ < plan_.launch && passes_ < plan_.reductions; }

  // Joins each thread's value over the row, or what is_done(). If it gives false, the kernel must return, and
  // the next launch goes on from here.
  template <class Op>
  LB_DEVICE bool join(typename Op::Value& value) {
    using Value = typename Op::Value;
    static_assert(sizeof(Value) <= SweepPlan::kSlotBytes);
    const int64_t first_slot = (int64_t{row_} * plan_.reductions + passes_) * plan_.parts;
    Value* of_part = reinterpret_cast<Value*>(plan_.scratch + first_slot * SweepPlan::kSlotBytes);
    const bool was_done = is_done();
#pragma unroll 1
    for (int part = static_cast<int>(threadIdx.x); was_done && part < plan_.parts;
         part += SweepPlan::kThreads)
      value = Op::join(value, of_part[part]);
    value = reduce_block<Op>(value, passes_++);
    if (was_done || plan_.parts == 1) return true;
    if (threadIdx.x == 0) of_part[part_] = value;
    return false;
  }

 private:
  const SweepPlan& plan_;
  uint32_t row_;
  uint32_t part_;
  int passes_ = 0;
};

// For a Kernel(SweepPlan, args...) that joins so many times.
template <auto Kernel, class... Args>
lb_status launch_sweeps(int64_t rows, int64_t cols, int tile_cols, int shared_bytes, int reductions,
                        void* scratch, lb_stream stream, const Args&... args) {
  const int64_t tiles = ceil_div(cols, tile_cols);
  // A block should take several tiles, since it first joins all the row's parts. With no reduction, it has
  // none.
  const int64_t wanted = rows < 128 ? Tuning::kSweepBlocks / rows : ceil_div(tiles, 8);
  const int64_t most =
      reductions == 0 ? INT32_MAX : lesser<int64_t>(SweepPlan::most_parts(rows, cols), wanted);
  // Each part gets as many tiles as the others, or one fewer.
  const auto parts = static_cast<int>(ceil_div(tiles, ceil_div(tiles, most)));
  SweepPlan plan{tiles, tile_cols, parts, reductions, 0, static_cast<uint8_t*>(scratch)};
  lb_status status = LB_OK;
  for (; status == LB_OK && plan.launch <= (parts == 1 ? 0 : reductions); ++plan.launch)
    status = launch<Kernel>({rows * parts, SweepPlan::kThreads, shared_bytes}, stream, plan, args...);
  return status;
}

}  // namespace lb
