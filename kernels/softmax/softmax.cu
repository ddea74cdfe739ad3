// docs/reference/ops/softmax.md. A row is read once if a team can hold it, and otherwise once for each pass.
#include "lastbit/kernels/softmax.h"

#include "kernels/softmax/scores.h"

namespace lb::ops::softmax {

using namespace softmax_passes;

// The bounds leave each thread the fewest registers that nvcc can do with.
template <int Steps, Fit Known>
inline constexpr int kThreads = Known == Fit::whole ? (Steps == 4 ? 576 : 768)
                                : Known == Fit::any ? 768
                                : Steps == 4        ? 896
                                                    : 640;

template <int Steps, Fit Known>
__global__ void __launch_bounds__((kThreads<Steps, Known>), Steps == 4 && Known == Fit::whole ? 2 : 1)
    resident(TeamPlan plan, Problem problem, Ahead ahead) {
  Team team = gather_early(plan, ahead);
  await_earlier_kernels();
  in_team<Scores<Steps, Known>>(team, problem, ahead);
}

#if defined(__HIP__)
using SweptScores = Scores<2, Fit::any>;  // More steps would spill scalar registers.
#else
using SweptScores = Scores<4, Fit::any>;
#endif

__global__ void __launch_bounds__(SweepPlan::kThreads, 3) swept(SweepPlan plan, Problem problem) {
  await_earlier_kernels();
  in_sweeps<SweptScores>(plan, problem);
}

template <int Steps, Fit Known>
std::optional<lb_status> launch_resident(const Problem& problem, bool ragged, lb_stream stream) {
  static_assert(kThreads<Steps, Known> * cluster::kMostBlocks * Steps * kChunk < 1 << (63 - kTermBits));
  return launch_teams<resident<Steps, Known>, Scores<Steps, Known>>(problem, kThreads<Steps, Known>, ragged,
                                                                    stream);
}

// Four steps leave room for more warps, and eight halve what a row costs beside its elements. On an H200,
// whole rows of bf16 reach 97% and 93% of a copy's speed so at 4,096 columns, and 72% and 79% at 131,072.
template <Fit Known>
std::optional<lb_status> launch_either(const Problem& problem, int64_t most_for_four, bool ragged,
                                       lb_stream stream) {
  std::optional<lb_status> status;
  // A few rows that fill a cluster are a matter of latency.
  if (problem.shape.cols < most_for_four + kChunk ||
      (is_small(problem.shape) && problem.shape.cols > 1 << 16))
    status = launch_resident<4, Known>(problem, ragged, stream);
  return status ? status : launch_resident<8, Known>(problem, ragged, stream);
}

lb_status start(const Problem& problem, void* scratch, lb_stream stream) {
  const int to_bits = storage_bits(problem.to);
  const bool ragged = problem.banded || !is_whole_run(problem.y, to_bits, problem.shape.cols);
  const bool plain = !ragged && problem.mask.data == nullptr && !problem.dropout.drops;
  const auto status = !lies_alike(problem.x, storage_bits(problem.dtype), problem.y, to_bits)
                          ? launch_resident<4, Fit::any>(problem, ragged, stream)
                      : plain ? launch_either<Fit::whole>(problem, 4096, ragged, stream)
                              : launch_either<Fit::alike>(problem, problem.mask.data != nullptr ? 8192 : 1024,
                                                          ragged, stream);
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
      .banded = args->lengths != nullptr || lesser(reach_left, reach_right) < no_limit,
      .from_bottom_right = args->align == LB_ALIGN_BOTTOM_RIGHT,
      .fits_int = greater(lines, cols) < 1 << 28,
      .reach_left = reach_left,
      .reach_right = reach_right,
      .fast = args->math == LB_MATH_FAST,
      .scale = scale,
      .c = c,
      .lowest = kLowestExponent / c,
      .empty_value = args->empty_row == LB_EMPTY_ROW_NAN ? __builtin_nanf("") : 0,
      .dropout = {.drops = keep < 1,
                  .uses_flash2 = args->rng == LB_RNG_FLASH2,

                  .philox = PhiloxDropout::keeping(keep, args->seed, args->offset),
                  .flash2 = Flash2Dropout::keeping(keep, args->seed, args->offset),
                  .kept_factor = into_sign ? 1 : 1 / keep,
                  .dropped_factor = into_sign ? -1.0F : 0},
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
