// dynamic_quantize for common calls. Every group is a run of whole, aligned strips of 16-bit
// elements, so a thread finds its own with one product, and nothing needs a test of alignment.
#include "kernels/common/strip.h"
#include "kernels/dynamic/dynamic_share.h"
#include "lastbit/device/team_max.h"

namespace lb::ops::dynamic_quantize {

// For a thread. On an H200, int8 rows of 7,168 reach 91% of copy with 1, 97% with 2 and 96% with 4.
constexpr int kStrips = 2;

// A team has at most 2^log2_size threads, and exactly so many if it shares its block.
struct StripTeams {
  int size;
  int log2_size;
  int per_block;
};

template <class Input>
__global__ void __launch_bounds__(TileShape::kMaxThreads, 3) in_strips(StripTeams teams, GroupRows groups) {
  await_earlier_kernels();
  const uint32_t team = threadIdx.x >> teams.log2_size;
  const uint32_t first = team << teams.log2_size;
  const uint32_t group = blockIdx.x * teams.per_block + team;
  const auto col = static_cast<int>(threadIdx.x - first) * kStrip;
  const int step = teams.size * kStrip;
  const int cols_left = group < groups.count ? groups.cols - col : 0;

  const uint8_t* x = groups.x.at<16>(group, col);
  Packed<16> chunks[2 * kStrips] = {};
#pragma unroll
  for (int i = 0; i < 2 * kStrips; ++i) {
    if (i / 2 * step < cols_left)
      chunks[i] = detail::load_vectors<16>(x + 2 * (i / 2 * step + i % 2 * kChunk));
  }
  const DynamicScaler& scaler = groups.scaler;
  const uint32_t amax = largest_magnitude<Input>(chunks, scaler.skips_nan());
  const GroupScale scale = scaler.scale(team_max(amax, first, teams.size));
  if (col == 0 && cols_left > 0) scaler.store_scale(groups.scales.at<8>(group, 0), 0, scale);

  uint8_t* q = groups.q.at<8>(group, col);
  const auto codes = [&](const Packed<16>& chunk) {
    Floats values;
    Input{}.unpack(chunk, values);
    return scaler.quantize(values, scale);
  };
  if (scale.ordinary()) {
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      if (i * step < cols_left)
        store_whole_strip<8>(q + i * step, {{codes(chunks[2 * i]), codes(chunks[2 * i + 1])}});
    }
    return;
  }
  // True divisions take much code and many registers, so this loop stays rolled, and reads x again.
#pragma unroll 1
  for (int at = 0; at < cols_left; at += at % kStrip == 0 ? kChunk : step - kChunk)
    detail::store_vectors(q + at, codes(detail::load_vectors<16>(x + 2 * at)));
}

bool suits_strips(int64_t groups, int64_t cols) {
  return groups <= INT32_MAX && cols > 0 && cols % kStrip == 0 &&
         cols <= TileShape::kMaxThreads * kStrips * kStrip;
}

lb_status launch_strips(const GroupRows& groups, lb_format dtype, lb_stream stream) {
  const auto size = static_cast<int>(TileShape::fit_warps(ceil_div(groups.cols, kStrips * kStrip)));
  const StripTeams teams{size, static_cast<int>(std::bit_width(size - 1U)),
                         greater(TileShape::kLeastThreads / size, 1)};
  const LaunchShape shape{ceil_div(groups.count, teams.per_block), size * teams.per_block};
  return dtype == LB_F16 ? launch<in_strips<F16>>(shape, stream, teams, groups)
                         : launch<in_strips<Bf16>>(shape, stream, teams, groups);
}

}  // namespace lb::ops::dynamic_quantize
