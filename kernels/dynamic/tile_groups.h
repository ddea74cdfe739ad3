// The maxima and scales of the groups that a block has some of, in shared memory. Bands, groups and columns
// count from the tile's first.
#pragma once

#include "kernels/dynamic/dynamic_quantize_tiles.h"
#include "kernels/dynamic/tiling.h"
#include "kernels/rows/cluster.h"

namespace lb::ops::dynamic_quantize {

// Groups that no cluster holds take two launches, and their maxima pass through scratch space.
enum class Pass { both, maxima, codes };

struct TileProblem : TileCall {
  Tiling tiling;
  TileOutput output;
  Pass pass;
  Lookahead lookahead;
  int64_t groups_across = ceil_div(matrix.cols, group.cols);
};

// `Wide` is Tiling::wide.
template <bool Wide>
class TileGroups {
 public:
  LB_DEVICE TileGroups(const TileProblem& problem, const Span& rows, const Span& cols, uint8_t* shared)
      : problem_(problem),
        tiling_(problem.tiling),
        rows_(rows),
        cols_(cols),
        maxima_(reinterpret_cast<uint32_t*>(shared)),
        scales_(reinterpret_cast<GroupScale*>(shared + tiling_.scales_at)) {}

  // Of a chunk. Unless Wide, its other columns have the next slots.
  LB_DEVICE int slot(int band, int col) const {
    return index(band, Wide ? tiling_.across.group_of(col) : col);
  }
  LB_DEVICE GroupScale scale(int slot, int i) const { return scales_[Wide ? slot : slot + i]; }

  LB_DEVICE void clear() const {
#pragma unroll 1
    for (int i = threadIdx.x; i < tiling_.slots; i += blockDim.x) maxima_[i] = 0;
  }

  // After clear() and a barrier.
  LB_DEVICE void raise(int slot, const Floats& magnitudes) const {
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      largest = greater(largest, bits_of(magnitudes[i]));
      if (!Wide) atomicMax(maxima_ + slot + i, bits_of(magnitudes[i]));
    }
    if (Wide) atomicMax(maxima_ + slot, largest);
  }

  // Works out the scales and stores them, or in a first pass hands the maxima on. The whole block must call
  // it.
  LB_DEVICE void finish() const {
    if (problem_.pass != Pass::codes) __syncthreads();
    if (!Wide && problem_.group.cols > 1) {
      each_slot([&](int /*band*/, int /*group*/, int slot, int first) {
        if (slot != first) atomicMax(maxima_ + first, maxima_[slot]);
      });
      __syncthreads();
    }
    const uint32_t part = rows_.part + cols_.part;
    if (tiling_.peers > 0)
      cluster::gather(maxima_, tiling_.slots, maxima_ + tiling_.slots, part, tiling_.peers);
    each_slot([&](int band, int group, int slot, int first) {
      const int64_t down = rows_.first_group + band;
      const int64_t across = cols_.first_group + group;
      uint32_t* const in_scratch = problem_.scratch + (down * problem_.groups_across + across);
      if (across >= problem_.groups_across || group >= tiling_.across.groups) {
        scales_[slot] = {1, 1};
      } else if (problem_.pass == Pass::maxima) {
        if (slot == first) atomicMax(in_scratch, maxima_[slot]);
      } else {
        uint32_t amax = greater(maxima_[first], problem_.pass == Pass::codes ? *in_scratch : 0);
#pragma unroll 4
        for (int peer = 1; peer <= tiling_.peers; ++peer)
          amax = greater(amax, maxima_[peer * tiling_.slots + first]);
        scales_[slot] = problem_.quantizer.scale(amax, down, across, part == 0 && slot == first);
      }
    });
  }

 private:
  LB_DEVICE int index(int band, int across) const {
    return band * Tiling::padded(tiling_.slots_across) + Tiling::padded(across);
  }

  // Calls visit(band, group, slot, the group's first slot) once for each slot.
  template <class Visit>
  LB_DEVICE void each_slot(const Visit& visit) const {
    const int count = (tiling_.down.group_of(greater(rows_.count - 1, 0)) + 1) * tiling_.slots_across;
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const auto band = static_cast<int>(tiling_.by_slots_across.small_quotient(i));
      const int across = i - band * tiling_.slots_across;
      const int group = Wide ? across : tiling_.across.group_of(across);
      visit(band, group, index(band, across),
            index(band, Wide ? group : group * static_cast<int>(problem_.group.cols)));
    }
  }

  const TileProblem& problem_;
  const Tiling& tiling_;
  Span rows_;
  Span cols_;
  uint32_t* maxima_;
  GroupScale* scales_;
};

}  // namespace lb::ops::dynamic_quantize
