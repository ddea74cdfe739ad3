// docs/reference/ops/softmax.md, "Backward". The sum of P * g is taken in fixed point, under its largest
// term.
#include "kernels/rows/row_launch.h"
#include "lastbit/device/team_max.h"
#include "lastbit/kernels/softmax.h"

namespace lb::ops::softmax_backward {

using namespace row_passes;

struct Problem {
  RowGrid grid;
  WideInput y;
  WideInput dy;
  WideOutput dx;
  InputRows dp_sum;
  float scale;
  float rescale;
};

// The power of two that the sum counts in: 2^-42 of the peak's binade, and at least the smallest normal f32.
LB_DEVICE uint32_t unit_bits(float peak) {
  return (greater<uint32_t>(bits_of(peak) >> 23, kTermBits) - (kTermBits - 1)) << 23;
}

template <class Index>
class Row {
 public:
  static constexpr int kChunks = 2;
  using Place = TilePlace<kChunks, Index>;

  struct Tile {
    Place place;
    TileBits inside;
    Floats values[2][kChunks];

    LB_DEVICE float p(int at) const { return fabsf(values[0][at / kChunk][at % kChunk]); }
    LB_DEVICE float g(int at) const { return values[1][at / kChunk][at % kChunk]; }
  };

  LB_DEVICE Row(const Problem& problem, int64_t line) : problem_(problem), line_(line) {}

  LB_HOST_DEVICE static bool reduces(const Problem& problem) { return problem.dp_sum.data == nullptr; }

  LB_DEVICE int lead() const { return problem_.y.lead(line_); }

  LB_DEVICE Tile load(Place place, bool exists) const {
    const auto cols = static_cast<Index>(problem_.grid.cols);
    const uint8_t* y = problem_.y.at(line_, place.col);
    const uint8_t* dy = problem_.dy.at(line_, place.col);
    Tile tile{place, Place::kAll};
    if (exists && place.span_is_between(0, cols) && is_aligned(dy)) {
      load_tiles<true>(problem_.y.format, {y, dy}, place.stride, Place::kAll, true, tile.values);
    } else {
      tile.inside = exists ? place.between(0, cols) : 0;
      const bool whole_chunks = problem_.grid.is_inner(line_) || tile.inside == Place::kAll;
      load_tiles<false>(problem_.y.format, {y, dy}, place.stride, tile.inside, whole_chunks, tile.values);
      fill_tile(tile.values[0], ~tile.inside, 0);
    }
#pragma unroll
    for (int at = 0; at < kElements; ++at) {
      float& g = tile.values[1][at / kChunk][at % kChunk];
      g = tile.values[0][at / kChunk][at % kChunk] > 0 ? g * problem_.rescale : 0;
    }
    return tile;
  }

  LB_DEVICE void prefetch_ahead(int thread) const {
    const int col = thread * kElements;
    if (col >= problem_.grid.cols) return;
    prefetch(problem_.y.at(line_ + problem_.grid.lines_ahead, col));
    prefetch(problem_.dy.at(line_ + problem_.grid.lines_ahead, col));
  }

  LB_DEVICE float peak(const Tile& tile) const {
    float peak = 0;
#pragma unroll
    for (int at = 0; at < kElements; ++at) peak = max_magnitude(peak, tile.p(at) * tile.g(at));
    return peak;
  }

  LB_DEVICE long long terms(const Tile& tile, float peak) const {
    if (magnitude_bits(peak) >= kInfBits) return 0;
    const float per_unit = float_of((254U << 23) - unit_bits(peak));
    long long sum = 0;
#pragma unroll
    for (int at = 0; at < kElements; ++at) sum += static_cast<long long>(tile.p(at) * tile.g(at) * per_unit);
    return sum;
  }

  LB_DEVICE void finish(const Tile& tile, float peak, float total) const {
    const float d = !reduces(problem_) ? detail::read<float>(problem_.grid.for_line(problem_.dp_sum, line_))
                    : magnitude_bits(peak) < kInfBits ? total * float_of(unit_bits(peak))
                                                      : float_of(kNanBits);
    const auto gradient = [&](int chunk, Floats& dx) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        const int at = chunk * kChunk + i;
        dx[i] = tile.p(at) == 0 ? 0 : tile.p(at) * (tile.g(at) - d) * problem_.scale;
      }
    };
    uint8_t* to = problem_.dx.at(line_, tile.place.col);
    if (tile.inside == Place::kAll && is_aligned(to)) {
      store_whole_tile<kChunks>(problem_.dx.format, to, tile.place.stride, gradient);
    } else {
      store_tile<kChunks>(problem_.dx.format, to, tile.place.stride, tile.inside, gradient);
    }
  }

  LB_DEVICE void finish_row(float /*peak*/, float /*total*/) const {}

 private:
  static constexpr int kElements = kChunks * kChunk;

  const Problem& problem_;
  int64_t line_;
};

