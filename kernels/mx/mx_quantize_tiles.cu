// mx_quantize along columns, along both axes, or with column sums. x is read once. Eight stacks of 4 rows
// make a band, and share their maxima and sums. Each thread then works out the scales of one column and of
// one block of a row, and hands their multipliers back.
#include <type_traits>

#include "kernels/mx/mx_quantize.h"
#include "kernels/quantize/columns.h"

namespace lb::ops::mx_quantize {

constexpr int kTileThreads = 256;
constexpr int kBlockLanes = kMxBlock / kChunk;

// For dbias (docs/reference/ops/mx.md), a thread sums a run of rows, and a band sums its runs.
constexpr int kRunRows = 4;
constexpr int kRuns = kMxBlock / kRunRows;

// A tile is `lanes` chunks wide, and has as many bands as fit a block.
struct Tiling {
  Problem problem;
  int lanes;
  int bands;
  int64_t across;
  TileOutput by_rows;
  TileOutput by_cols;
  Lookahead lookahead;
  Divider by_lanes{static_cast<uint64_t>(lanes)};
  Divider by_across{static_cast<uint64_t>(across)};
  int rows = bands * kMxBlock;
  int cols = lanes * kChunk;
  int64_t down = ceil_div(problem.rows, rows);
  int last_rows = static_cast<int>(problem.rows - (down - 1) * rows);
  int last_cols = static_cast<int>(problem.cols - (across - 1) * cols);

  LB_DEVICE Tile tile() const {
    const uint32_t row = by_across.small_quotient(blockIdx.x);
    const uint32_t col = blockIdx.x - row * static_cast<uint32_t>(across);
    return {int64_t{row} * static_cast<uint32_t>(rows), int64_t{col} * static_cast<uint32_t>(cols),
            row + 1 == static_cast<uint32_t>(down) ? last_rows : rows,
            col + 1 == static_cast<uint32_t>(across) ? last_cols : cols};
  }
};

// A value for each column of each band, in shared memory.
template <int Bits>
struct alignas(16) ColumnValues {
  std::conditional_t<Bits == 32, uint32_t, uint16_t> at[kTileThreads];

