// A block takes 32 queries through the keys, 64 at a time. The two products are plain loops, where a real
// kernel would use matrix instructions; everything between them is lastbit's blocks.
#include "examples/attention/attention.h"
#include "lastbit/device/attention.h"

namespace example {
namespace {

namespace blocks = lb::attention;

// A thread holds 2 queries by 8 keys. A row's 64 scores lie in 4 lanes of each half of the block, so the
// layout is the same in warps of 32 and of 64.
constexpr int kThreads = 128;
constexpr int kTileQueries = 32;
constexpr int kRows = 2;
constexpr int kCols = 8;
constexpr int kLanes = 4;
constexpr int kParts = 2;
constexpr int kOutputCols = kHeadSize / (kLanes * kParts);

// Rows past the end become zeros: a weight of 0 would not cancel a NaN in V.
template <int Count>
__device__ void stage(float (&tile)[Count][kHeadSize + 1], const float* rows, int first, int end) {
  for (int i = static_cast<int>(threadIdx.x); i < Count * kHeadSize; i += kThreads) {
    const int row = first + i / kHeadSize;
    tile[i / kHeadSize][i % kHeadSize] = row < end ? rows[std::int64_t{row} * kHeadSize + i % kHeadSize] : 0;
  }
}

template <lb_format Weights>
__global__ void __launch_bounds__(kThreads)
    forward(Settings settings, Tensors tensors, lb::Flash2Dropout dropout) {
  __shared__ float q[kTileQueries][kHeadSize + 1];
  __shared__ float k[kTileKeys][kHeadSize + 1];
  __shared__ float v[kTileKeys][kHeadSize + 1];
  __shared__ std::uint32_t weights[kTileQueries][kTileKeys / 2];
  __shared__ float scratch[kTileQueries * kParts];

  const int thread = static_cast<int>(threadIdx.x);
  const blocks::AcrossWarps<kParts, kLanes> across{scratch, thread % 64 / kLanes, thread / 64};
  const int row = across.row_group * kRows;
  const int share = across.part * kLanes + thread % kLanes;
  const std::int64_t batch = blockIdx.y;
  const int first_query = static_cast<int>(blockIdx.x) * kTileQueries;
  const int length = tensors.lengths[batch];
  const blocks::Visibility visible{.length = length,
                                   .diagonal = length - settings.queries,
                                   .right = settings.causal ? 0 : blocks::Visibility::kNoLimit};

  stage(q, tensors.q + batch * settings.queries * kHeadSize, first_query, settings.queries);
  blocks::RunningRows<kRows> running(settings.scale);
  float out[kRows][kOutputCols] = {};
  for (int first_key = 0; first_key < visible.end(first_query + kTileQueries - 1); first_key += kTileKeys) {
    stage(k, tensors.k + batch * settings.keys * kHeadSize, first_key, length);
    stage(v, tensors.v + batch * settings.keys * kHeadSize, first_key, length);
    __syncthreads();

    float tile[kRows][kCols] = {};
    for (int d = 0; d < kHeadSize; ++d) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
#pragma unroll
        for (int c = 0; c < kCols; ++c) tile[r][c] = fmaf(q[row + r][d], k[share * kCols + c][d], tile[r][c]);
      }
    }

    const blocks::DensePlace place{first_query + row, first_key + share * kCols};
    blocks::mask_to_minus_inf(tile, place, visible);
    running.add(tile, out, across);
    blocks::KeptChunks<kRows, kCols> kept;
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      kept.chunk[r][0] = dropout.chunk_among_four_lanes(batch, place.row(r), place.col(0));
    blocks::drop_to_zero(tile, kept);
    std::uint32_t pairs[kRows][kCols / 2];
    blocks::pack<Weights>(tile, pairs);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < kCols / 2; ++c) weights[row + r][share * kCols / 2 + c] = pairs[r][c];
    }
    __syncthreads();

    for (int key = 0; key < kTileKeys; ++key) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const std::uint32_t code = weights[row + r][key / 2] >> (key % 2 * 16);
        const float weight = Weights == LB_BF16 ? lb::float_of(code << 16) : lb::from_f16(code);
#pragma unroll
        for (int c = 0; c < kOutputCols; ++c)
          out[r][c] = fmaf(weight, v[key][share * kOutputCols + c], out[r][c]);
      }
    }
    __syncthreads();
  }

  running.finish(across);
  blocks::normalise(out, running.sum, 1 / settings.keep);
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (first_query + row + r >= settings.queries) continue;
    const std::int64_t query = batch * settings.queries + first_query + row + r;
#pragma unroll
    for (int c = 0; c < kOutputCols; ++c)
      tensors.out[query * kHeadSize + share * kOutputCols + c] = out[r][c];
    if (share == 0) tensors.lse[query] = running.lse(r);
  }
}

}  // namespace

void launch_forward(const Settings& settings, const Tensors& tensors) {
  if (settings.batch == 0 || settings.queries == 0) return;
  const dim3 grid(static_cast<unsigned>(lb::ceil_div(settings.queries, kTileQueries)), settings.batch);
  const auto dropout = lb::Flash2Dropout::keeping(settings.keep, settings.seed, 0);
  if (settings.bf16) {
    forward<LB_BF16><<<grid, kThreads>>>(settings, tensors, dropout);
  } else {
    forward<LB_F16><<<grid, kThreads>>>(settings, tensors, dropout);
  }
}

}  // namespace example
