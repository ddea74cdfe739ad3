// Groups that a block or a cluster can take are read once. Larger ones are read by two launches, and their
// maxima pass through scratch space.
#include "kernels/dynamic/dynamic_quantize_tiles.h"

#include "kernels/quantize/columns.h"

namespace lb::ops::dynamic_quantize {

constexpr int kTileThreads = 256;

enum class Pass { both, maxima, codes };

__global__ void __launch_bounds__(kTileThreads)
    clear_maxima(uint32_t* maxima, int64_t count, bool admits_next) {
  await_earlier_kernels();
  if (admits_next) admit_next_kernel();
  const int64_t index = int64_t{blockIdx.x} * kTileThreads + threadIdx.x;
  if (index < count) maxima[index] = 0;
}

LB_DEVICE float smoothing_factor(const TileCall& call, int64_t col) {
  if (call.smooth_type == LB_F32) return detail::read<float>(call.smooth + 4 * col);
  const uint32_t code = detail::read_unit<2>(call.smooth + 2 * col);
  return call.smooth_type == LB_BF16 ? float_of(code << 16) : from_f16(code);
}

template <class Input, GroupCols Cols, bool Whole>
__global__ void __launch_bounds__(kTileThreads, Cols == GroupCols::any ? 2 : 3)
    tiles(TileCall call, ColumnTiling tiling, int64_t groups_across, Pass pass) {
  await_earlier_kernels();
  using Block = ColumnBlock<Input, DynamicQuantizer, Cols, Whole>;
  using Slot = typename Block::Slot;
  if (tiling.cluster > 1) cluster::open();
  const DynamicQuantizer& quantizer = call.quantizer;
  // A second read goes backwards, since the cache still holds what was read last.
  const Block block(tiling, quantizer, pass == Pass::codes ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  const auto smooth = [&](int col) { return block.more() + ColumnTiling::padded(col); };
  const auto in_scratch = [&](const Slot& slot) {
    return call.scratch + slot.down * groups_across + slot.across;
  };

  const auto prepare = [&] {
    if (pass == Pass::codes) {
      block.each_slot([&](const Slot& slot) { slot.amax = slot.exists ? *in_scratch(slot) : 0; });
    } else {
      block.clear_maxima();
    }
    if (call.smooth == nullptr) return;
#pragma unroll 1
    for (int col = threadIdx.x; col < tiling.lanes * Block::kWidth; col += blockDim.x)
      *smooth(col) = col < block.cols.count ? smoothing_factor(call, block.cols.first + col) : 1;
  };
  // Rounding keeps the order of magnitudes, so a column's largest product is that of its largest element.
  const auto weigh = [&](Floats& maxima, int col) {
    if (call.smooth == nullptr) return;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      maxima[i] = float_of(magnitude_bits(maxima[i] * smooth(col)[i]));
      if (quantizer.skips_nan() && bits_of(maxima[i]) > kInfBits) maxima[i] = 0;
    }
  };
  const auto finish = [&](const Slot& slot) {
    const bool leads = block.rows.part + block.cols.part == 0;
    if (!slot.exists) {
      slot.factor = {1, 1};
    } else if (pass == Pass::maxima) {
      atomicMax(in_scratch(slot), slot.amax);
    } else {
      slot.factor = quantizer.scale(block.joint_amax(slot), slot.down, slot.across, leads);
    }
  };
  const auto encode = [&](const auto& piece, const ChunkPlace& place, const auto& scale_of) {
    Floats values[Block::kChunks];
    unpack_chunks(Input{}, piece.chunk, values);
    if (call.smooth != nullptr) {
      each_value(values, [&](float& value, int i) {
        value *= smooth(block.lane * Block::kWidth)[ColumnTiling::padded(i)];
      });
    }
    Piece<32, Block::kWidth> products;
    pack_chunks(F32{}, values, products.chunk);
    store_codes<F32, Whole>(quantizer, products, place, scale_of);
  };

  // Down the region for the maxima, and back up for the codes. The last tile is loaded once.
  const int last = tiling.tiles - 1;
  const int first_turn = pass == Pass::codes ? last : 0;
#pragma unroll 1
  for (int turn = first_turn;; ++turn) {
    const int top = lesser(turn, 2 * last - turn) * tiling.tile_rows;
    block.load(call.x, top, [&] {
      if (turn == first_turn) prepare();
    });
    __syncthreads();
    if (turn <= last && pass != Pass::codes) {
      block.raise_maxima(top, weigh);
      __syncthreads();
    }
    if (turn < last) continue;
    if (turn == last) {
      block.share_maxima();
      block.each_slot(finish);
      if (pass == Pass::maxima) return;
      __syncthreads();
    }
    block.each_piece(top, encode);
    if (top == 0) return;
    __syncthreads();
  }
}

LaunchShape shape_of(const ColumnTiling& tiling, bool smooth) {
  return tiling.shape(sizeof(GroupScale), smooth ? ColumnTiling::padded(tiling.lanes * tiling.width) : 0);
}

// Where slots take too much memory, it tries a smaller cluster, and then a smaller block.
ColumnTiling plan_tiles(lb_shape matrix, lb_shape group, int bits, int most_cluster) {
  constexpr int kMostSharedBytes = (48 << 10) - 64;  // More would need leave from the driver.
  ColumnPlanner planner{matrix,
                        group,
                        ColumnTiling::kPieceBits / bits,
                        Tuning::kTilePieces / Tuning::kTileSteps,
                        Tuning::kTileSteps,
                        most_cluster};
  for (;;) {
    const ColumnTiling tiling = planner.plan();
    if (shape_of(tiling, true).shared_bytes <= kMostSharedBytes) return tiling;
    (tiling.cluster > 1 ? planner.most_cluster : planner.steps > 2 ? planner.steps : planner.threads) /= 2;
  }
}

template <auto Kernel>
lb_status launch_passes(const TileCall& call, const ColumnTiling& tiling, lb_stream stream) {
  const LaunchShape shape = shape_of(tiling, call.smooth != nullptr);
  if (!fits_a_grid(shape)) return LB_INVALID_ARGUMENT;
  const int64_t across = ceil_div(call.matrix.cols, call.group.cols);
  const auto start = [&](Pass pass) { return launch<Kernel>(shape, stream, call, tiling, across, pass); };
  if (!tiling.reads_twice()) {
    const bool fits =
        tiling.cluster == 1 || tiling.cluster <= cluster::most_blocks<Kernel>(shape.threads, stream, true);
    return fits ? start(Pass::both) : kClusterRefused;
  }
  const int64_t groups = ceil_div(call.matrix.rows, call.group.rows) * across;
  const LaunchShape clearing{ceil_div(groups, kTileThreads), kTileThreads};
  lb_status status =
      launch<clear_maxima>(clearing, stream, call.scratch, groups, admits_next_kernel(clearing));
  if (status == LB_OK) status = start(Pass::maxima);
  return status == LB_OK ? start(Pass::codes) : status;
}

size_t tile_scratch_bytes(lb_shape matrix, lb_shape group) {
  if (!plan_tiles(matrix, group, 16, 1).reads_twice() && !plan_tiles(matrix, group, 32, 1).reads_twice())
    return 0;
  return sizeof(uint32_t) * ceil_div(matrix.rows, group.rows) * ceil_div(matrix.cols, group.cols);
}

lb_status launch_tiles(const TileCall& call, lb_stream stream) {
  const int bits = storage_bits(call.dtype);
  lb_status status = kClusterRefused;
  for (int most_cluster = Tuning::kMostTileCluster; status == kClusterRefused;) {
    const ColumnTiling tiling = plan_tiles(call.matrix, call.group, bits, most_cluster);
    const bool whole =
        tiling.is_whole(call.x, bits) && tiling.is_whole(call.quantizer.q, call.quantizer.code_bits());
    const bool chunks = call.group.cols % kChunk == 0 || tiling.across.groups == 1;
    status = with_wide_codec(call.dtype, [&]<class Input>(Input) {
      const auto with = [&]<GroupCols Cols>() {
        return whole ? launch_passes<tiles<Input, Cols, true>>(call, tiling, stream)
                     : launch_passes<tiles<Input, Cols, false>>(call, tiling, stream);
      };
      return chunks ? with.template operator()<GroupCols::whole_chunks>()
                    : with.template operator()<GroupCols::any>();
    });
    most_cluster = tiling.cluster / 2;
  }
  return status;
}

}  // namespace lb::ops::dynamic_quantize