__global__ void __launch_bounds__(kShortRowThreads) short_rows(Problem problem, int log2_lanes) {
  await_earlier_kernels();
  in_lanes<Row<int>>(problem, log2_lanes);
}

__global__ void __launch_bounds__(kMaxThreads) medium_rows(Problem problem) {
  await_earlier_kernels();
  in_block<Row<int>>(problem);
}

// Longer rows gain more from the prefetches of medium_rows. On an H200, 4096x8192 has 94% of copy there.
constexpr int kWholeRowThreads = 256;

// g of a chunk, still to be rescaled.
template <class Codec>
LB_DEVICE void unpack_kept(const Packed<16>& y, Packed<16> dy, Floats& g) {
#if LB_PTX_ARCH >= 900
#pragma unroll
  for (int i = 0; i < Packed<16>::kWords; ++i) {
    uint32_t kept;
    if constexpr (std::is_same_v<Codec, Bf16>) {
      asm("set.gt.u32.bf16x2 %0, %1, %2;" : "=r"(kept) : "r"(y.word[i]), "r"(0));
    } else {
      asm("set.gt.u32.f16x2 %0, %1, %2;" : "=r"(kept) : "r"(y.word[i]), "r"(0));
    }
    dy.word[i] &= kept;
  }
  Codec{}.unpack(dy, g);
#else
  Floats signed_p;
  Codec{}.unpack(y, signed_p);
  Codec{}.unpack(dy, g);
#pragma unroll
  for (int i = 0; i < kChunk; ++i) g[i] = signed_p[i] > 0 ? g[i] : 0;
#endif
}

// Takes a value that each 32 lanes share, and gives lane i that of the i-th 32, or of the last. A kernel may
// call it once for each type.
template <class Value>
LB_DEVICE Value from_each_warp(Value value) {
  __shared__ Value of_warp[kWholeRowThreads / kMinWarpSize];
  const uint32_t lane = threadIdx.x % kMinWarpSize;
  if (lane == 0) of_warp[threadIdx.x / kMinWarpSize] = value;
  __syncthreads();
  return of_warp[lesser<uint32_t>(lane, blockDim.x / kMinWarpSize - 1)];
}

// Of sums of 16 terms. They go in two pieces of 24 bits, which 256 threads cannot carry out of 32.
LB_DEVICE float total_of_block(long long sum) {
  const uint2 pieces = from_each_warp(make_uint2(sum_32_lanes(static_cast<uint32_t>(sum) & 0xFFFFFFU),
                                                 sum_32_lanes(static_cast<uint32_t>(sum >> 24))));
  const bool counts = threadIdx.x % kMinWarpSize < blockDim.x / kMinWarpSize;
  const auto high = static_cast<int>(sum_32_lanes(counts ? pieces.y : 0));
  return static_cast<float>(high * (1LL << 24) + sum_32_lanes(counts ? pieces.x : 0));
}

// medium_rows for whole, aligned chunks of 16-bit elements, with no dp_sum. The time between a block's loads
// and its stores is what keeps it from memory speed, so this leaves out every instruction that it can.
template <class Codec, bool Scaled>
__global__ void __launch_bounds__(kWholeRowThreads, 4) whole_rows(Problem problem) {
  await_earlier_kernels();
  constexpr int kChunks = Row<int>::kChunks;
  const auto place = place_in_block<Row<int>>(0);
  const auto has = [&](int chunk) {
    return place.col + chunk * place.stride < static_cast<int>(problem.grid.cols);
  };
  const uint8_t* const y_at = problem.y.rows.at<16>(blockIdx.x, place.col);
  const uint8_t* const dy_at = problem.dy.rows.at<16>(blockIdx.x, place.col);
  uint8_t* const dx_at = problem.dx.rows.at<16>(blockIdx.x, place.col);
  const int step = 2 * place.stride;
  Packed<16> y[kChunks] = {};
  Packed<16> dy[kChunks] = {};
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    if (has(chunk)) y[chunk] = detail::load_vectors<16>(y_at + chunk * step);
    if (has(chunk)) dy[chunk] = detail::load_vectors<16>(dy_at + chunk * step);
  }
  Floats p[kChunks];
  Floats g[kChunks];
  float peak = 0;
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    Codec{}.unpack(y[chunk], p[chunk]);
    unpack_kept<Codec>(y[chunk], dy[chunk], g[chunk]);
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      p[chunk][i] = fabsf(p[chunk][i]);
      if (Scaled) g[chunk][i] *= problem.rescale;
      peak = max_magnitude(peak, p[chunk][i] * g[chunk][i]);
    }
  }
  peak = float_of(lanes_max(from_each_warp(lanes_max(magnitude_bits(peak), kMinWarpSize)), kMinWarpSize));

  float d = float_of(kNanBits);
  if (bits_of(peak) < kInfBits) {
    const float per_unit = float_of((254U << 23) - unit_bits(peak));
    long long sum = 0;
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) sum += static_cast<long long>(p[chunk][i] * g[chunk][i] * per_unit);
    }
    d = total_of_block(sum) * float_of(unit_bits(peak));
  }

  const auto store = [&](const auto& gradient) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      Floats dx;
