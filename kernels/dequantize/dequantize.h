// What the dequantizers share: each element is widened, multiplied by a factor, and rounded.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/common/formats.h"
#include "kernels/common/load_tile.h"
#include "kernels/common/mx_scales.h"
#include "kernels/common/store_tile.h"
#include "lastbit/device/chunk_arrays.h"

#ifndef DK
#define DK 2
#define DW 16
#define DB 4
#define DT 128
#define DWH false
#endif
namespace lb::dequantize {

inline constexpr int kThreads = DT;
template <class Output>
inline constexpr int kWidth = Output::kBits == 32 ? kChunk : DW;
template <class Output>
using RowGrid = ChunkGrid<DK, kWidth<Output>, kThreads>;

struct Problem {
  InputTensor q;
  InputTensor scales;
  OutputRows y;
  ScaleMap map;
};

template <class Args>
Problem checked_problem(ArgumentCheck& check, const Args& args, const InputTensor& q, const ScaleMap& map) {
  return {q, check.input("scales", args.scales, map.shape().rows, map.shape().cols, 8),
          check.output("y", args.y, args.rows, args.cols, storage_bits(args.to)), map};
}

// Once the codes are on their way, get_factors() gives the function from a piece's and an element's index to
// its factor.
template <class Output, int Count, class Element, class GetFactors>
LB_DEVICE void expand(const Problem& problem, const ChunkPlace (&places)[Count], const Element& element,
                      const GetFactors& get_factors) {
  Fetch<Element::kBits, kWidth<Output>, DWH> codes[Count];
#pragma unroll
  for (int piece = 0; piece < Count; ++piece) codes[piece] = {problem.q, places[piece]};
  const auto factor = get_factors();
  Piece<Output::kBits, kWidth<Output>> y[Count];
#pragma unroll
  for (int piece = 0; piece < Count; ++piece) {
    Floats values[kWidth<Output> / kChunk];
    unpack_chunks(element, codes[piece].unfilled().chunk, values);
    each_value(values, [&](float& value, int i) { value *= factor(piece, i); });
    pack_chunks(Output{}, values, y[piece].chunk);
  }
  store_tile<DWH, kThreads>(problem.y, places, y);
}

// For blocks along rows. get_decoder() gives the function from a scale's byte to its factor.
template <int Block, class Output, class Element, class GetDecoder>
LB_DEVICE void expand_rows(const Problem& problem, const RowGrid<Output>& grid, const Element& element,
                           const GetDecoder& get_decoder) {
  constexpr int kCount = RowGrid<Output>::kPerThread;
  ChunkPlace places[kCount];
  grid.deal(places);
  expand<Output>(problem, places, element, [&] {
    uint32_t scales[kCount] = {};
#pragma unroll
    for (int piece = 0; piece < kCount; ++piece) {
      const ChunkPlace& place = places[piece];
      if (place.count > 0)
        scales[piece] = *problem.map.at(problem.scales, place.row, static_cast<uint64_t>(place.col) / Block);
    }
    return [scales, decode = get_decoder()](int piece, int /*i*/) { return decode(scales[piece]); };
  });
}

}  // namespace lb::dequantize
