// dynamic_quantize for its most common call: bf16 to int8 by the default recipe, in whole, aligned strips. A
// code takes one multiply-add here, and is still that of the exact division.
#include "kernels/common/strip.h"
#include "kernels/dynamic/dynamic_share.h"
#include "lastbit/device/approximate.h"
#include "lastbit/device/team_max.h"

namespace lb::ops::dynamic_quantize {

// An m for which v * m, unrounded, rounds to the same integer as fl(v / scale), for each bf16 v up to amax.
//
// With so few bits in v and amax, 127 v / amax is either a tie or 2^-16 of itself away from one. As 127 is
// prime, a tie needs a scale that is a power of two, which makes everything exact, or v = amax / 2. So m need
// only be near 1 / scale, on the side that takes amax / 2 where the division does.
LB_DEVICE float int8_multiplier(float amax, float scale) {
  const float excess = fmaf(scale, 127, -amax);
  // amax / 2 / scale falls short of 63.5 by excess / 2 / scale. Up to half an ulp of that is rounded away.
  const float nudge = excess == 0 ? 0 : excess <= scale * 0x1p-18F ? 0x1p-20F : -0x1p-20F;
  const float reciprocal = exact_reciprocal(scale);
  return fmaf(reciprocal, nudge, reciprocal);
}

LB_DEVICE Packed<8> int8_codes(const Packed<16>& chunk, float multiplier) {
  Floats values;
  Bf16{}.unpack(chunk, values);
  // The sum's last bit is worth 1, so its low byte is the code.
  const auto code = [&](int i) { return bits_of(fmaf(values[i], multiplier, 0x1.8p23F)); };
  const auto pair = [&](int i) { return __byte_perm(code(i), code(i + 1), 0x40); };
  return {{__byte_perm(pair(0), pair(2), 0x5410), __byte_perm(pair(4), pair(6), 0x5410)}};
}

// A block takes a group, and a thread takes a strip. On an H200, two strips lose more than a point of copy.
__global__ void __launch_bounds__(TileShape::kMaxThreads, 4) int8_rows(GroupRows groups) {
  await_earlier_kernels();
  const uint32_t col = threadIdx.x * kStrip;
  const bool has_strip = col < static_cast<uint32_t>(groups.cols);
  const uint8_t* x = groups.x.at<16>(blockIdx.x, col);
  Packed<16> chunks[2] = {};
  if (has_strip) {
    chunks[0] = detail::load_vectors<16>(x);
    chunks[1] = detail::load_vectors<16>(x + 2 * kChunk);
  }
  const uint32_t amax = team_max(largest_magnitude<Bf16>(chunks, false), 0, blockDim.x);
  if (!has_strip) return;

  uint8_t* q = groups.q.at<8>(blockIdx.x, col);
  float scale = 0;
  if (amax >= bits_of(0x1p-70F) && amax <= bits_of(0x1p120F)) {
    scale = divide_by_reciprocal(float_of(amax), 127, 1.0F / 127);
    const float multiplier = int8_multiplier(float_of(amax), scale);
    store_whole_strip<8>(q, {{int8_codes(chunks[0], multiplier), int8_codes(chunks[1], multiplier)}});
  } else {
    const DynamicScaler scaler = groups.scaler.as_default_int8();
    const GroupScale extreme = scaler.scale(amax);
    scale = extreme.scale;
#pragma unroll 1
    for (int at = 0; at < kStrip; at += kChunk) {
      Floats values;
      Bf16{}.unpack(detail::load_vectors<16>(x + 2 * at), values);
      detail::store_vectors(q + at, scaler.quantize(values, extreme));
    }
  }
  if (col == 0) detail::write(groups.scales.at<32>(blockIdx.x, 0), scale);
}

// Narrower groups should share a block, and wider ones leave too few blocks to a multiprocessor.
bool suits_int8_rows(const GroupRows& groups, lb_format dtype) {
  return dtype == LB_BF16 && groups.scaler.is_default_int8() &&
         groups.cols > TileShape::kWidestWarp * kStrip && groups.cols <= TileShape::kMaxThreads * kStrip;
}

lb_status launch_int8_rows(const GroupRows& groups, lb_stream stream) {
  const auto threads = static_cast<int>(TileShape::fit_warps(groups.cols / kStrip));
  return launch<int8_rows>({groups.count, threads}, stream, groups);
}

}  // namespace lb::ops::dynamic_quantize
