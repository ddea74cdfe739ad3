// The maximum, the exponential and the logarithm of docs/reference/ops/softmax.md, "The exact recipe".
#pragma once

#include <type_traits>

#include "kernels/softmax/passes.h"
#include "lastbit/device/approximate.h"

namespace lb::ops::softmax {

inline constexpr float kTermScale = static_cast<float>(int64_t{1} << softmax_passes::kTermBits);
// A term of 2^-160 is still a normal f32 once scaled, and gives a probability of exactly 0.
inline constexpr float kLowestExponent = -160;

// The largest of a member's scores, or a NaN if there is one. From sm_80 an instruction compares pairs of
// 16-bit codes.
template <class Codec>
class RunningPeak {
 public:
  static constexpr uint32_t kMinusInfPair = std::is_same_v<Codec, Bf16> ? 0xFF80FF80 : 0xFC00FC00;

  // `scores` are what `codes` stand for.
  template <int Width>
  LB_DEVICE void add([[maybe_unused]] const Packed<Codec::kBits>& codes, const Floats& scores) {
#if LB_PTX_ARCH >= 800
    if constexpr (Codec::kBits == 16 && Width == kChunk) {
#pragma unroll
      for (const uint32_t pair : codes.word) {
        if constexpr (std::is_same_v<Codec, Bf16>) {
          asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(pair_) : "r"(pair));
        } else {
          asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(pair_) : "r"(pair));
        }
      }
    } else
#endif
    {
#pragma unroll
      for (int i = 0; i < Width; ++i) peak_ = max_or_nan(peak_, scores[i]);
    }
  }

  LB_DEVICE float value() const {
    if constexpr (Codec::kBits == 32) return peak_;
    Floats pair;
    Codec{}.unpack({{pair_}}, pair);
    return max_or_nan(peak_, max_or_nan(pair[0], pair[1]));
  }

 private:
  float peak_ = minus_inf();
  uint32_t pair_ = kMinusInfPair;
};

// Whether the row with this peak is neither empty nor poisoned.
LB_DEVICE bool is_ordinary(float peak) { return magnitude_bits(peak) < kInfBits; }

// 2^(d * c) * kTermScale, for d * c from about kLowestExponent to 0.
LB_DEVICE float exact_term(float d, float c) {
  constexpr float kRounder = 0x1.8p23F;  // Its last bit is worth 1, so adding it rounds to an integer.
  const float rounded = fmaf(d, c, kRounder);
  const float f = fmaf(d, c, kRounder - rounded);
  float power = 0x1.5bd97ap-10F * kTermScale;
  power = fmaf(power, f, 0x1.3ce8b2p-7F * kTermScale);
  power = fmaf(power, f, 0x1.c6b6dap-5F * kTermScale);
  power = fmaf(power, f, 0x1.ebf9c2p-3F * kTermScale);
  power = fmaf(power, f, 0x1.62e42ap-1F * kTermScale);
  power = fmaf(power, f, kTermScale);
  return float_of(bits_of(power) + (bits_of(rounded) << 23));
}

LB_DEVICE float fast_term(float d, float c) { return approximate_exp2(d * c) * kTermScale; }

// ln(total / kTermScale), for a total of at least kTermScale.
LB_DEVICE float log_of_total(float total) {
  const uint32_t field = (bits_of(total) + 0x400000U) >> 23;
  const float w = float_of(bits_of(total) - ((field - 127) << 23));
  const float z = (w - 1) / (w + 1);
  const float square = z * z;
  float series = fmaf(2.0F / 9, square, 2.0F / 7);
  series = fmaf(series, square, 2.0F / 5);
  series = fmaf(series, square, 2.0F / 3);
  series = fmaf(series, square, 2);
  return fmaf(static_cast<float>(static_cast<int>(field) - 127 - softmax_passes::kTermBits), 0.693147182F,
              z * series);
}

}  // namespace lb::ops::softmax
