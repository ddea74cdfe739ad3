// Groups that a block or a cluster can hold are read once. Larger ones are read by two launches, and their
// maxima pass through scratch space.
#include "kernels/dynamic/dynamic_quantize_tiles.h"

#include "kernels/common/lookahead.h"
#include "kernels/dynamic/tiling.h"
#include "kernels/rows/cluster.h"

#ifndef DB
#define DB 3
#endif

namespace lb::ops::dynamic_quantize {

enum class Pass { both, maxima, codes };

struct TileProblem : TileCall {
  Tiling tiling;
  CodeImage image;
  int64_t groups_across;
  Pass pass;
  Lookahead lookahead;
};

constexpr int kClearThreads = 256;

__global__ void __launch_bounds__(kClearThreads)
    clear_maxima(uint32_t* maxima, int64_t count, bool admits_next) {
  await_earlier_kernels();
  if (admits_next) admit_next_kernel();
  const int64_t index = int64_t{blockIdx.x} * kClearThreads + threadIdx.x;
  if (index < count) maxima[index] = 0;
}

// The groups that a block has some of. Bands, groups and columns count from the tile's first.
class Groups {
 public:
  LB_DEVICE Groups(const TileProblem& problem, const Span& rows, const Span& cols, uint32_t* shared)
      : problem_(problem), tiling_(problem.tiling), rows_(rows), cols_(cols), maxima_(shared) {}

  LB_DEVICE int slot(int band, int across) const {
    return band * Tiling::padded(tiling_.slots_across) + Tiling::padded(across);
  }

  LB_DEVICE void clear() const {
#pragma unroll 1
    for (int i = threadIdx.x; i < tiling_.slots; i += blockDim.x) maxima_[i] = 0;
  }
  LB_DEVICE void raise(int slot, uint32_t bits) const { atomicMax(maxima_ + slot, bits); }

  // Calls visit(band, across) once for each slot.
  template <class Visit>
  LB_DEVICE void each_slot(const Visit& visit) const {
    const int count = (tiling_.down.group_of(greater(rows_.count - 1, 0)) + 1) * tiling_.slots_across;
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const auto band = static_cast<int>(tiling_.by_slots_across.small_quotient(i));
      visit(band, i - band * tiling_.slots_across);
    }
  }

  // With a slot for each column, a group's maximum ends up in that of its first.
  LB_DEVICE int first_column(int group) const { return group * static_cast<int>(problem_.group.cols); }
  LB_DEVICE void join_columns() const {
    each_slot([&](int band, int col) {
      const int first = first_column(tiling_.across.group_of(col));
      if (col != first) raise(slot(band, first), maxima_[slot(band, col)]);
    });
  }

  LB_DEVICE void share_in_cluster() const {
    cluster::gather(maxima_, tiling_.slots, maxima_ + tiling_.slots, rows_.part + cols_.part, tiling_.peers);
  }
  LB_DEVICE void share_in_scratch(int band, int group, int slot) const {
    atomicMax(in_scratch(band, group), maxima_[slot]);
  }

  // One thread of each block that has some of the group `leads` it.
  LB_DEVICE GroupScale scale(int band, int group, int slot, bool leads) const {
    uint32_t amax = problem_.pass == Pass::codes ? *in_scratch(band, group) : maxima_[slot];
#pragma unroll 4
    for (int peer = 1; peer <= tiling_.peers; ++peer)
      amax = greater(amax, maxima_[peer * tiling_.slots + slot]);
    return problem_.quantizer.scale(amax, rows_.first_group + band, cols_.first_group + group,
                                    leads && rows_.part + cols_.part == 0);
  }

 private:
  LB_DEVICE uint32_t* in_scratch(int band, int group) const {
    return problem_.scratch + (rows_.first_group + band) * problem_.groups_across + cols_.first_group + group;
  }

  const TileProblem& problem_;
  const Tiling& tiling_;
  Span rows_;
  Span cols_;
  uint32_t* maxima_;
};

template <bool Whole>
LB_DEVICE void load_smooth(const TileCall& call, const ChunkPlace& place, Floats& factors) {
  const ChunkPlace in_row{0, place.col, place.count};
  if (call.smooth_type == LB_F32)
    return F32{}.unpack(load_piece<32, kChunk, Whole>(call.smooth, in_row).chunk[0], factors);
  const Packed<16> halves = load_piece<16, kChunk, Whole>(call.smooth, in_row).chunk[0];
  call.smooth_type == LB_BF16 ? Bf16{}.unpack(halves, factors) : F16{}.unpack(halves, factors);
}

// `Wide` says that no chunk has two groups. With everything in its favour, a kernel needs only 64 registers.
template <class Input, bool Wide, bool Whole>
constexpr bool kLight = Input::kBits == 16 && Wide && Whole;

