// The steps between an attention kernel's two matrix products, on a thread's share of a tile.
// See docs/guides/library.md.
#pragma once

#include "lastbit/device/approximate.h"
#include "lastbit/device/attention_tile.h"
#include "lastbit/device/convert.h"
#include "lastbit/device/philox.h"

namespace lb::attention {

// exp(scale * (score - max)), for a positive scale. Subtracting first gives the maximum exactly 1, and cannot
// overflow upwards as score * c - max * c does. A maximum of -Inf, as of an empty row, counts as 0.
LB_DEVICE float weight(float score, float max, float scale) {
  return exp2f((score - (max == minus_inf() ? 0 : max)) * (scale * kLog2E));
}

template <int Rows, int Cols>
LB_DEVICE void exp2_by_row(float (&tile)[Rows][Cols], const float (&max)[Rows], float scale) {
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
#pragma unroll
    for (float& score : tile[r]) score = weight(score, max[r], scale);
  }
}

// For a transposed tile, whose columns are the queries.
template <int Rows, int Cols>
LB_DEVICE void exp2_by_column(float (&tile)[Rows][Cols], const float (&max)[Cols], float scale) {
#pragma unroll
  for (auto& row : tile) {
#pragma unroll
    for (int c = 0; c < Cols; ++c) row[c] = weight(row[c], max[c], scale);
  }
}

// Multiplies each row by factor / sum, or by `factor` alone if its sum is 0 or NaN. So an empty row stays
// zero.
template <int Rows, int Cols>
LB_DEVICE void normalise(float (&tile)[Rows][Cols], const float (&sum)[Rows], float factor = 1) {
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    const float multiplier = sum[r] > 0 ? factor / sum[r] : factor;
#pragma unroll
    for (float& value : tile[r]) value *= multiplier;
  }
}

// The maximum and the sum of weights of a thread's rows, over the tiles so far. `across` is an AcrossLanes or
// an AcrossWarps.
template <int Rows>
struct RunningRows {
  float scale;
  float max[Rows];
  float sum[Rows];  // Only this thread's share, until finish().

  LB_DEVICE explicit RunningRows(float score_scale) : scale(score_scale), sum{} {
#pragma unroll
    for (float& value : max) value = minus_inf();
  }

  // Turns masked scores into weights against the new maximum, and rescales `output` from the old one to it.
  template <int Cols, int OutputCols, class Across>
  LB_DEVICE void add(float (&tile)[Rows][Cols], float (&output)[Rows][OutputCols], const Across& across) {
    float old_max[Rows];
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      old_max[r] = max[r];
#pragma unroll
      for (const float score : tile[r]) max[r] = fmaxf(max[r], score);
    }
    across.reduce(max, [](float a, float b) { return fmaxf(a, b); });
    exp2_by_row(tile, max, scale);
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const float shrink = weight(old_max[r], max[r], scale);
#pragma unroll
      for (float& value : output[r]) value *= shrink;
      sum[r] *= shrink;
#pragma unroll
      for (const float value : tile[r]) sum[r] += value;
    }
  }

  // Call it once, after the last tile.
  template <class Across>
  LB_DEVICE void finish(const Across& across) {
    across.reduce(sum, [](float a, float b) { return a + b; });
  }

  // ln of the sum of exp(scale * score): -Inf for an empty row.
  LB_DEVICE float lse(int r) const { return fmaf(max[r], scale, logf(sum[r])); }
};

// `kept(r, c)` says whether the thread's element stays, as KeptChunks and KeptFragments do.
template <int Rows, int Cols, class Kept>
LB_DEVICE void drop_to_zero(float (&weights)[Rows][Cols], const Kept& kept) {
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
#pragma unroll
    for (int c = 0; c < Cols; ++c) weights[r][c] = kept(r, c) ? weights[r][c] : 0;
  }
}

// The sign bit becomes the mask: set just where an element is dropped, zeros and NaNs too.
template <int Rows, int Cols, class Kept>
LB_DEVICE void drop_into_sign(float (&weights)[Rows][Cols], const Kept& kept) {
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
#pragma unroll
    for (int c = 0; c < Cols; ++c) {
      weights[r][c] = float_of(magnitude_bits(weights[r][c]) | (kept(r, c) ? 0 : kSignBit));
    }
  }
}

// For a thread whose columns come in runs of 8: fill it from either generator of philox.h.
template <int Rows, int Cols>
struct KeptChunks {
  static_assert(Cols % 8 == 0);
  KeptChunk chunk[Rows][Cols / 8];

  LB_DEVICE bool operator()(int r, int c) const { return chunk[r][c / 8][c % 8]; }
};

// FlashAttention-2's mask for a tile at an MmaPlace, whose warp starts on a multiple of 16 rows and of 32
// columns. It uses every byte that it draws.
template <int Rows, int Cols>
class KeptFragments {
 public:
  static_assert(Rows % 2 == 0 && Cols % 8 == 0);

  LB_DEVICE KeptFragments(const Flash2Dropout& dropout, uint64_t batch, const MmaPlace& place)
      : threshold_(dropout.threshold) {
#pragma unroll
    for (int r = 0; r < Rows; r += 2) {
#pragma unroll
      for (int c = 0; c < Cols; c += 8)
        calls_[r / 2][c / 8] = dropout.fragment(batch, place.row(r), place.col(c));
    }
  }

  LB_DEVICE bool operator()(int r, int c) const {
    return (calls_[r / 2][c / 8].word[c % 8 / 2] >> (r % 2 * 16 + c % 2 * 8) & 0xFF) <= threshold_;
  }

 private:
  PhiloxWords calls_[Rows / 2][Cols / 8];
  uint32_t threshold_;
};

// The backward step: turns dP into |P| * (g - dp_sum), where g is dP * kept_factor, or 0 if P's sign bit is
// set. Where P is zero the result is +0, whatever dP holds.
template <int Rows, int Cols>
LB_DEVICE void subtract_dp_sum(float (&dp)[Rows][Cols], const float (&p)[Rows][Cols],
                               const float (&dp_sum)[Rows], float kept_factor = 1) {
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
#pragma unroll
    for (int c = 0; c < Cols; ++c) {
      const float g = (bits_of(p[r][c]) & kSignBit) != 0 ? 0 : dp[r][c] * kept_factor;
      dp[r][c] = p[r][c] == 0 ? 0 : fabsf(p[r][c]) * (g - dp_sum[r]);
    }
  }
}

// Rounds to LB_F16 or LB_BF16, two columns to a word with the even one in the low half.
template <lb_format To, int Rows, int Cols>
LB_DEVICE void pack(const float (&tile)[Rows][Cols], uint32_t (&pairs)[Rows][Cols / 2]) {
  static_assert((To == LB_F16 || To == LB_BF16) && Cols % 2 == 0);
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
#pragma unroll
    for (int c = 0; c < Cols; c += 2) {
      pairs[r][c / 2] =
          To == LB_F16 ? to_f16_pair(tile[r][c], tile[r][c + 1]) : to_bf16_pair(tile[r][c], tile[r][c + 1]);
    }
  }
}

}  // namespace lb::attention
