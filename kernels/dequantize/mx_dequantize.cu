// docs/reference/ops/mx.md. Every element is a multiple of 2^-17, so its product with a scale is exact in f32
// or overflows, and the pack is the only rounding.
#include <bit>

#include "kernels/dequantize/dequantize.h"

namespace lb::ops::mx_dequantize {

using namespace dequantize;

template <class Element, int To, bool Whole>
__global__ void __launch_bounds__(kThreads)
    along_rows(Problem problem, RowGrid<To, Whole> grid, Element element) {
  await_earlier_kernels();
  expand_rows<kMxBlock, To, Whole>(problem, grid, element,
                                   [] { return [](uint32_t scale) { return from_e8m0(scale); }; });
}

// A thread takes the same columns of a band of rows, which share their scales.
constexpr int kBand = 4;
using BandGrid = ChunkGrid<1, kChunk, kThreads>;

template <class Element, int To, bool Whole>
__global__ void __launch_bounds__(kThreads) along_cols(Problem problem, BandGrid grid, Element element) {
  await_earlier_kernels();
  const ChunkPlace band = grid.place(0);
  ChunkPlace places[kBand];
#pragma unroll
  for (int i = 0; i < kBand; ++i)
    places[i] = {band.row * kBand + i, band.col, band.row * kBand + i < problem.rows ? band.count : 0};
  const int64_t block = band.row / (kMxBlock / kBand);
  expand<To, kChunk, Whole>(problem, places, element, [&] {
    float factors[kChunk] = {};
    if (!problem.map.swizzled()) {
      const auto scales = Fetch<8>(problem.scales, {block, band.col, band.count}).unfilled();
#pragma unroll
      for (int i = 0; i < kChunk; ++i) factors[i] = from_e8m0(scales.word(i / 4) >> i % 4 * 8 & 0xFF);
    } else if (band.count > 0) {
      // The columns' scales lie 16 bytes apart, and those past the last column are in the padding.
      const uint8_t* first = problem.map.at(problem.scales, band.col, block);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) factors[i] = from_e8m0(first[16 * i]);
    }
    return [factors](int /*piece*/, int i) { return factors[i]; };
  });
}

lb_status run(const lb_mx_dequantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_mx_dequantize");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check.require(is_element(args->format), "format", kElementNames);
  check.option("axis", args->axis, LB_AXIS_COLS);
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  const auto problem = checked_problem(check, *args, args->format,
                                       [&] { return ScaleMap(rows, cols, args->axis, args->scale_layout); });
  if (!problem) return LB_INVALID_ARGUMENT;

  return with_element_codec(args->format, true, [&]<class Element>(Element element) {
    return with_variant(*problem, [&]<int To, bool Whole>() {
      if (args->axis == LB_AXIS_ROWS)
        return launch_over<along_rows<Element, To, Whole>>(*problem, RowGrid<To, Whole>(rows, cols), stream,
                                                           element);
      // A warp that has whole bands of ragged rows can store them as one run.
      const bool padded = cols % kChunk != 0 && cols > kChunk && cols < kMinWarpSize * kChunk;
      const BandGrid grid(ceil_div(rows, kBand), cols, padded ? std::bit_ceil<unsigned>(cols) : kChunk);
      return launch_over<along_cols<Element, To, Whole>>(*problem, grid, stream, element);
    });
  });
}

}  // namespace lb::ops::mx_dequantize

lb_status lb_mx_dequantize(const lb_mx_dequantize_args* args, lb_stream stream) {
  return lb::ops::mx_dequantize::run(args, stream);
}
