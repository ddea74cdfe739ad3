// docs/reference/ops/mx.md. Every element is a multiple of 2^-17, so its product with a scale is exact in f32
// or overflows, and the pack is the only rounding.
#include <bit>

#include "kernels/dequantize/dequantize.h"

namespace lb::ops::mx_dequantize {

using namespace dequantize;

template <class Element, class Output>
__global__ void __launch_bounds__(kThreads)
    along_rows(Problem problem, RowGrid<Output> grid, Element element) {
  await_earlier_kernels();
  expand_rows<kMxBlock, Output>(problem, grid, element,
                                [] { return [](uint32_t scale) { return from_e8m0(scale); }; });
}

// A thread takes the same columns of a band of rows, which share their scales.
constexpr int kBand = DB;
template <class Output>
using BandGrid = ChunkGrid<1, kWidth<Output>, kThreads>;

template <class Element, class Output>
__global__ void __launch_bounds__(kThreads)
    along_cols(Problem problem, BandGrid<Output> grid, int64_t rows, Element element) {
  await_earlier_kernels();
  constexpr int kCols = kWidth<Output>;
  const ChunkPlace band = grid.place(0);
  ChunkPlace places[kBand];
#pragma unroll
  for (int i = 0; i < kBand; ++i)
    places[i] = {band.row * kBand + i, band.col, band.row * kBand + i < rows ? band.count : 0};
  const int64_t block = band.row / (kMxBlock / kBand);
  expand<Output>(problem, places, element, [&] {
    float factors[kCols] = {};
    if (!problem.map.swizzled()) {
      const auto scales = Fetch<8, kCols>(problem.scales, {block, band.col, band.count}).unfilled();
#pragma unroll
      for (int i = 0; i < kCols; ++i) factors[i] = from_e8m0(scales.word(i / 4) >> i % 4 * 8 & 0xFF);
    } else if (band.count > 0) {
      // The columns' scales lie 16 bytes apart, and those past the last column are in the padding.
      const uint8_t* first = problem.map.at(problem.scales, band.col, block);
#pragma unroll
      for (int i = 0; i < kCols; ++i) factors[i] = from_e8m0(first[16 * i]);
    }
    return [factors](int /*piece*/, int i) { return factors[i]; };
  });
}

lb_status run(const lb_mx_dequantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_mx_dequantize");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  check.extent("rows", rows);
  check.extent("cols", cols);
  check.require(is_element(args->format), "format", kElementNames);
  check.require(is_wide(args->to), "to", kWideNames);
  check.option("axis", args->axis, LB_AXIS_COLS);
  check.option("scale_layout", args->scale_layout, LB_SCALES_SWIZZLED);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const InputTensor q = check.input("q", args->q, rows, cols, storage_bits(args->format));
  if (check.failed()) return LB_INVALID_ARGUMENT;  // From here on, products of extents cannot overflow.
  const Problem problem =
      checked_problem(check, *args, q, ScaleMap(rows, cols, args->axis, args->scale_layout));
  if (check.failed()) return LB_INVALID_ARGUMENT;

  return with_element_codec(args->format, true, [&]<class Element>(Element element) {
    return with_wide_codec(args->to, [&]<class Output>(Output) {
      if (args->axis == LB_AXIS_ROWS) {
        const RowGrid<Output> grid(rows, cols);
        return launch<along_rows<Element, Output>>(grid.shape(), stream, problem, grid, element);
      }
      // A warp that has whole bands of ragged rows can store them as one run.
      constexpr int kCols = kWidth<Output>;
      const bool padded = cols % kCols != 0 && cols > kCols && cols < kMinWarpSize * kCols;
      const BandGrid<Output> grid(ceil_div(rows, kBand), cols,
                                  padded ? std::bit_ceil<unsigned>(cols) : kCols);
      return launch<along_cols<Element, Output>>(grid.shape(), stream, problem, grid, rows, element);
    });
  });
}

}  // namespace lb::ops::mx_dequantize

lb_status lb_mx_dequantize(const lb_mx_dequantize_args* args, lb_stream stream) {
  return lb::ops::mx_dequantize::run(args, stream);
}
