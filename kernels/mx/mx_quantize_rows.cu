// mx_quantize along rows alone. Two adjacent lanes hold one block, a strip each.
#include "kernels/common/lookahead.h"
#include "kernels/common/strip.h"
#include "kernels/mx/mx_quantize.h"

namespace lb::ops::mx_quantize {

// With a chunk to a thread, and not a strip, bf16 to e4m3 reached 85% of copy on an H200.
using Grid = ChunkGrid<1, kStrip, 512>;

// The most that fit without spilling registers on sm_90.
template <class Input, Fusion Fused>
constexpr int kResidentRowBlocks = Input::kBits == 32 || Fused == Fusion::backward ? 2
                                   : Fused == Fusion::forward                      ? 3
                                                                                   : 4;

template <class Input, Fusion Fused>
__global__ void __launch_bounds__(Grid::kThreads, kResidentRowBlocks<Input, Fused>)
    along_rows(Problem problem, Grid grid, Lookahead lookahead) {
  await_earlier_kernels();
  if (Fused == Fusion::none && problem.cancelled()) return;
  const ChunkPlace place = grid.place(0);
  Strip<Input::kBits> w = load_strip<Input::kBits>(problem.x, place, problem.rows, problem.cols);
  if constexpr (Fused != Fusion::none) {
    Strip<Input::kBits> grad;
    if (Fused == Fusion::backward)
      grad = load_strip<Input::kBits>(problem.grad, place, problem.rows, problem.cols);
    // Both chunks at once share one choice of activation, but backward that runs AMD GPUs out of scalar
    // registers.
    constexpr int kAtOnce = Fused == Fusion::backward ? 1 : 2;
#pragma unroll
    for (int first = 0; first < 2; first += kAtOnce) {
      Floats values[kAtOnce];
      activate<Input, Fused>(problem, w.chunk + first, grad.chunk + first, values);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) w.chunk[first + i] = Input{}.pack(values[i]);
    }
  }

  // Lanes past the end hold zeros, and stay for the shuffles.
  uint32_t amax = largest_magnitude<Input>(w.chunk, problem.scaler.skips_nan());
  amax = greater(amax, shuffle_xor(amax, 1));
  lookahead.ask();
  if (problem.amax != nullptr) raise_amax(problem.amax, amax);

  const uint32_t scale = problem.scaler.scale(amax);
  if (threadIdx.x % 2 == 0 && place.count > 0) problem.by_rows.store_scale(place.row, place.col >> 5, scale);
  const float multiplier = problem.scaler.multiplier(scale);
  with_element(problem, true, [&]<class Element>(const Element& element, bool /*common*/) {
    Strip<Element::kBits> codes;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Floats values;
      Input{}.unpack(w.chunk[half], values);
      codes.chunk[half] = mx_codes(element, values, multiplier);
    }
    store_strip(problem.by_rows.q, place, problem.cols, codes);
  });
}

// Whether memory is the limit, and not instructions.
bool streams(const Problem& problem, Fusion fusion) {
  return fusion == Fusion::none && problem.x.start_on(16) && problem.by_rows.q.start_on(16);
}

// On an H200, the larger block gains a point of copy where memory is the limit, and loses elsewhere.
LaunchShape shape_along_rows(const Problem& problem, Fusion fusion) {
  return Grid(problem.rows, problem.cols, kMxBlock)
      .shape(streams(problem, fusion) ? Grid::kThreads : Grid::kThreads / 2);
}

lb_status launch_along_rows(const Problem& problem, lb_format dtype, Fusion fusion, lb_stream stream) {
  if (fusion == Fusion::none && suits_dense_run(problem, dtype)) return launch_dense_run(problem, stream);
  const Grid grid(problem.rows, problem.cols, kMxBlock);
  const LaunchShape shape = shape_along_rows(problem, fusion);
  // On an H200, looking ahead gains 3 points of copy on odd rows, and 5 with FP4.
  const bool looks_ahead = dtype != LB_F32 && fusion != Fusion::backward &&
                           (!streams(problem, fusion) || problem.encoder.format.id == LB_E2M1);
  const Lookahead lookahead =
      looks_ahead ? Lookahead(problem.x, problem.rows, 2 * problem.cols, shape.blocks, 4 << 20) : Lookahead();
  return with_variant(dtype, fusion, [&]<class Input, Fusion Fused>() {
    return launch<along_rows<Input, Fused>>(shape, stream, problem, grid, lookahead);
  });
}

}  // namespace lb::ops::mx_quantize
