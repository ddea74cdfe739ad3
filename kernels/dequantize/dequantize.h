// What the dequantizers share: each element is widened, multiplied by a factor, and rounded.
#pragma once

#include "kernels/common/chunk_grid.h"
#include "kernels/common/formats.h"
#include "kernels/common/load_tile.h"
#include "kernels/common/mx_scales.h"
#include "kernels/common/store_tile.h"
#include "lastbit/device/chunk_arrays.h"

namespace lb::dequantize {

inline constexpr int kThreads = 128;

// Whole pieces gain up to 11 points of copy on an H200. Others are wider, which spreads the cost of shifting.
template <int To, bool Whole>
using RowGrid = ChunkGrid<2, Whole || To == 32 ? kChunk : 2 * kChunk, kThreads>;

struct Problem {
  int64_t rows;
  int64_t cols;
  int code_bits;
  lb_format to;
  InputTensor q;
  ScaleMap map;
  InputTensor scales;
  OutputRows y;
  Lookahead lookahead;
};

// Checks what both ops have. Call it last: it checks the tensors only if all else is valid.
template <class Args, class MakeMap>
std::optional<Problem> checked_problem(ArgumentCheck& check, const Args& args, lb_format format,
                                       const MakeMap& make_map) {
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  check.require(is_wide(args.to), "to", kWideNames);
  check.option("scale_layout", args.scale_layout, LB_SCALES_SWIZZLED);
  if (check.failed()) return std::nullopt;
  Problem problem{args.rows, args.cols, storage_bits(format), args.to};
  problem.q = check.input("q", args.q, args.rows, args.cols, problem.code_bits);
  if (check.failed()) return std::nullopt;  // From here on, products of extents cannot overflow.
  problem.map = make_map();
  problem.scales = check.input("scales", args.scales, problem.map.shape().rows, problem.map.shape().cols, 8);
  problem.y = check.output("y", args.y, args.rows, args.cols, storage_bits(args.to));
  return check.failed() ? std::nullopt : std::optional(problem);
}

// Launches a kernel whose blocks take equal parts of q in order.
template <auto Kernel, class Grid, class... Others>
lb_status launch_over(Problem problem, const Grid& grid, lb_stream stream, const Others&... others) {
  problem.lookahead = Lookahead(problem.q, problem.rows, row_bytes(problem.cols, problem.code_bits),
                                grid.shape().blocks, Tuning::kWideningLookaheadBytes);
  return launch<Kernel>(grid.shape(), stream, problem, grid, others...);
}

// Calls start.operator()<To, Whole>(), for y's width.
template <class Start>
lb_status with_variant(const Problem& problem, const Start& start) {
  const auto for_width = [&]<int To>() {
    const bool whole = is_whole(problem.q, problem.code_bits, problem.cols, kChunk) &&
                       is_whole(problem.y, To, problem.cols, kChunk);
    return whole ? start.template operator()<To, true>() : start.template operator()<To, false>();
  };
  return problem.to == LB_F32 ? for_width.template operator()<32>() : for_width.template operator()<16>();
}

// Once the codes are on their way, get_factors() gives the function from a piece's and an element's index to
// its factor.
template <int To, int Width, bool Whole, int Count, class Element, class GetFactors>
LB_DEVICE void expand(const Problem& problem, const ChunkPlace (&places)[Count], const Element& element,
                      const GetFactors& get_factors) {
  Fetch<Element::kBits, Width, Whole> codes[Count];
#pragma unroll
  for (int piece = 0; piece < Count; ++piece) codes[piece] = {problem.q, places[piece]};
  problem.lookahead.ask();
  const auto factor = get_factors();
  Piece<To, Width> y[Count];
#pragma unroll
  for (int piece = 0; piece < Count; ++piece) {
    Floats values[Width / kChunk];
    unpack_chunks(element, codes[piece].unfilled().chunk, values);
    each_value(values, [&](float& value, int i) { value *= factor(piece, i); });
    if constexpr (To == 32) {
      pack_chunks(F32{}, values, y[piece].chunk);
    } else {
      problem.to == LB_BF16 ? pack_chunks(Bf16{}, values, y[piece].chunk)
                            : pack_chunks(F16{}, values, y[piece].chunk);
    }
  }
  store_tile<Whole, kThreads>(problem.y, places, y);
}

// For blocks along rows. get_decoder() gives the function from a scale's byte to its factor.
template <int Block, int To, bool Whole, class Element, class GetDecoder>
LB_DEVICE void expand_rows(const Problem& problem, const RowGrid<To, Whole>& grid, const Element& element,
                           const GetDecoder& get_decoder) {
  constexpr int kCount = RowGrid<To, Whole>::kPerThread;
  ChunkPlace places[kCount];
  grid.deal(places);
  expand<To, RowGrid<To, Whole>::kWidth, Whole>(problem, places, element, [&] {
    uint32_t scales[kCount] = {};
#pragma unroll
    for (int piece = 0; piece < kCount; ++piece) {
      const ChunkPlace& place = places[piece];
      const auto block = static_cast<int64_t>(static_cast<uint64_t>(place.col) / Block);
      const uint8_t* scale = problem.map.swizzled() ? problem.map.at(problem.scales, place.row, block)
                                                    : problem.scales.at<8>(place.row, block);
      if (place.count > 0) scales[piece] = *scale;
    }
    return [scales, decode = get_decoder()](int piece, int /*i*/) { return decode(scales[piece]); };
  });
}

}  // namespace lb::dequantize
