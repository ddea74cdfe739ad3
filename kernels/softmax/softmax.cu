// docs/reference/ops/softmax.md. Rows that softmax_runs.h can take are held by a team: some lanes, a block or
// a cluster. The rest take a strategy of row_passes.h. Chunks are aligned to the input's address, and not to
// column 0, so odd widths and offsets keep 16-byte loads.
#include "lastbit/kernels/softmax.h"

#include <optional>

#include "kernels/rows/row_launch.h"
#include "kernels/softmax/softmax_runs.h"

namespace lb::ops::softmax {

using namespace row_passes;

// For long_rows, which would run out of scalar registers. No branch depends on these fields.
LB_DEVICE Problem with_data_per_lane(Problem problem) {
  problem.philox = per_lane(problem.philox);
  problem.flash2 = per_lane(problem.flash2);
  problem.grid.rows = per_lane(problem.grid.rows);
  problem.grid.by_rows = per_lane(problem.grid.by_rows);
  for (float* value : {&problem.scale, &problem.c, &problem.lowest, &problem.empty_value,
                       &problem.kept_factor, &problem.dropped_factor})
    *value = per_lane(*value);
  return problem;
}

template <lb_math Math>
__global__ void __launch_bounds__(kShortRowThreads) short_rows(Problem problem, int log2_lanes) {
  await_earlier_kernels();
  in_lanes<Row<int, Math>>(problem, log2_lanes);
}

template <lb_math Math>
__global__ void __launch_bounds__(kMaxThreads) medium_rows(Problem problem) {
  await_earlier_kernels();
  in_block<Row<int, Math>>(problem);
}

template <lb_math Math>
__global__ void __launch_bounds__(kSweepThreads, 2)
    long_rows(Problem problem, Sweep sweep, Divider by_blocks) {
  await_earlier_kernels();
  in_sweeps<Row<int64_t, Math>>(with_data_per_lane(problem), sweep, by_blocks);
}

// The bounds leave each thread the fewest registers that nvcc can do with: 56 and 72, then 80 and 96.
template <Runs Kind>
__global__ void __launch_bounds__(kShortRowThreads, Kind == Runs::any ? 7 : 9)
    short_runs(Problem problem, LaneTeam team, Lookahead lookahead) {
  await_earlier_kernels();
  in_team<Kind>(problem, team, lookahead);
}

template <bool Plain>
inline constexpr int kMostRunThreads = Plain ? 768 : 640;
static_assert(kMostRunThreads<true> * kMostClusterBlocks * BlockTeam::kChunks * kChunk <=
              1 << (63 - kTermBits));

template <bool Plain>
__global__ void __launch_bounds__(kMostRunThreads<Plain>, 1)
    long_runs(Problem problem, BlockTeam team, Lookahead lookahead) {
  await_earlier_kernels();
  open_cluster(team.blocks());
  in_team<Plain ? Runs::plain : Runs::any>(problem, team, lookahead);
}

// The figures below are from an H200, with bf16, as shares of a copy's speed.

// For `blocks` blocks that take the rows in order. 1024x131072: 79% with none, 82% at 4 MB, 89% at 8 MB.
// It would also fetch what is hidden, and f32 has too little to compute for each byte to gain.
Lookahead look_ahead(const Problem& problem, int64_t blocks, int64_t distance = kPrefetchBytes) {
  if (problem.banded || problem.x.format == LB_F32) return {};
  return {problem.x.rows, problem.grid.lines, 2 * problem.grid.cols, blocks, distance};
}

// Whether a run may have single elements.
bool is_ragged(const Problem& problem) {
  return problem.banded || problem.grid.cols % kChunk != 0 || problem.x.largest_lead() != 0;
}

// These two give nothing if no team suits the rows.
std::optional<lb_status> launch_short_runs(const Problem& problem, bool plain, lb_stream stream) {
  int log2_lanes = 1;
  while (LaneTeam::kChunks << log2_lanes < problem.grid.cols / kChunk) ++log2_lanes;
  if (is_ragged(problem) && 1 << log2_lanes < kMostSingles) return std::nullopt;
  const int rows = kShortRowThreads >> log2_lanes;
  const LaunchShape shape{ceil_div(problem.grid.lines, rows), kShortRowThreads};
  const LaneTeam team{log2_lanes};
  if (plain && problem.x.format == LB_BF16 && problem.y.format == LB_BF16 && problem.grid.lines % rows == 0 &&
      problem.grid.cols == (kChunk * LaneTeam::kChunks) << log2_lanes) {
    // 262144x128: 96% as plain rows or at 8 MB, and 98% at 4 MB.
    return launch<short_runs<Runs::full>>(shape, stream, problem, team,
                                          look_ahead(problem, shape.blocks, 4 << 20));
  }
  const Lookahead lookahead = look_ahead(problem, shape.blocks);
  return plain ? launch<short_runs<Runs::plain>>(shape, stream, problem, team, lookahead)
               : launch<short_runs<Runs::any>>(shape, stream, problem, team, lookahead);
}

// Small blocks overlap each other's loads and arithmetic. 1024x131072: 56% with 4 blocks of 512 threads, 80%
// with 8 of 256, 78% with 16 of 128.
template <bool Plain>
std::optional<lb_status> launch_long_runs(const Problem& problem, lb_stream stream) {
  const int64_t warps = ceil_div(problem.grid.cols / kChunk, int64_t{kMinWarpSize} * BlockTeam::kChunks);
  int log2_blocks = 0;
  const auto threads = [&] { return ceil_div(warps, 1 << log2_blocks) * kMinWarpSize; };
  const auto too_many = [&] { return threads() > (Plain && log2_blocks >= 3 ? 256 : 128); };
  const int most_blocks =
      too_many() ? most_cluster_blocks<long_runs<Plain>>(kMostRunThreads<Plain>, stream) : 1;
  while (too_many() && 2 << log2_blocks <= most_blocks) ++log2_blocks;
  if (threads() > kMostRunThreads<Plain>) return std::nullopt;
  const LaunchShape shape{.blocks = problem.grid.lines << log2_blocks,
                          .threads = static_cast<int>(threads()),
                          .cluster_blocks = 1 << log2_blocks};
  const lb_status status = launch<long_runs<Plain>>(
      shape, stream, problem, BlockTeam{log2_blocks, Divider(shape.threads << log2_blocks)},
      look_ahead(problem, shape.blocks));
  if (status == kClusterRefused) return std::nullopt;
  return status;
}

std::optional<lb_status> launch_runs(const Problem& problem, lb_stream stream) {
  const bool plain = !problem.drops && !is_ragged(problem);
  if (problem.grid.cols / kChunk <= kMinWarpSize * LaneTeam::kChunks)
    return launch_short_runs(problem, plain, stream);
  return (plain ? launch_long_runs<true> : launch_long_runs<false>)(problem, stream);
}

// Whether softmax_runs.h can take these rows, their length aside.
bool has_runs(const Problem& problem) {
  return problem.mask.data == nullptr && problem.y.is_aligned_as(problem.x) && problem.grid.cols > 0 &&
         problem.grid.lines < 1 << 28 &&
         (!problem.drops || (!problem.uses_flash2 && problem.x.largest_lead() == 0));
}

template <lb_math Math>
lb_status start(const Problem& problem, void* scratch, lb_stream stream) {
  if (const auto status = has_runs(problem) ? launch_runs(problem, stream) : std::nullopt) return *status;
  return launch_rows<Row<int, Math>, short_rows<Math>, medium_rows<Math>, long_rows<Math>>(
      problem, problem.x.largest_lead(), scratch, stream);
}

void check_options(ArgumentCheck& check, const lb_softmax_args& args) {
  check_shared_arguments(check, args);
  check.require(args.to == 0 || is_wide(args.to), "to", "LB_F32, LB_BF16, LB_F16, or 0 for dtype");
  check.option("causal", args.causal, 1);
  check.option("align", args.align, LB_ALIGN_BOTTOM_RIGHT);
  const auto is_window = [](const lb_window& window) {
    return window.limited == 0 ? window.columns == 0 : window.limited == 1 && window.columns >= 0;
  };
  check.require(is_window(args.window_left), "window_left",
                "{0, 0}, or {1, columns} with columns at least 0");
  check.require(is_window(args.window_right), "window_right",
                "{0, 0}, or {1, columns} with columns at least 0");
  check.option("rng", args.rng, LB_RNG_FLASH2);
  check.option("dropped", args.dropped, LB_DROPPED_SIGN);
  check.option("empty_row", args.empty_row, LB_EMPTY_ROW_NAN);
  check.require(reinterpret_cast<std::uintptr_t>(args.lengths) % 4 == 0, "lengths", "aligned to its element");
}

lb_status run(const lb_softmax_args* given, lb_stream stream) {
  ArgumentCheck check("lb_softmax");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check_options(check, *args);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int64_t lines = args->batch * args->rows;
  const int64_t cols = args->cols;
  const lb_format to = args->to == 0 ? args->dtype : args->to;
  const WideInput x{check.input("x", args->x, lines, cols, storage_bits(args->dtype)), args->dtype};
  const WideOutput y{check.output("y", args->y, lines, cols, storage_bits(to)), to};
  const InputRows mask =
      args->mask.data == nullptr ? InputRows{} : check.input("mask", args->mask, lines, cols, 8);
  const OutputRows lse =
      args->lse.data == nullptr ? OutputRows{} : check.output("lse", args->lse, args->batch, args->rows, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (lines == 0 || (cols == 0 && lse.data == nullptr)) return LB_OK;

  const int64_t no_limit = args->rows + cols;
  const auto reach = [&](const lb_window& window) {
    return window.limited != 0 ? lesser(window.columns, no_limit) : no_limit;
  };
  const int64_t reach_left = reach(args->window_left);
  const int64_t reach_right = args->causal != 0 ? 0 : reach(args->window_right);
  const float scale = args->scale == 0 ? 1 : args->scale;
  const float c = scale * kLog2E;
  const float keep = 1 - args->dropout;
  const bool into_sign = args->dropped == LB_DROPPED_SIGN;
  const Problem problem{
      .grid = make_grid(*args, {x}),
      .x = x,
      .y = y,
      .lse = lse,
      .mask = mask,
      .lengths = args->lengths,
      .banded = args->lengths != nullptr || lesser(reach_left, reach_right) < no_limit,
      .from_bottom_right = args->align == LB_ALIGN_BOTTOM_RIGHT,
      .reach_left = reach_left,
      .reach_right = reach_right,
      .scale = scale,
      .c = c,
      .lowest = kLowestExponent / c,
      .empty_value = args->empty_row == LB_EMPTY_ROW_NAN ? __builtin_nanf("") : 0,
      .drops = keep < 1,
      .uses_flash2 = args->rng == LB_RNG_FLASH2,
      .philox = PhiloxDropout::keeping(keep, args->seed, args->offset),
      .flash2 = Flash2Dropout::keeping(keep, args->seed, args->offset),
      .kept_factor = into_sign ? 1 : 1 / keep,
      .dropped_factor = into_sign ? -1.0F : 0,
  };
  return (args->math == LB_MATH_FAST ? start<LB_MATH_FAST> : start<LB_MATH_EXACT>)(problem, args->scratch,
                                                                                   stream);
}

}  // namespace lb::ops::softmax

lb_status lb_softmax(const lb_softmax_args* args, lb_stream stream) {
  return lb::ops::softmax::run(args, stream);
}

size_t lb_softmax_scratch_bytes(const lb_softmax_args* args) {
  const auto read = lb::ArgumentCheck("lb_softmax_scratch_bytes").read(args);
  return read ? lb::row_passes::scratch_bytes(read->batch, read->rows, read->cols) : 0;
}
