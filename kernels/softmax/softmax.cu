// docs/reference/ops/softmax.md. A row is read once if a team can hold it, and otherwise once for each pass.
#include "lastbit/kernels/softmax.h"

#include "kernels/softmax/band_scores.h"
#include "kernels/softmax/scores.h"

namespace lb::ops::softmax {

using namespace softmax_passes;

// The bounds leave each thread the fewest registers that nvcc can do with.
template <int Steps, Fit Known, bool Plain>
inline constexpr int kThreads = Known == Fit::whole ? (Steps == 4 ? 576 : 768)
                                : Known == Fit::any ? 768
                                : Steps == 4        ? (Plain ? 1024 : 896)
                                                    : 640;
inline constexpr int kBandThreads = 640;

// Counted in whole rows. On an H200, causal bf16 at 8192x8192 reaches 81% of a copy's speed with no
// lookahead, 90% with this, and 85% with twice as much.
inline constexpr int64_t kBandAheadBytes = 6 << 20;

template <int Steps, Fit Known, bool Plain>
__global__ void __launch_bounds__((kThreads<Steps, Known, Plain>), Steps == 4 && Known == Fit::whole ? 2 : 1)
    resident(TeamPlan plan, Problem problem, Ahead ahead) {
  Team team = gather_early(plan, ahead);
  await_earlier_kernels();
  in_team<Scores<Steps, Known, Plain>>(team, problem, ahead);
}

template <class Codec>
__global__ void __launch_bounds__(kBandThreads, 1) bands(TeamPlan plan, Problem problem, Ahead ahead) {
  Team team = gather_early(plan, ahead);
  await_earlier_kernels();
  in_team<BandScores<Codec>>(team, problem, ahead);
}

#if defined(__HIP__)
using SweptScores = Scores<2, Fit::any, false>;  // More steps would spill scalar registers.
#else
using SweptScores = Scores<4, Fit::any, false>;
#endif

__global__ void __launch_bounds__(SweepPlan::kThreads, 3) swept(SweepPlan plan, Problem problem) {
  await_earlier_kernels();
  in_sweeps<SweptScores>(plan, problem);
}

template <int Steps, Fit Known, bool Plain>
std::optional<lb_status> launch_resident(const Problem& problem, bool ragged, lb_stream stream) {
  constexpr int kMost = kThreads<Steps, Known, Plain>;
  static_assert(kMost * cluster::kMostBlocks * Steps * kChunk < 1 << (63 - kTermBits));
  return launch_teams<resident<Steps, Known, Plain>, Scores<Steps, Known, Plain>>(problem, kMost, ragged,
                                                                                  stream);
}

// Four steps leave room for more warps, and eight halve what a row costs beside its elements. On an H200,
// whole rows of bf16 reach 97% and 93% of a copy's speed so at 4,096 columns, and 72% and 79% at 131,072.
// Knowing that ragged rows are plain gains 5 points with four steps, and too little with eight.
template <Fit Known, bool Plain>
std::optional<lb_status> launch_either(const Problem& problem, int64_t most_for_four, bool ragged,
                                       lb_stream stream) {
  std::optional<lb_status> status;
  // A few rows that fill a cluster are a matter of latency.
  if (problem.shape.cols < most_for_four + kChunk ||
      (is_small(problem.shape) && problem.shape.cols > 1 << 16))
    status = launch_resident<4, Known, Plain>(problem, ragged, stream);
  constexpr bool kWhole = Known == Fit::whole;
  return status ? status : launch_resident<8, Known, kWhole>(problem, ragged, stream);
}

template <class Codec>
std::optional<lb_status> launch_bands(const Problem& problem, lb_stream stream) {
  return launch_teams<bands<Codec>, BandScores<Codec>>(problem, kBandThreads, true, stream);
}

lb_status start(const Problem& problem, void* scratch, lb_stream stream) {
  const int to_bits = storage_bits(problem.to);
  const bool alike = lies_alike(problem.x, storage_bits(problem.dtype), problem.y, to_bits);
  const bool whole = is_whole_run(problem.y, to_bits, problem.shape.cols);
  const bool ragged = problem.banded || !whole;
  const bool masked = problem.mask.data != nullptr;
  const bool plain = !problem.banded && !masked && !problem.dropout.drops;
  std::optional<lb_status> status;
  if (!alike) {
    status = launch_resident<4, Fit::any, false>(problem, ragged, stream);
  } else if (plain && whole) {
    status = launch_either<Fit::whole, true>(problem, 4096, ragged, stream);
  } else if (plain) {
    // Eight steps are better where they keep a row within a warp.
    status = launch_either<Fit::alike, true>(problem, problem.shape.cols < 2048 + kChunk ? 1024 : 4096,
                                             ragged, stream);
  } else if (whole && !masked && !(problem.dropout.drops && problem.dropout.uses_flash2) &&
             problem.fits_int && problem.dtype == problem.to && to_bits == 16) {
    status = problem.to == LB_BF16 ? launch_bands<Bf16>(problem, stream) : launch_bands<F16>(problem, stream);
  } else {
    status = launch_either<Fit::alike, false>(problem, masked ? 8192 : 1024, ragged, stream);
  }
  return status ? *status : launch_long_rows<swept, SweptScores>(problem, scratch, stream);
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
  const InputTensor x = check.input("x", args->x, lines, cols, storage_bits(args->dtype));
  const OutputRows y = check.output("y", args->y, lines, cols, storage_bits(to));
  const InputTensor mask =
      args->mask.data == nullptr ? InputTensor{} : check.input("mask", args->mask, lines, cols, 8);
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
  const bool banded = args->lengths != nullptr || lesser(reach_left, reach_right) < no_limit;
  const float scale = args->scale == 0 ? 1 : args->scale;
  const float c = scale * kLog2E;
  const float keep = 1 - args->dropout;
  const bool into_sign = args->dropped == LB_DROPPED_SIGN;
  const Problem problem{
      .shape = Lines(*args),
      .dtype = args->dtype,
      .to = to,
      .log2_unit = to == LB_F32 ? 2 : 1,
      .x = x,
      .mask = mask,
      .y = y,
      .lse = lse,
      .lengths = args->lengths,
      .banded = banded,
      .from_bottom_right = args->align == LB_ALIGN_BOTTOM_RIGHT,
      .fits_int = greater(lines, cols) < 1 << 28,
      .reach_left = reach_left,
      .reach_right = reach_right,
      .fast = args->math == LB_MATH_FAST,
      .scale = scale,
      .c = c,
      .lowest = kLowestExponent / c,
      .empty_value = args->empty_row == LB_EMPTY_ROW_NAN ? __builtin_nanf("") : 0,
      .lines_ahead = banded && cols > 0 ? static_cast<int>(kBandAheadBytes / 2 / cols) : 0,
      .dropout = {.drops = keep < 1,
                  .uses_flash2 = args->rng == LB_RNG_FLASH2,

                  .philox = PhiloxDropout::keeping(keep, args->seed, args->offset),
                  .flash2 = Flash2Dropout::keeping(keep, args->seed, args->offset),
                  .kept_factor = into_sign ? 1 : 1 / keep,
                  .dropped_factor = into_sign ? -1.0F : 0,
                  .changed_bits = into_sign ? 0x8000U : 0xFFFFU,
                  .changed_to = into_sign ? ~0U : 0},
  };
  return start(problem, args->scratch, stream);
}

}  // namespace lb::ops::softmax

lb_status lb_softmax(const lb_softmax_args* args, lb_stream stream) {
  return lb::ops::softmax::run(args, stream);
}

size_t lb_softmax_scratch_bytes(const lb_softmax_args* args) {
  const auto read = lb::ArgumentCheck("lb_softmax_scratch_bytes").read(args);
  return read ? lb::softmax_passes::scratch_bytes(read->batch, read->rows, read->cols) : 0;
}