#pragma unroll
      for (int i = 0; i < kChunk; ++i)
        dx[i] = gradient(p[chunk][i], g[chunk][i] - d) * (Scaled ? problem.scale : 1);
      if (has(chunk)) detail::store_vectors(dx_at + chunk * step, Codec{}.pack(dx));
    }
  };
  if (d != 0 && magnitude_bits(d) < kInfBits) {
    // Then g - D is never -0, and is finite where P is 0. So adding +0 changes only those products.
    store([](float p, float difference) { return fmaf(p, difference, 0); });
  } else {
    store([](float p, float difference) { return p == 0 ? 0 : p * difference; });
  }
}

__global__ void __launch_bounds__(kSweepThreads, 2)
    long_rows(Problem problem, Sweep sweep, Divider by_blocks) {
  await_earlier_kernels();
  in_sweeps<Row<int64_t>>(problem, sweep, by_blocks);
}

lb_status run(const lb_softmax_backward_args* given, lb_stream stream) {
  ArgumentCheck check("lb_softmax_backward");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check_shared_arguments(check, *args);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int64_t lines = args->batch * args->rows;
  const int64_t cols = args->cols;
  const int bits = storage_bits(args->dtype);
  const WideInput y{check.input("y", args->y, lines, cols, bits), args->dtype};
  const WideInput dy{check.input("dy", args->dy, lines, cols, bits), args->dtype};
  const WideOutput dx{check.output("dx", args->dx, lines, cols, bits), args->dtype};
  const InputRows dp_sum = args->dp_sum.data == nullptr
                               ? InputRows{}
                               : check.input("dp_sum", args->dp_sum, args->batch, args->rows, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (lines == 0 || cols == 0) return LB_OK;

  const Problem problem{
      .grid = make_grid(*args, {y, dy}),
      .y = y,
      .dy = dy,
      .dx = dx,
      .dp_sum = dp_sum,
      .scale = args->scale == 0 ? 1 : args->scale,
      .rescale = 1 / (1 - args->dropout),
  };
  const int64_t warps = ceil_div(cols, kMinWarpSize * Row<int>::kChunks * kChunk);
  if (bits == 16 && warps > 1 && warps * kMinWarpSize <= kWholeRowThreads && cols % kChunk == 0 &&
      dp_sum.data == nullptr && y.rows.start_on(16) && dy.rows.start_on(16) && dx.rows.start_on(16)) {
    const LaunchShape shape{lines, static_cast<int>(warps * kMinWarpSize)};
    if (args->dtype == LB_F16) return launch<whole_rows<F16, true>>(shape, stream, problem);
    return problem.scale != 1 || problem.rescale != 1
               ? launch<whole_rows<Bf16, true>>(shape, stream, problem)
               : launch<whole_rows<Bf16, false>>(shape, stream, problem);
  }
  return launch_rows<Row<int>, short_rows, medium_rows, long_rows>(problem, y.largest_lead(), args->scratch,
                                                                   stream);
}

}  // namespace lb::ops::softmax_backward

lb_status lb_softmax_backward(const lb_softmax_backward_args* args, lb_stream stream) {
  return lb::ops::softmax_backward::run(args, stream);
}

size_t lb_softmax_backward_scratch_bytes(const lb_softmax_backward_args* args) {
  const auto read = lb::ArgumentCheck("lb_softmax_backward_scratch_bytes").read(args);
  return read ? lb::row_passes::scratch_bytes(read->batch, read->rows, read->cols) : 0;
}
