// Rows of a few thousand columns, of which a causal mask, a window or a length hides a part. In a block's
// registers, every warp would pay for a whole tile and wait for the busiest. Here 32 lanes take a row alone,
// in steps of one chunk each, and skip the steps that are hidden. Between passes a lane keeps its chunks in
// shared memory, where no other lane reads them, so there is no barrier.
#pragma once

#include "kernels/softmax_row.h"

namespace lb::ops::softmax {

inline constexpr int kStagedRows = 2;  // For each block, which then fills a warp of 64.
inline constexpr int kStagedThreads = kStagedRows * kMinWarpSize;
inline constexpr int kStepCols = kMinWarpSize * kChunk;
inline constexpr int kStepBytes = kStagedRows * kStepCols * sizeof(float);

// Causal bf16 with dropout on an H200, as shares of a copy's speed, here and in registers: 56% and 58% at
// 1,024 columns, 79% and 58% at 2,048, 76% and 68% at 4,096. Longer rows leave room for too few warps.
inline constexpr int kFewestSteps = 5;
inline constexpr int kMostSteps = 17;

// One thread's chunks. Adjacent threads use adjacent vectors, so there is no bank conflict.
class Stage {
 public:
  LB_DEVICE explicit Stage(float4* shared) : own_(shared + threadIdx.x) {}

  LB_DEVICE void put(int step, const Floats& values) const {
    *at(step, 0) = make_float4(values[0], values[1], values[2], values[3]);
    *at(step, 1) = make_float4(values[4], values[5], values[6], values[7]);
  }

  LB_DEVICE void get(int step, Floats& values) const {
#pragma unroll
    for (int i = 0; i < kChunk; i += 4) {
      const float4 four = *at(step, i / 4);
      values[i] = four.x;
      values[i + 1] = four.y;
      values[i + 2] = four.z;
      values[i + 3] = four.w;
    }
  }

 private:
  LB_DEVICE float4* at(int step, int half) const { return own_ + (2 * step + half) * kStagedThreads; }

  float4* own_;
};

// Steps `first` to `last` - 1.
struct Steps {
  int first;
  int last;

  // Those that lie wholly in the given columns. Step 0 starts at column -lead.
  LB_DEVICE static Steps inside(int first_col, int last_col, int lead) {
    return {(first_col + lead + kStepCols - 1) / kStepCols, (last_col + lead) / kStepCols};
  }
  // Those that have any of the given columns.
  LB_DEVICE static Steps around(int first_col, int last_col, int lead) {
    return {(first_col + lead) / kStepCols, (last_col + lead + kStepCols - 1) / kStepCols};
  }

  LB_DEVICE bool has(int step) const { return first <= step && step < last; }
};

// Most steps are all visible or all hidden, and those get loops with nothing to decide.
template <class Narrow>
LB_DEVICE void finish_steps(const Problem& problem, const Narrow& row, int64_t line, const Stage& stage,
                            float peak, float total) {
  const int lane = static_cast<int>(threadIdx.x % kMinWarpSize);
  const int lead = row.lead();
  const auto cols = static_cast<int>(problem.grid.cols);
  const typename Narrow::Place start(-lead, lane, row_passes::kLog2Lanes);
  uint8_t* to = problem.y.at(line, start.col);
  const bool regular = magnitude_bits(peak) < kInfBits && is_aligned(to) && problem.mask.data == nullptr &&
                       (!problem.drops || row.draws_late(start));
  const Steps visible = regular ? Steps::inside(row.first_visible(), row.visible_end(), lead) : Steps{};
  const Steps hidden = regular ? Steps::inside(row.visible_end(), cols, lead) : Steps{};
  const auto store = [&](Steps steps, const auto& compute) {
    store_run(problem.y.format, to, kStepCols, steps.first, steps.last, compute);
  };

  const float reciprocal = 1 / total;
  const auto normalise = [&](int step, Floats& y) {
    stage.get(step, y);
#pragma unroll
    for (float& value : y) value *= reciprocal;
  };
  if (problem.drops) {
    const uint64_t counter = row.philox_counter(start.col);
    store(visible, [&](int step, Floats& y) {
      normalise(step, y);
      row.drop(counter + static_cast<uint32_t>(step * kMinWarpSize), y);
    });
  } else {
    store(visible, normalise);
  }
  store(hidden, [](int /*step*/, Floats& y) {
#pragma unroll
    for (float& value : y) value = 0;
  });

  const int steps = Steps::around(0, cols, lead).last;
#pragma unroll 1
  for (int step = 0;; ++step) {
    if (visible.has(step)) step = visible.last;
    if (hidden.has(step)) step = hidden.last;
    if (step >= steps) break;
    auto tile = row.survey({step * kStepCols - lead, lane, row_passes::kLog2Lanes}, true);
    stage.get(step, tile.values[0][0]);  // The values of a step that was never put are hidden, and go unused.
    row.finish(tile, peak, total);
  }
}

template <lb_math Math>
LB_DEVICE void in_stages(const Problem& problem, const Stage& stage) {
  using namespace row_passes;
  using Wide = Row<int, Math>;  // For the loads, so that several are in flight.
  using Narrow = Row<int, Math, 1>;
  const int lane = static_cast<int>(threadIdx.x % kMinWarpSize);
  const int64_t line = int64_t{blockIdx.x} * kStagedRows + threadIdx.x / kMinWarpSize;
  const bool exists = line < problem.grid.lines;
  const Wide wide(problem, exists ? line : 0);
  const Narrow narrow(problem, exists ? line : 0, wide);
  const int lead = wide.lead();
  const Steps steps = exists ? Steps::around(wide.first_visible(), wide.visible_end(), lead) : Steps{};

  float peak = Peak::none();
#pragma unroll 1
  for (int step = steps.first; step < steps.last; step += Wide::kChunks) {
    const auto tile = wide.load({step * kStepCols - lead, lane, kLog2Lanes}, true);
    if (line < problem.grid.prefetching_lines)
      wide.prefetch_ahead(step * (kMinWarpSize / Wide::kChunks) + lane);
    peak = larger(peak, wide.peak(tile));
#pragma unroll
    for (int chunk = 0; chunk < Wide::kChunks; ++chunk) {
      if (step + chunk < steps.last) stage.put(step + chunk, tile.values[0][chunk]);
    }
  }
  peak = reduce_lanes<Peak>(peak, kMinWarpSize);

  long long sum = 0;
#pragma unroll 1
  for (int step = steps.first; step < steps.last; ++step) {
    Floats values;
    stage.get(step, values);
    sum += narrow.exponentiate(values, peak);
    stage.put(step, values);
  }
  const auto total = static_cast<float>(reduce_lanes<Sum>(sum, kMinWarpSize));

  if (exists && lane == 0) narrow.finish_row(peak, total);
  if (exists) finish_steps(problem, narrow, line, stage, peak, total);
}

}  // namespace lb::ops::softmax
