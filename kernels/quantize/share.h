// A thread's share of a row that a team holds: two pieces, which wait in registers, packed. Four would halve
// the cost of reducing, but on an H200 blocks then last so long that calls under 100 MB lose more than that.
#pragma once

#include "kernels/common/load_tile.h"
#include "kernels/common/lookahead.h"
#include "kernels/common/store_tile.h"
#include "kernels/quantize/quantizers.h"
#include "kernels/rows/team.h"
#include "lastbit/device/magnitudes.h"

namespace lb {

// The columns of a row that a team holds. The first piece is `lead` columns short.
struct RowPart {
  int64_t row;
  int64_t start;
  int cols;
  int lead = 0;
};

// For teams whose members each hold a Share, in blocks of up to so many threads. One block is faster than a
// cluster wherever it is enough. Two lanes at least store whole sectors.
inline TeamLimits share_limits(int64_t cols, int width, int threads) {
  const bool one_block = cols <= int64_t{threads} * 2 * width;
  return {2 * width, 1, threads, one_block ? threads : Tuning::kRowClusterThreads, cols > width ? 2 : 1};
}

template <class Value, bool Whole, int Width>
struct Share {
  using Held = Piece<Value::kBits, Width>;
  static constexpr int kChunks = 2 * Held::kChunks;

  ChunkPlace places[2];
  Held pieces[2];

  // A team's lanes in one warp take adjacent pieces, and then those that follow.
  LB_DEVICE Share(const Team& team, const RowPart& part) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int start =
          ((team.member() & -team.lanes()) + team.member() + i * team.lanes()) * Width - part.lead;
      const int col = Whole ? start : greater(start, 0);
      const int count = greater(lesser(part.cols, start + Width) - col, 0);
      places[i] = {part.row, part.start + static_cast<uint32_t>(col),
                   Whole ? start < part.cols ? Width : 0 : count};
    }
  }

  LB_DEVICE const Packed<Value::kBits>& chunk(int i) const {
    return pieces[i / Held::kChunks].chunk[i % Held::kChunks];
  }

  LB_DEVICE uint32_t amax(bool skips_nan) const {
    Packed<Value::kBits> chunks[kChunks];
#pragma unroll
    for (int i = 0; i < kChunks; ++i) chunks[i] = chunk(i);
    return largest_magnitude<Value>(chunks, skips_nan);
  }

  // Stores the codes of both pieces, which so share each choice among recipes and formats.
  template <class Quantizer>
  LB_DEVICE void encode(const Quantizer& quantizer, const typename Quantizer::Factor (&factors)[2]) const {
    Floats values[kChunks];
#pragma unroll
    for (int i = 0; i < kChunks; ++i) Value{}.unpack(chunk(i), values[i]);
    const auto store = [&]<int Bits>(const Packed<Bits>(&codes)[kChunks]) {
      Piece<Bits, Width> coded[2];
#pragma unroll
      for (int i = 0; i < kChunks; ++i) coded[i / Held::kChunks].chunk[i % Held::kChunks] = codes[i];
      store_tile<Whole>(quantizer.q, places, coded);
    };
    quantizer.encode(values, [&](int i) { return factors[i / Width]; }, store);
  }
};

}  // namespace lb
