// Groups that a block or a cluster can hold are read once, and larger ones twice.
#include "kernels/common/load_tile.h"
#include "kernels/dynamic/tile_groups.h"

namespace lb::ops::dynamic_quantize {

constexpr int kClearThreads = 256;

__global__ void __launch_bounds__(kClearThreads)
    clear_maxima(uint32_t* maxima, int64_t count, bool admits_next) {
  await_earlier_kernels();
  if (admits_next) admit_next_kernel();
  const int64_t index = int64_t{blockIdx.x} * kClearThreads + threadIdx.x;
  if (index < count) maxima[index] = 0;
}

// Puts the tile's part of `smooth` in shared memory.
LB_DEVICE void stage_smooth(const TileProblem& problem, const Tile& tile, uint8_t* staged) {
  if (static_cast<int>(threadIdx.x) * kChunk >= tile.cols) return;
  const int col = threadIdx.x * kChunk;
  const ChunkPlace place{0, tile.left + col, lesser(tile.cols - col, kChunk)};
  Floats factors;
  if (problem.smooth_type == LB_F32) {
    F32{}.unpack(load_piece<32>(problem.smooth, place).chunk[0], factors);
  } else {
    const Packed<16> halves = load_piece<16>(problem.smooth, place).chunk[0];
    problem.smooth_type == LB_BF16 ? Bf16{}.unpack(halves, factors) : F16{}.unpack(halves, factors);
  }
  detail::store_vectors(staged + col * sizeof(float), F32{}.pack(factors));
}

// The kernel with everything in its favour needs only 64 registers, so its blocks may be twice as large. The
// other 16-bit ones gain 6 to 11 points on an H200 from a third block, even where that makes them spill.
constexpr bool is_light(int bits, bool wide, bool whole) { return bits == 16 && wide && whole; }
constexpr int most_threads(bool light) { return (light ? 2 : 1) * Tuning::kTileThreads; }

template <class Input, bool Wide, bool Whole>
__global__ void __launch_bounds__(most_threads(is_light(Input::kBits, Wide, Whole)),
                                  is_light(Input::kBits, Wide, Whole) || Input::kBits == 32 ? 2 : 3)
    tiles(TileProblem argument) {
  await_earlier_kernels();
  const TileProblem& problem = first_argument(argument);
  extern __shared__ uint4 memory[];
  auto* const shared = reinterpret_cast<uint8_t*>(memory);
  const Tiling& tiling = problem.tiling;
  const DynamicQuantizer& quantizer = problem.quantizer;
  if (tiling.peers > 0) cluster::open();

  // A second read goes backwards, since the cache still holds what was read last.
  const auto [rows, cols] =
      tiling.spans(problem.pass == Pass::codes ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  const Tile tile{rows.first, cols.first, rows.count, cols.count};
  const TileGroups<Wide> groups(problem, rows, cols, shared);
  const auto down = static_cast<int>(tiling.by_lanes.small_quotient(threadIdx.x));
  const auto band_of = [&](int row) { return tiling.band_of(down * kStackRows + row); };
  const int band_left = tiling.band_rows - (down * kStackRows - band_of(0) * tiling.stacked_rows);
  Stack<Input, kStackRows, Whole> stack(tile, (band_of(0) + 1) * tiling.band_rows - band_left,
                                        threadIdx.x - down * tiling.lanes,
                                        tiling.has_pairs ? kStackRows : band_left);
  const int col = stack.lane * kChunk;
  const bool smooths = problem.smooth.data != nullptr;
  const auto smooth = [&](auto& values) {
    const Packed<32> factors = detail::load_vectors<32>(shared + tiling.smooth_at + col * sizeof(float));
    each_value(values, [&](float& value, int i) { value *= float_of(factors.word[i % kChunk]); });
  };

  if (smooths) stage_smooth(problem, tile, shared + tiling.smooth_at);
  stack.load(problem.x, [&] {
    groups.clear();
    __syncthreads();
  });
  problem.lookahead.ask();
  if (!Whole && problem.pass != Pass::maxima) problem.output.prefetch_ends(tile);

  const auto raise = [&](int row, const Packed<Input::kBits>& maxima) {
    Floats columns[1];
    Input{}.unpack(maxima, columns[0]);
    // Rounding keeps the order of magnitudes, so a column's largest product is that of its largest element.
    if (smooths) {
      smooth(columns);
      each_value(columns, [&](float& value, int) {
        value = float_of(magnitude_bits(quantizer.skips_nan() ? at_least(fabsf(value), 0) : value));
      });
    }
    groups.raise(groups.slot(band_of(row), col), columns[0]);
  };
  if (problem.pass != Pass::codes && stack.rows > 0) {
    if (!tiling.has_pairs) raise(0, stack.maxima(quantizer.skips_nan()));
#pragma unroll
    for (int row = 0; row < kStackRows && tiling.has_pairs; row += 2) {
      if (row < stack.rows) raise(row, stack.template maxima<2>(quantizer.skips_nan(), row));
    }
  }
  groups.finish();
  if (problem.pass == Pass::maxima) return;
  __syncthreads();

  uint8_t* const image = shared + tiling.image_at(smooths);
  int slot = 0;
#pragma unroll
  for (int row = 0; row < kStackRows; row += 2) {
    if (row >= stack.rows) break;
    if (row == 0 || tiling.has_pairs) slot = groups.slot(band_of(row), col);
    Floats values[2];
    unpack_chunks(Input{}, {stack.chunks[row], stack.chunks[row + 1]}, values);
    if (smooths) smooth(values);
    quantizer.encode(
        values, [&](int i) { return groups.scale(slot, i % kChunk); },
        [&](const auto& codes) { stack.store(codes, row, quantizer.q, problem.output, image); });
  }
  if (Whole || !problem.output.needs_image()) return;
  __syncthreads();
  problem.output.copy_out(image, tile);
}

template <auto Kernel>
lb_status launch_passes(const TileCall& call, const Tiling& tiling, lb_stream stream) {
  const int code_bits = call.quantizer.code_bits();
  const bool whole_codes = tiling.is_whole(call.quantizer.q, code_bits);
  const LaunchShape shape = tiling.shape(call.smooth.data != nullptr, !whole_codes);
  if (!fits_a_grid(shape)) return LB_INVALID_ARGUMENT;
  const auto [rows, cols] = call.matrix;
  TileProblem problem{call,
                      tiling,
                      {call.quantizer.q, code_bits, cols, tiling.across.span, shape.threads, whole_codes},
                      Pass::both};
  if (!tiling.stacks_blocks)
    problem.lookahead = band_lookahead(call.x, rows, row_bytes(cols, storage_bits(call.dtype)),
                                       tiling.down.span, shape.blocks);
  if (!tiling.reads_twice()) {
    const bool fits =
        tiling.peers == 0 || tiling.peers <= cluster::most_blocks<Kernel>(shape.threads, stream, true);
    return fits ? launch<Kernel>(shape, stream, problem) : kClusterRefused;
  }
  const int64_t groups = ceil_div(rows, call.group.rows) * problem.groups_across;
  const LaunchShape clearing{ceil_div(groups, kClearThreads), kClearThreads};
  lb_status status =
      launch<clear_maxima>(clearing, stream, call.scratch, groups, admits_next_kernel(clearing));
  for (const Pass pass : {Pass::maxima, Pass::codes}) {
    problem.pass = pass;
    if (status == LB_OK) status = launch<Kernel>(shape, stream, problem);
    problem.lookahead = {};
  }
  return status;
}

size_t tile_scratch_bytes(lb_shape matrix, lb_shape group) {
  if (!Planner{matrix, group, most_threads(false), 1}.plan().reads_twice()) return 0;
  return sizeof(uint32_t) * ceil_div(matrix.rows, group.rows) * ceil_div(matrix.cols, group.cols);
}

lb_status launch_tiles(const TileCall& call, lb_stream stream) {
  const int bits = storage_bits(call.dtype);
  const auto is_whole = [&](const Tiling& tiling) {
    return tiling.is_whole(call.x, bits) && tiling.is_whole(call.quantizer.q, call.quantizer.code_bits());
  };
  lb_status status = kClusterRefused;
  for (int most_cluster = cluster::kMostBlocks; status == kClusterRefused;) {
    Tiling tiling = Planner{call.matrix, call.group, most_threads(false), most_cluster}.plan();
    if (tiling.reads_twice()) {
      const Tiling larger = Planner{call.matrix, call.group, most_threads(true), most_cluster}.plan();
      if (!larger.reads_twice() && is_light(bits, larger.wide, is_whole(larger))) tiling = larger;
    }
    status = with_wide_codec(call.dtype, [&]<class Input>(Input) {
      const auto start = [&]<bool Wide>() {
        return is_whole(tiling) ? launch_passes<tiles<Input, Wide, true>>(call, tiling, stream)
                                : launch_passes<tiles<Input, Wide, false>>(call, tiling, stream);
      };
      return tiling.wide ? start.template operator()<true>() : start.template operator()<false>();
    });
    most_cluster = tiling.cluster / 2;
  }
  return status;
}

}  // namespace lb::ops::dynamic_quantize
