// docs/ops/softmax.md
#include "lastbit/kernels/softmax.h"

#include "kernels/row_launch.h"
#include "kernels/softmax_stages.h"

namespace lb::ops::softmax {

using namespace row_passes;

template <lb_math Math>
__global__ void __launch_bounds__(kShortRowThreads) short_rows(Problem problem, int log2_lanes) {
  in_lanes<Row<int, Math>>(problem, log2_lanes);
}

template <lb_math Math>
__global__ void __launch_bounds__(kMaxThreads) medium_rows(Problem problem) {
  in_block<Row<int, Math>>(problem);
}

template <lb_math Math>
__global__ void __launch_bounds__(kSweepThreads, 2)
    long_rows(Problem problem, Sweep sweep, Divider by_blocks) {
  in_sweeps<Row<int64_t, Math>>(problem, sweep, by_blocks);
}

template <lb_math Math>
__global__ void __launch_bounds__(kStagedThreads) banded_rows(Problem problem) {
  LB_DISCARDS_UNWRITTEN_READS();
  extern __shared__ float4 chunks[];
  in_stages<Math>(problem, Stage(chunks));
}

template <lb_math Math>
lb_status start(const Problem& problem, void* scratch, lb_stream stream) {
  const int lead = problem.x.largest_lead();
  const int64_t steps = ceil_div(problem.grid.cols + lead, kStepCols);
  if (problem.banded && steps >= kFewestSteps && steps <= kMostSteps) {
    const LaunchShape shape{ceil_div(problem.grid.lines, kStagedRows), kStagedThreads,
                            static_cast<int>(steps) * kStepBytes};
    return launch<banded_rows<Math>>(shape, stream, problem);
  }
  return launch_rows<Row<int, Math>, short_rows<Math>, medium_rows<Math>, long_rows<Math>>(problem, lead,
                                                                                           scratch, stream);
}

int64_t reach(const lb_window& window) {
  return window.limited != 0 ? lesser(window.columns, kNoLimit) : kNoLimit;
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

lb_status run(const lb_softmax_args* args, lb_stream stream) {
  ArgumentCheck check("lb_softmax");
  if (!check.readable(args)) return LB_INVALID_ARGUMENT;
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
      .banded = args->lengths != nullptr || lesser(reach_left, reach_right) < kNoLimit,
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
  if (args == nullptr || args->size != sizeof *args) return 0;
  return lb::row_passes::scratch_bytes(args->batch, args->rows, args->cols);
}