  LB_DEVICE void put(int chunk, const Packed<Bits>& values) {
    detail::store_vectors(reinterpret_cast<uint8_t*>(at + chunk * kChunk), values);
  }
  LB_DEVICE Packed<Bits> get(int chunk) const {
    return detail::load_vectors<Bits>(reinterpret_cast<const uint8_t*>(at + chunk * kChunk));
  }
};

// Loads x and turns it into w. Returns the sums of v down the stack.
template <Fusion Fused, class Input, bool Whole>
LB_DEVICE Packed<32> activate(const Problem& problem, Stack<Input, kRunRows, Whole>& stack) {
  Stack<Input, kRunRows, Whole> grad = stack;
  stack.load(problem.x, [&] {
    if (Fused == Fusion::backward) grad.load(problem.grad, [] {});
  });
  Floats sums = {};
#pragma unroll
  for (int row = 0; row < kRunRows && Fused != Fusion::none; row += 2) {
    Floats values[2];
    unpack_chunks(Input{}, {stack.chunks[row], stack.chunks[row + 1]}, values);
    if constexpr (Fused == Fusion::backward) {
      problem.activation.derivative(values);
      multiply_by(Input{}, {grad.chunks[row], grad.chunks[row + 1]}, values);
    } else {
      problem.activation.forward(values);
    }
    if (problem.block_sums != nullptr)
      each_value(values, [&](float value, int i) { sums[i % kChunk] += value; });
    stack.chunks[row] = Input{}.pack(values[0]);
    stack.chunks[row + 1] = Input{}.pack(values[1]);
  }
  return F32{}.pack(sums);
}

// Quantizes a stack for one axis. E4M3 gets code of its own, in which the compiler knows the recipe.
template <class Input, bool Whole, class MultiplierOf>
LB_DEVICE void encode(Stack<Input, kRunRows, Whole> stack, const MxQuantizer& quantizer,
                      const TileOutput& output, uint8_t* image, const MultiplierOf& multiplier_of) {
  const auto next_two = [&](const MxQuantizer& recipe, int row) {
    Floats values[2];
    unpack_chunks(Input{}, {stack.chunks[0], stack.chunks[1]}, values);
    recipe.encode(
        values, [&](int i) { return multiplier_of(row + i / kChunk, i % kChunk); },
        [&](const auto& codes) { stack.store(codes, row, recipe.q, output, image); });
    stack.chunks[0] = stack.chunks[2];
    stack.chunks[1] = stack.chunks[3];
  };
  if (quantizer.element.encoder.format.id == LB_E4M3 && quantizer.ties == LB_TIES_EVEN) {
    MxQuantizer known = quantizer;
    known.element = {Encoder(LB_E4M3, true)};
    known.ties = LB_TIES_EVEN;
    next_two(known, 0);
    next_two(known, 2);
  } else {
#pragma unroll 1
    for (int row = 0; row < kRunRows; row += 2) next_two(quantizer, row);
  }
}

// Left alone, the compiler takes so many registers that too few loads are in flight. On an H200, bf16 gelu
// backward reaches 77% of copy with 4 blocks, and 68% with 3. With more, the others would spill.
template <class Input, Fusion Fused, bool Whole>
constexpr int kResidentBlocks =
    (Input::kBits == 16 ? 4 : 3) - (Fused == Fusion::backward && (Input::kBits == 32 || !Whole) ? 1 : 0);

template <class Input, Fusion Fused, bool Whole>
__global__ void __launch_bounds__(kTileThreads, kResidentBlocks<Input, Fused, Whole>) tiles(Tiling argument) {
  await_earlier_kernels();
  const Tiling& tiling = first_argument(argument);
  const Problem& problem = tiling.problem;
  __shared__ ColumnValues<Input::kBits> column_maxima[kRuns];
  __shared__ ColumnValues<32> column_sums[Fused != Fusion::none ? kRuns : 1];
  __shared__ ColumnValues<32> column_multipliers;
  __shared__ uint4 row_maxima[kRunRows][kTileThreads / kBlockLanes];
  __shared__ float row_multipliers[kTileThreads];
  __shared__ uint2 images[2][Whole ? 1 : kTileThreads * kRunRows];
  const MxQuantizer& by_rows = problem.by_rows;
  const MxQuantizer& by_cols = problem.by_cols;
  const bool wants_rows = by_rows.q.data != nullptr;
  const bool wants_cols = by_cols.q.data != nullptr;
  if (Fused == Fusion::none && is_cancelled(problem.noop)) return;

  const Tile tile = tiling.tile();
  const int64_t first_band = tile.top >> 5;
  const uint32_t thread = threadIdx.x;
  const uint32_t down = tiling.by_lanes.small_quotient(thread);
  const uint32_t band = down / kRuns;
  Stack<Input, kRunRows, Whole> stack(tile, down * kRunRows, thread - down * tiling.lanes);

  const Packed<32> sums = activate<Fused>(problem, stack);
  const bool has_band = static_cast<int>(band) * kMxBlock < tile.rows;
  const int chunk = band * tiling.lanes + stack.lane;
  if (has_band) {
    if (Fused != Fusion::none && problem.block_sums != nullptr) column_sums[down % kRuns].put(chunk, sums);
    column_maxima[down % kRuns].put(chunk, stack.maxima(by_cols.skips_nan()));
  }
  if (wants_rows) {
    const auto share = [&]<bool SkipNan>() {
#pragma unroll
      for (int row = 0; row < kRunRows; ++row)
        reinterpret_cast<uint32_t*>(row_maxima[row])[thread] =
            largest_magnitude<Input>({stack.chunks[row]}, SkipNan);
    };
    by_rows.skips_nan() ? share.template operator()<true>() : share.template operator()<false>();
  }
  if constexpr (!Whole) {
    tiling.lookahead.ask();
    tiling.by_rows.prefetch_ends(tile);
    tiling.by_cols.prefetch_ends(tile);
  }
  __syncthreads();

  uint32_t amax = 0;
  if (has_band) {
    const int col = thread - band * tiling.cols;
#pragma unroll
    for (const auto& run : column_maxima) amax = greater<uint32_t>(amax, run.at[thread]);
    amax = widened_bits<Input>(amax);
    column_multipliers.at[thread] =
        bits_of(by_cols.scale(amax, tile.left + col, first_band + band, wants_cols && col < tile.cols));
    if (Fused != Fusion::none && problem.block_sums != nullptr && col < tile.cols) {
      float sum = 0;
#pragma unroll
      for (const auto& run : column_sums) sum += float_of(run.at[thread]);
      problem.block_sums[(first_band + band) * problem.cols + tile.left + col] = sum;
    }
  }
  if (wants_rows) {
    // The lanes of a block each take one of their rows.
    const int row = thread % kBlockLanes;
    const uint4 parts = row_maxima[row][thread / kBlockLanes];
    row_multipliers[thread] = by_rows.scale(
        greater(greater(parts.x, parts.y), greater(parts.z, parts.w)), stack.first.row + row,
        stack.first.col >> 5, stack.top + row < tile.rows && (stack.lane - row) * kChunk < tile.cols);
  }
  __syncthreads();

  uint8_t* const rows_image = reinterpret_cast<uint8_t*>(images[0]);
  uint8_t* const cols_image = reinterpret_cast<uint8_t*>(images[1]);
  if (wants_rows && stack.rows > 0) {
    const float* multipliers = row_multipliers + thread / kBlockLanes * kBlockLanes;
    encode(stack, by_rows, tiling.by_rows, rows_image, [&](int row, int) { return multipliers[row]; });
  }
  if (wants_cols && stack.rows > 0) {
    const Packed<32> multipliers = column_multipliers.get(chunk);
    encode(stack, by_cols, tiling.by_cols, cols_image,
           [&](int, int i) { return float_of(multipliers.word[i]); });
  }
  if (!Whole && tiling.by_rows.needs_image()) {
    __syncthreads();
    if (wants_rows) tiling.by_rows.copy_out(rows_image, tile);
    if (wants_cols) tiling.by_cols.copy_out(cols_image, tile);
  }
  by_rows.zero_padding();
  by_cols.zero_padding();
  if (problem.amax != nullptr) raise_amax(problem.amax, amax, by_cols.skips_nan());
}

lb_status launch_tiles(const Problem& problem, lb_format dtype, Fusion fusion, lb_stream stream) {
  // Its padding is empty too, but its amax must still become a magnitude.
  if (problem.rows == 0 || problem.cols == 0) return launch_along_rows(problem, dtype, fusion, stream);
  const int bits = storage_bits(dtype);
  const int code_bits = problem.by_cols.code_bits();
  const bool whole_codes = is_whole(problem.by_rows.q, code_bits, problem.cols, kChunk) &&
                           is_whole(problem.by_cols.q, code_bits, problem.cols, kChunk);
  const bool whole = whole_codes && is_whole(problem.x, bits, problem.cols, kChunk) &&
                     is_whole(problem.grad, bits, problem.cols, kChunk);
  const bool wants_rows = problem.by_rows.q.data != nullptr;
  const int most_lanes =
      whole && !wants_rows && fusion == Fusion::none ? Tuning::kMxColumnLanes : Tuning::kMxLanes;
  // Equal tiles waste the fewest lanes.
  const int64_t across = ceil_div(problem.cols, most_lanes * kChunk);
  const int unit = wants_rows || across > 1 ? kBlockLanes : 1;
  const int lanes = static_cast<int>(ceil_div(problem.cols, across * unit * kChunk)) * unit;
  const int bands = most_lanes / lanes;
  const LaunchShape shape{ceil_div(problem.rows, bands * kMxBlock) * across,
                          static_cast<int>(ceil_div(bands * kRuns * lanes, kMinWarpSize)) * kMinWarpSize};
  const auto output = [&](const MxQuantizer& axis) {
    return TileOutput(axis.q, code_bits, problem.cols, lanes * kChunk, shape.threads, whole_codes);
  };
  const Tiling tiling{
      problem,
      lanes,
      bands,
      across,
      output(problem.by_rows),
      output(problem.by_cols),
      band_lookahead(problem.x, problem.rows, row_bytes(problem.cols, bits), bands * kMxBlock, shape.blocks)};
  return with_wide_codec(dtype, [&]<class Input>(Input) {
    const auto with = [&]<Fusion Fused>() {
      return whole ? launch<tiles<Input, Fused, true>>(shape, stream, tiling)
                   : launch<tiles<Input, Fused, false>>(shape, stream, tiling);
    };
    if (fusion == Fusion::none) return with.template operator()<Fusion::none>();
    return fusion == Fusion::forward ? with.template operator()<Fusion::forward>()
                                     : with.template operator()<Fusion::backward>();
  });
}

}  // namespace lb::ops::mx_quantize