template <class Input, bool Wide, bool Whole>
__global__ void __launch_bounds__(kLight<Input, Wide, Whole> ? 512 : 256,
                                  kLight<Input, Wide, Whole> || Input::kBits == 32 || (!Wide && !Whole) ? 2
                                                                                                        : DB)
    tiles(TileProblem problem) {
  extern __shared__ uint2 shared[];
  const Tiling& tiling = problem.tiling;
  const DynamicQuantizer& quantizer = problem.quantizer;
  if (tiling.cluster > 1) cluster::open();

  // Blocks go along the rows, but those of a cluster are adjacent. A second read goes backwards, since the
  // cache still holds what was read last.
  const uint32_t block = problem.pass == Pass::codes ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const bool stacked = tiling.cluster > 1 && tiling.down.parts > 1;
  const uint32_t index = stacked ? tiling.by_cluster.small_quotient(block) : block;
  const uint32_t tile_row = tiling.by_spans_across.small_quotient(index);
  const Span rows = tiling.down.at(stacked ? (tile_row - index) * tiling.cluster + block : tile_row);
  const Span cols = tiling.across.at(index - tile_row * static_cast<uint32_t>(tiling.across.spans));
  const Tile tile{rows.first, cols.first, rows.count, cols.count};
  const Groups groups(problem, rows, cols, reinterpret_cast<uint32_t*>(shared));

  const auto down = static_cast<int>(tiling.by_lanes.small_quotient(threadIdx.x));
  const auto band_of = [&](int row) {
    return static_cast<int>(tiling.by_stacked_rows.small_quotient(down * kStackRows + row));
  };
  const int band = band_of(0);
  const int band_left = tiling.band_rows - (down * kStackRows - band * tiling.stacked_rows);
  const bool one_band = tiling.down.groups == 1 || tiling.stacked_rows % kStackRows == 0;
  Stack<Input, kStackRows, Whole> stack(tile, (band + 1) * tiling.band_rows - band_left,
                                        threadIdx.x - down * tiling.lanes, one_band ? band_left : kStackRows);
  const int col = stack.lane * kChunk;
  const int across = Wide ? tiling.across.group_of(col) : col;  // The stack's first slot.
  const bool smooths = problem.smooth.data != nullptr;

  groups.clear();
  await_earlier_kernels();
  stack.load(problem.x, [] { __syncthreads(); });
  problem.lookahead.ask();

  if (problem.pass != Pass::codes) {
    const auto raise = [&]<int Count>(int row) {
      Magnitudes<Input> maxima;
      stack.with_magnitudes(quantizer.skips_nan(), [&](const auto& magnitudes_of) {
        maxima = magnitudes_of(row);
#pragma unroll
        for (int i = 1; i < Count; ++i) maxima.raise(magnitudes_of(row + i));
        return maxima;
      });
      Floats columns;
      Input{}.unpack(maxima.codes, columns);
      // Rounding keeps the order of magnitudes, so a column's largest product is that of its largest element.
      if (smooths) {
        Floats smooth;
        load_smooth<Whole>(problem, stack.first, smooth);
#pragma unroll
        for (int i = 0; i < kChunk; ++i) {
          columns[i] = float_of(magnitude_bits(columns[i] * smooth[i]));
          if (quantizer.skips_nan() && bits_of(columns[i]) > kInfBits) columns[i] = 0;
        }
      }
      const int slot = groups.slot(band_of(row), across);
      uint32_t largest = 0;
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        largest = greater(largest, bits_of(columns[i]));
        if (!Wide) groups.raise(slot + i, bits_of(columns[i]));
      }
      if (Wide) groups.raise(slot, largest);
    };
    if (one_band) {
      if (stack.rows > 0) raise.template operator()<kStackRows>(0);
    } else {
#pragma unroll
      for (int row = 0; row < kStackRows; row += 2) {
        if (row < stack.rows) raise.template operator()<2>(row);
      }
    }
    __syncthreads();
    if (!Wide && problem.group.cols > 1) {
      groups.join_columns();
      __syncthreads();
    }
    if (tiling.peers > 0) groups.share_in_cluster();
  }

  // A wide group's scale is quicker to work out in every thread than to hand round.
  GroupScale* const column_scales =
      reinterpret_cast<GroupScale*>(reinterpret_cast<uint8_t*>(shared) + tiling.scales_at);
  if (!Wide || problem.pass == Pass::maxima) {
    groups.each_slot([&](int in_band, int at) {
      const int group = Wide ? at : tiling.across.group_of(at);
      const int first = Wide ? at : groups.first_column(group);
      const bool exists = groups.first_column(group) < tile.cols;
      if (problem.pass == Pass::maxima) {
        if (exists && at == first) groups.share_in_scratch(in_band, group, groups.slot(in_band, at));
      } else if (!Wide) {
        column_scales[groups.slot(in_band, at)] =
            exists ? groups.scale(in_band, group, groups.slot(in_band, first), at == first)
                   : GroupScale{1, 1};
      }
    });
    if (problem.pass == Pass::maxima) return;
    __syncthreads();
  }

  uint8_t* const image = reinterpret_cast<uint8_t*>(shared) + tiling.image_at;
  constexpr int kAtOnce = 2;
  GroupScale wide_scale;
  int slot = 0;
