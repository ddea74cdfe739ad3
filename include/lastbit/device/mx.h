// The scale of an MX block, and the codes under it (docs/reference/ops/mx.md).
#pragma once

#include <bit>

#include "lastbit/device/codec.h"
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
    may_clip_ = rule == LB_RULE_FLOOR || nonfinite == LB_NONFINITE_SKIP;
    least_moderate_ = greater(amax_floor_, std::bit_cast<uint32_t>(0x1p-100F));
  }

  LB_DEVICE bool skips_nan() const { return nonfinite_scale_ != kPoisonedScale; }

  // Whether a scaled value may be NaN, or round past the largest code, in a block that is not poisoned.
  LB_DEVICE bool may_clip() const { return may_clip_; }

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

  // Both, in a third of the instructions where no limit is near.
  LB_DEVICE BlockScale block_scale(uint32_t amax) const {
    if (amax >= least_moderate_ && amax < bits_of(0x1p125F)) {
      const uint32_t code = ((bits_of(float_of(amax) * factor_) + carry_) >> 23) - emax_;
      return {code, float_of((254 - code) << 23)};
    }
    const uint32_t code = scale(amax);
    return {code, multiplier(code)};
  }

 private:
  uint32_t amax_floor_;
  uint32_t nonfinite_scale_;
  float zero_multiplier_;
  float factor_;
  uint32_t carry_;
  uint32_t emax_;
  uint32_t least_moderate_;
  bool may_clip_;
};

}  // namespace lb
