// docs/ops/mx.md. Four adjacent lanes hold one block, a chunk each.
#include "kernels/chunk_grid.h"
#include "kernels/formats.h"
#include "lastbit/device/mx.h"

namespace lb::ops::mx_quantize {

using Grid = ChunkGrid<2>;

struct Problem {
  Grid grid;
  InputRows x;
  OutputRows q;
  OutputRows scales;
  MxScaler scaler;
};

template <class Input, class Element>
__global__ void __launch_bounds__(Grid::kThreads) along_rows(Problem problem, Element element) {
  ChunkPlace places[Grid::kPerThread];
  Packed<Input::kBits> loaded[Grid::kPerThread];
#pragma unroll
  for (int step = 0; step < Grid::kPerThread; ++step) {
    places[step] = problem.grid.place(step);
    loaded[step] = load_chunk<Input::kBits>(problem.x, places[step]);
  }
#pragma unroll
  for (int step = 0; step < Grid::kPerThread; ++step) {
    const ChunkPlace& place = places[step];
    Floats values;
    Input{}.unpack(loaded[step], values);
    // Lanes past the end hold zeros, and stay for the shuffles.
    uint32_t amax = problem.scaler.amax_bits(values);
    amax = greater(amax, shuffle_xor(amax, 1));
    amax = greater(amax, shuffle_xor(amax, 2));
    const uint32_t scale = problem.scaler.scale(amax);
    store_chunk(problem.q, place, problem.scaler.quantize(values, scale, element));
    if (place.count > 0 && threadIdx.x % 4 == 0) {
      *problem.scales.at<8>(place.row, place.col >> 5) = static_cast<uint8_t>(scale);
    }
  }
}

lb_status run(const lb_mx_quantize_args* args, lb_stream stream) {
  ArgumentCheck check("lb_mx_quantize");
  if (!check.readable(args)) return LB_INVALID_ARGUMENT;
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  check.extent("rows", rows);
  check.extent("cols", cols);
  check.require(is_wide(args->dtype), "dtype", kWideNames);
  check.require(is_element(args->to), "to", kElementNames);
  check.option("rule", args->rule, LB_RULE_EVEN);
  check.option("nonfinite", args->nonfinite, LB_NONFINITE_SKIP);
  check.option("zero_scale", args->zero_scale, LB_ZERO_SCALE_ONE);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const Problem problem{
      .grid = Grid(rows, cols, kMxBlock),
      .x = check.input("x", args->x, rows, cols, storage_bits(args->dtype)),
      .q = check.output("q_rows", args->q_rows, rows, cols, storage_bits(args->to)),
      .scales = check.output("scales_rows", args->scales_rows, rows, ceil_div(cols, kMxBlock), 8),
      .scaler = MxScaler(args->to, args->rule, args->nonfinite, args->zero_scale),
  };
  if (check.failed()) return LB_INVALID_ARGUMENT;

  return with_wide_codec(args->dtype, [&]<class Input>(Input) {
    return with_element_codec(args->to, true, [&]<class Element>(Element element) {
      return launch<along_rows<Input, Element>>(problem.grid.shape(), stream, problem, element);
    });
  });
}

}  // namespace lb::ops::mx_quantize

lb_status lb_mx_quantize(const lb_mx_quantize_args* args, lb_stream stream) {
  return lb::ops::mx_quantize::run(args, stream);
}
