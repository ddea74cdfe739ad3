// The scale of an MX block, and the codes under it (docs/reference/ops/mx.md).
#pragma once

#include <bit>

#include "lastbit/device/chunk_arrays.h"
#include "lastbit/kernels/mx.h"

namespace lb {

inline constexpr int kMxBlock = 32;
inline constexpr uint32_t kPoisonedScale = 255;

struct BlockScale {
  uint32_t code;
  float multiplier;  // NaN if the block is poisoned.
};

class MxScaler {
 public:
  // Each rule is one formula: multiply amax, add a carry to its bits, and take the exponent field.
  MxScaler(lb_format element, lb_scale_rule rule, lb_nonfinite nonfinite, lb_zero_scale zero_scale,
           float amax_floor = 0)
      : amax_floor_(std::bit_cast<uint32_t>(amax_floor) & ~kSignBit),
        nonfinite_scale_(nonfinite == LB_NONFINITE_SKIP ? 254 : kPoisonedScale),
        zero_multiplier_(zero_scale == LB_ZERO_SCALE_ONE ? 1.0F : 0x1p127F) {
    const Minifloat format = minifloat(element);
    const bool rceil = rule == LB_RULE_RCEIL;
    factor_ = rceil ? 1.0F / std::bit_cast<float>(format.f32_bits(format.max_code)) : 1.0F;
    carry_ = rule == LB_RULE_FLOOR ? 0 : rule == LB_RULE_EVEN ? 1U << (22 - format.fraction_bits) : 0x7FFFFFU;
    emax_ = rceil ? 0 : format.emax();
  }

  LB_DEVICE bool skips_nan() const { return nonfinite_scale_ != kPoisonedScale; }

  // `amax` is the f32 bits of a magnitude.
  LB_DEVICE uint32_t scale(uint32_t amax) const {
    const uint32_t bits = bits_of(float_of(greater(amax, amax_floor_)) * factor_);
    const uint32_t finite = bits <= kSmallestScaleBits ? 0 : greater((bits + carry_) >> 23, emax_) - emax_;
    return amax >= kInfBits ? nonfinite_scale_ : finite;
  }

  // 2^(127 - scale), or NaN for a poisoned block. A product with it is exact, unless it falls far below
  // every element format.
  LB_DEVICE float multiplier(uint32_t scale) const {
    const uint32_t bits = greater((254 - scale) << 23, kSmallestScaleBits);
    return scale == 0 ? zero_multiplier_ : float_of(scale == kPoisonedScale ? kNanBits : bits);
  }

 private:
  uint32_t amax_floor_;
  uint32_t nonfinite_scale_;
  float zero_multiplier_;
  float factor_;
  uint32_t carry_;
  uint32_t emax_;
};

// Multiplies element i by multiplier_of(i), which is positive, or NaN in a poisoned block. Poison is 0 in a
// format that has no NaN.
template <int Chunks, class MultiplierOf>
LB_DEVICE void multiply_blocks(Floats (&values)[Chunks], const MultiplierOf& multiplier_of, bool has_nan) {
  uint32_t largest = 0;
  each_value(values, [&](float /*value*/, int i) { largest = greater(largest, bits_of(multiplier_of(i))); });
  if (largest > kInfBits && !has_nan) {
    each_value(values,
               [&](float& value, int i) { value = multiplier_of(i) > 0 ? value * multiplier_of(i) : 0; });
  } else {
    each_value(values, [&](float& value, int i) { value *= multiplier_of(i); });
  }
}

template <class Element>
LB_DEVICE bool has_nan(const Element& element) {
  if constexpr (Element::kBits == 8) return element.encoder.format.has_nan();
  return false;
}

// The codes of a chunk of one block. Poison is 0 in a format that has no NaN.
template <class Element>
LB_DEVICE Packed<Element::kBits> mx_codes(const Element& element, const Floats& values, float multiplier) {
  Floats scaled;
#pragma unroll
  for (int i = 0; i < kChunk; ++i) scaled[i] = values[i] * multiplier;
  auto codes = element.pack(scaled);
#pragma unroll
  for (uint32_t& word : codes.word) word = has_nan(element) || multiplier > 0 ? word : 0;
  return codes;
}

// The same where each element is in a block of its own.
template <class Element>
LB_DEVICE Packed<Element::kBits> mx_codes(const Element& element, const Floats& values,
                                          const Floats& multipliers) {
  Floats scaled;
#pragma unroll
  for (int i = 0; i < kChunk; ++i)
    scaled[i] = has_nan(element) || multipliers[i] > 0 ? values[i] * multipliers[i] : 0;
  return element.pack(scaled);
}

}  // namespace lb
