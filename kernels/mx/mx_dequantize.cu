// docs/reference/ops/mx.md. Every element is a multiple of 2^-17, so its product with a scale is exact in f32
// or overflows, and the pack is the only rounding.
#include "kernels/common/chunk_grid.h"
#include "kernels/common/formats.h"
#include "kernels/common/mx_scales.h"

namespace lb::ops::mx_dequantize {

using Grid = ChunkGrid<2, kChunk, 128>;

struct Problem {
  Grid grid;
  InputRows q;
  InputRows scales;
  OutputRows y;
  ScaleMap map;
};

template <int Bits>
LB_DEVICE Packed<Bits> load_codes(const InputRows& q, const ChunkPlace& place) {
  const uint8_t* from = q.at<Bits>(place.row, place.col);
  const bool whole = place.count == kChunk && detail::misalignment(from, Packed<Bits>::kBytes) == 0;
  return whole ? detail::load_vectors<Bits>(from) : load_chunk<Bits>(q, place);
}

// The scales of a chunk: one along rows, or one for each of its columns.
template <bool AlongRows>
LB_DEVICE Packed<8> load_scales(const Problem& problem, const ChunkPlace& place) {
  if (place.count == 0) return {};
  if constexpr (AlongRows) return {{*problem.map.at(problem.scales, place.row, place.col >> 5)}};
  const uint8_t* first = problem.map.at(problem.scales, place.col, place.row >> 5);
  if (!problem.map.swizzled()) return load_chunk<8>(first, place.count);
  // The 8 lanes lie 16 bytes apart, and those past the last column are in the padding.
  Packed<8> scales{};
#pragma unroll
  for (int i = 0; i < kChunk; ++i) scales.word[i / 4] |= uint32_t{first[16 * i]} << (i % 4 * 8);
  return scales;
}

template <class Element, class Output, bool AlongRows>
__global__ void __launch_bounds__(Grid::kThreads) expand(Problem problem, Element element) {
  await_earlier_kernels();
  ChunkPlace places[Grid::kPerThread];
  Packed<Element::kBits> codes[Grid::kPerThread];
  Packed<8> scales[Grid::kPerThread];
#pragma unroll
  for (int step = 0; step < Grid::kPerThread; ++step) {
    places[step] = problem.grid.place(step);
    codes[step] = load_codes<Element::kBits>(problem.q, places[step]);
    scales[step] = load_scales<AlongRows>(problem, places[step]);
  }
#pragma unroll
  for (int step = 0; step < Grid::kPerThread; ++step) {
    Floats values;
    Floats factors;
    element.unpack(codes[step], values);
    E8m0{}.unpack(scales[step], factors);
#pragma unroll
    for (int i = 0; i < kChunk; ++i) values[i] *= factors[AlongRows ? 0 : i];
    store_chunk_in_pairs(problem.y, places[step], Output{}.pack(values));
  }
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
  const InputRows q = check.input("q", args->q, rows, cols, storage_bits(args->format));
  if (check.failed()) return LB_INVALID_ARGUMENT;  // From here on, products of extents cannot overflow.
  const ScaleMap map(rows, cols, args->axis, args->scale_layout);
  const Problem problem{
      .grid = Grid(rows, cols, 2 * kChunk),
      .q = q,
      .scales = check.input("scales", args->scales, map.shape().rows, map.shape().cols, 8),
      .y = check.output("y", args->y, rows, cols, storage_bits(args->to)),
      .map = map,
  };
  if (check.failed()) return LB_INVALID_ARGUMENT;

  return with_element_codec(args->format, true, [&]<class Element>(Element element) {
    return with_wide_codec(args->to, [&]<class Output>(Output) {
      return args->axis == LB_AXIS_ROWS
                 ? launch<expand<Element, Output, true>>(problem.grid.shape(), stream, problem, element)
                 : launch<expand<Element, Output, false>>(problem.grid.shape(), stream, problem, element);
    });
  });
}

}  // namespace lb::ops::mx_dequantize

lb_status lb_mx_dequantize(const lb_mx_dequantize_args* args, lb_stream stream) {
  return lb::ops::mx_dequantize::run(args, stream);
}
