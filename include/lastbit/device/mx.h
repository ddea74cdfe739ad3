// The scale of an MX block, and the codes under it (docs/ops/mx.md).
#pragma once

#include <bit>

#include "lastbit/device/codec.h"
#include "lastbit/kernels/mx.h"

namespace lb {

inline constexpr int kMxBlock = 32;
inline constexpr uint32_t kPoisonedScale = 255;

class MxScaler {
 public:
  MxScaler(lb_format element, lb_scale_rule rule, lb_nonfinite nonfinite, lb_zero_scale zero_scale)
      : rceil_(rule == LB_RULE_RCEIL), skip_(nonfinite == LB_NONFINITE_SKIP) {
    const Minifloat format = minifloat(element);
    reciprocal_of_max_ = 1.0F / std::bit_cast<float>(format.f32_bits(format.max_code));
    carry_ = rule == LB_RULE_CEIL ? 0x7FFFFFU : rule == LB_RULE_EVEN ? 1U << (22 - format.fraction_bits) : 0;
    emax_ = format.emax();
    zero_multiplier_ = zero_scale == LB_ZERO_SCALE_ONE ? 1.0F : 0x1p127F;
    poison_word_ = format.has_nan() ? format.nan_code * 0x01010101U : 0;
  }

  // The bits of max |value|. Combine several with an integer maximum, which keeps a NaN.
  template <int Count>
  LB_DEVICE uint32_t amax_bits(const float (&values)[Count]) const {
    float amax = 0;
#pragma unroll
    for (const float value : values) amax = max_magnitude(amax, value);
    uint32_t bits = magnitude_bits(amax);
    if (skip_ && bits > kInfBits) {  // Rare, so the common path does not pay for it.
      bits = 0;
#pragma unroll
      for (const float value : values) {
        if (magnitude_bits(value) <= kInfBits) bits = greater(bits, magnitude_bits(value));
      }
    }
    return bits;
  }

  LB_DEVICE uint32_t scale(uint32_t amax) const {
    if (amax >= kInfBits) return skip_ ? 254 : kPoisonedScale;
    if (rceil_) return to_e8m0(float_of(amax) * reciprocal_of_max_, LB_E8M0_UP, true);
    return greater((amax + carry_) >> 23, emax_) - emax_;
  }

  // 2^(127 - scale). A product with it is exact unless it falls far below every element format.
  LB_DEVICE float multiplier(uint32_t scale) const {
    if (scale == 0) return zero_multiplier_;
    return float_of(scale >= 254 ? kSmallestScaleBits : (254 - scale) << 23);
  }

  template <class Element>
  LB_DEVICE Packed<Element::kBits> quantize(const Floats& values, uint32_t scale,
                                            const Element& element) const {
    const float factor = multiplier(scale);
    Floats scaled;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) scaled[i] = values[i] * factor;
    auto codes = element.pack(scaled);
#pragma unroll
    for (uint32_t& word : codes.word) word = scale == kPoisonedScale ? poison_word_ : word;
    return codes;
  }

 private:
  bool rceil_;
  bool skip_;
  float reciprocal_of_max_;
  uint32_t carry_;  // Added to the bits of amax, it carries into the exponent where the rule rounds up.
  uint32_t emax_;
  float zero_multiplier_;
  uint32_t poison_word_;
};

}  // namespace lb