#pragma unroll
  for (int row = 0; row < kStackRows; row += kAtOnce) {
    if (row >= stack.rows) break;
    if (row == 0 || !one_band) {
      const int own = band_of(row);
      slot = groups.slot(own, across);
      if (Wide)
        wide_scale =
            groups.scale(own, across, slot,
                         stack.top + row == own * tiling.band_rows && col == groups.first_column(across));
    }
    Floats values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) Input{}.unpack(stack.chunks[row + i], values[i]);
    if (smooths) {
      Floats smooth;
      load_smooth<Whole>(problem, stack.first, smooth);
      each_value(values, [&](float& value, int i) { value *= smooth[i % kChunk]; });
    }
    quantizer.encode(
        values, [&](int i) { return Wide ? wide_scale : column_scales[slot + i % kChunk]; },
        [&](const auto& codes) { stack.store(codes, row, quantizer.q, problem.image, image); });
  }
  if constexpr (!Whole) {
    if (!problem.image.is_needed()) return;
    __syncthreads();
    problem.image.copy_out(image, quantizer.q, tile);
  }
}

// Where slots take too much memory, it tries a smaller cluster, and then a smaller block.
Tiling plan_tiles(Planner planner) {
  constexpr int kMostSharedBytes = (48 << 10) - 64;  // More would need leave from the driver.
  for (;;) {
    const Tiling tiling = planner.plan();
    if (tiling.shape(false).shared_bytes <= kMostSharedBytes) return tiling;
    (tiling.cluster > 1 ? planner.most_cluster : planner.threads) /= 2;
  }
}

template <auto Kernel>
lb_status launch_passes(const TileCall& call, const Tiling& tiling, bool whole, lb_stream stream) {
  const LaunchShape shape = tiling.shape(whole);
  if (!fits_a_grid(shape)) return LB_INVALID_ARGUMENT;
  const int64_t across = ceil_div(call.matrix.cols, call.group.cols);
  const auto start = [&](Pass pass) {
    const bool in_order =
        pass != Pass::codes && (tiling.cluster == 1 || tiling.down.parts == 1) && Tuning::kTileAhead != 0;
    return launch<Kernel>(
        shape, stream,
        TileProblem{call, tiling,
                    CodeImage(call.quantizer.q, tiling.lanes, call.quantizer.code_bits(), shape.threads,
                              !tiling.is_whole(call.quantizer.q, call.quantizer.code_bits())),
                    across, pass,
                    in_order ? Lookahead(call.x, call.matrix.rows,
                                         row_bytes(call.matrix.cols, storage_bits(call.dtype)), shape.blocks,
                                         Tuning::kTileAhead << 20)
                             : Lookahead()});
  };
  if (!tiling.reads_twice()) {
    const bool fits =
        tiling.cluster == 1 || tiling.cluster <= cluster::most_blocks<Kernel>(shape.threads, stream, true);
    return fits ? start(Pass::both) : kClusterRefused;
  }
  const int64_t groups = ceil_div(call.matrix.rows, call.group.rows) * across;
  const LaunchShape clearing{ceil_div(groups, kClearThreads), kClearThreads};
  lb_status status =
      launch<clear_maxima>(clearing, stream, call.scratch, groups, admits_next_kernel(clearing));
  if (status == LB_OK) status = start(Pass::maxima);
  return status == LB_OK ? start(Pass::codes) : status;
}

size_t tile_scratch_bytes(lb_shape matrix, lb_shape group) {
  if (!plan_tiles({matrix, group, Tuning::kTileThreads, 1}).reads_twice()) return 0;
  return sizeof(uint32_t) * ceil_div(matrix.rows, group.rows) * ceil_div(matrix.cols, group.cols);
}

lb_status launch_tiles(const TileCall& call, lb_stream stream) {
  const int bits = storage_bits(call.dtype);
  const int64_t cols = call.matrix.cols;
  const bool aligned = is_whole(call.x, bits, cols, kChunk) &&
                       is_whole(call.quantizer.q, call.quantizer.code_bits(), cols, kChunk) &&
                       is_whole(call.smooth, storage_bits(call.smooth_type), cols, kChunk);
  const bool light = bits == 16 && aligned && call.group.cols % kChunk == 0;
  lb_status status = kClusterRefused;
  for (int most_cluster = Tuning::kMostTileCluster; status == kClusterRefused;) {
    Tiling tiling = plan_tiles({call.matrix, call.group, Tuning::kTileThreads, most_cluster});
    if (light && tiling.reads_twice()) {
      const Tiling larger = plan_tiles({call.matrix, call.group, Tuning::kMostTileThreads, most_cluster});
      if (!larger.reads_twice()) tiling = larger;
    }
    const bool whole = aligned && tiling.is_whole(call.x, bits);
    status = with_wide_codec(call.dtype, [&]<class Input>(Input) {
      const auto with = [&]<bool Wide>() {
        return whole ? launch_passes<tiles<Input, Wide, true>>(call, tiling, true, stream)
                     : launch_passes<tiles<Input, Wide, false>>(call, tiling, false, stream);
      };
      return tiling.wide ? with.template operator()<true>() : with.template operator()<false>();
    });
    most_cluster = tiling.cluster / 2;
  }
  return status;
}

}  // namespace lb::ops::dynamic_quantize
