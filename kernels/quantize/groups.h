// Quantizes groups that lie along a row in a power of two of adjacent lanes, a piece to each. An op's kernel
// is a few lines around Groups, with its source (sources.h) and its quantizer (quantizers.h).
#pragma once

#include <bit>

#include "kernels/common/chunk_grid.h"
#include "kernels/common/lookahead.h"
#include "kernels/common/store_tile.h"
#include "kernels/quantize/quantizers.h"
#include "kernels/quantize/sources.h"
#include "lastbit/device/magnitudes.h"
#include "lastbit/device/team.h"

#ifndef STEPS
#define STEPS 1
#endif
#ifndef RUN
#define RUN 0
#endif
#ifndef KNOB
#define KNOB(name, value) (value)
#endif

namespace lb {

inline constexpr int kGroupPiece = 2 * kChunk;
inline constexpr int kLongestGroup = kMinWarpSize * kGroupPiece;

constexpr bool fills_lanes(int64_t group) {
  return group >= kGroupPiece && group <= kLongestGroup && (group & (group - 1)) == 0;
}

// Encodes a piece, in which element i is under factor_of(i), and stores it. The whole warp must call it.
// `Threads` is store_piece's.
template <class Value, bool Whole, int Threads = 0, class Quantizer, int Width, class FactorOf>
LB_DEVICE void store_codes(const Quantizer& quantizer, const Piece<Value::kBits, Width>& piece,
                           const ChunkPlace& place, const FactorOf& factor_of) {
  Floats values[Width / kChunk];
  unpack_chunks(Value{}, piece.chunk, values);
  quantizer.encode(values, factor_of, [&]<int Bits>(const Packed<Bits>(&codes)[Width / kChunk]) {
    Piece<Bits, Width> out;
#pragma unroll
    for (int i = 0; i < Width / kChunk; ++i) out.chunk[i] = codes[i];
    store_piece<Whole, Threads>(quantizer.q, place, out);
  });
}

// Each aligned run of `lanes` lanes holds a group of 2^log2_group columns, or all of a shorter row. Stores
// its scale and its codes, and returns its largest magnitude. The whole warp must call it.
template <class Value, bool Whole, int Threads = 0, class Quantizer, int Width>
LB_DEVICE uint32_t quantize_in_lanes(const Quantizer& quantizer, const Piece<Value::kBits, Width>& piece,
                                     const ChunkPlace& place, int lanes, int log2_group) {
  uint32_t amax = 0;
  if constexpr (kHasScales<Quantizer>)
    amax = reduce_lanes<UnsignedMax>(largest_magnitude<Value>(piece.chunk, quantizer.skips_nan()), lanes);
  const bool leads = (threadIdx.x & (lanes - 1)) == 0 && place.count > 0;
  const auto factor = quantizer.scale(amax, place.row, place.col >> log2_group, leads);
  store_codes<Value, Whole, Threads>(quantizer, piece, place, [&](int) { return factor; });
  return amax;
}

template <int Width = kGroupPiece>
struct GroupPlan {
  using Grid = ChunkGrid<STEPS, Width, Tuning::kGroupThreads>;
  int log2_group;
  int lanes;
  Grid grid;
  LaunchShape shape;
  Lookahead lookahead;

  // `group` is a power of two from Width to kLongestGroup.
  GroupPlan(int64_t rows, int64_t cols, int group)
      : log2_group(std::countr_zero<unsigned>(group)),
        lanes(static_cast<int>(std::bit_ceil<uint64_t>(ceil_div(lesser<int64_t>(cols, group), Width)))),
        grid(rows, cols, lanes * Width),
        shape(grid.shape(KNOB("THREADS", Tuning::kGroupThreads))) {}
};

// A thread's pieces. Making them starts their loads.
template <class Source, bool Whole, int Width = kGroupPiece>
class Groups {
 public:
  LB_DEVICE Groups(const Source& source, const GroupPlan<Width>& plan) : source_(source), plan_(plan) {
    plan.grid.deal(places_);
#pragma unroll
    for (int i = 0; i < kSteps; ++i) fetched_[i] = source.template fetch<Width, Whole>(places_[i]);
  }

  // Returns the largest magnitude of their groups.
  template <class Quantizer>
  LB_DEVICE uint32_t quantize(const Quantizer& quantizer) const {
    uint32_t amax = 0;
    plan_.lookahead.ask();
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      amax = greater(amax,
                     quantize_in_lanes<typename Source::Value, Whole, RUN>(
                         quantizer, source_.values(fetched_[i]), places_[i], plan_.lanes, plan_.log2_group));
    }
    quantizer.zero_padding();
    return amax;
  }

 private:
  static constexpr int kSteps = GroupPlan<Width>::Grid::kPerThread;
  const Source& source_;
  const GroupPlan<Width>& plan_;
  ChunkPlace places_[kSteps];
  decltype(std::declval<Source>().template fetch<Width, Whole>({})) fetched_[kSteps];
};

// Calls launch.operator()<Whole>(plan).
template <int Width = kGroupPiece, class Source, class Quantizer, class Launch>
lb_status with_group_plan(const Source& source, const Quantizer& quantizer, int64_t rows, int64_t cols,
                          int group, const Launch& launch) {
  GroupPlan<Width> plan(rows, cols, group);
  if (KNOB("AHEAD", 0))
    plan.lookahead = Lookahead(source.x, rows, source.x.pitch, plan.shape.blocks, KNOB("AHEAD", 0) << 20);
  if (KNOB("WHOLE", 1) && source.is_whole(cols, Width) &&
      is_whole(quantizer.q, quantizer.code_bits(), cols, Width))
    return launch.template operator()<true>(plan);
  return launch.template operator()<false>(plan);
}

}  // namespace lb
