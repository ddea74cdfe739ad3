// The scale of an NVFP4 block, and the codes under it (docs/reference/ops/nvfp4_quantize.md).
#pragma once

#include "lastbit/device/approximate.h"
#include "lastbit/device/fp4_products.h"
#include "lastbit/device/magnitudes.h"
#include "lastbit/device/mx.h"
#include "lastbit/kernels/nvfp4.h"

namespace lb {

inline constexpr int kNvfp4Block = 2 * kChunk;

struct Nvfp4Codes {
  uint32_t scale;
  Packed<4> elements[2];
};

class Nvfp4Quantizer {
 public:
  // This divides, so keep one for all of a thread's blocks.
  LB_DEVICE Nvfp4Quantizer(const lb_nvfp4_recipe& recipe, float tensor_scale, lb_ties ties = LB_TIES_EVEN)
      : recipe_(recipe), ties_(ties) {
    const bool usable = bits_of(tensor_scale) - 1 < F32::kMaxBits;
    float given = usable ? tensor_scale : 1;
    if (recipe.tensor_scale_is == LB_TENSOR_SCALE_AMAX && usable) given = finite(448 * 6 / given);
    const float inverse = finite(1 / given);
    decode_ = recipe.tensor_scale_is == LB_TENSOR_SCALE_DECODE ? given : inverse;
    encode_ = recipe.tensor_scale_is == LB_TENSOR_SCALE_DECODE ? inverse : given;
  }

  // What restores the tensor, with the elements and their blocks' scales.
  LB_DEVICE float decode_scale() const { return decode_; }

  // Takes a short block filled up with zeros.
  template <class Input>
  LB_DEVICE Nvfp4Codes quantize(const Packed<Input::kBits> (&block)[2]) const {
    const bool skips_nan = recipe_.nonfinite == LB_NONFINITE_SKIP;
    const float amax = float_of(largest_magnitude<Input>(block, skips_nan));
    const bool moderate = bits_of(decode_) - bits_of(0x1p-50F) < bits_of(0x1p50F) - bits_of(0x1p-50F);
    // Under such a decode scale, 2^70 is enough for the largest scale.
    const BlockScale scale = moderate ? scale_by<true>(at_most(amax, 0x1p70F)) : scale_by<false>(amax);
    Floats values[2];
    unpack_chunks(Input{}, block, values);
    each_value(values, [&](float& value, int) { value *= scale.multiplier; });
    if (skips_nan || !(amax * scale.multiplier < 7)) {
      if (bits_of(amax) >= kInfBits && !skips_nan) return {kNanScale};
      each_value(values, [](float& value, int) { value = saturate_for_fp4(value); });
    }
    break_ties(ties_, values);
    Nvfp4Codes codes{scale.code};
    pack_chunks(Fp4UnderSeven{}, values, codes.elements);
    return codes;
  }

 private:
  static constexpr uint32_t kNanScale = minifloat(LB_E4M3).nan_code;

  static LB_DEVICE float finite(float value) { return at_most(value, float_of(F32::kMaxBits)); }

  // A moderate quotient cannot overflow, and does not matter where it underflows. Over 0 it may be NaN.
  template <bool Moderate>
  static LB_DEVICE float divide(float a, float b) {
    return Moderate ? divide_by_reciprocal(a, b, exact_reciprocal(b)) : a / b;
  }

  template <bool Moderate>
  LB_DEVICE BlockScale scale_by(float amax) const {
    const float sixth = Moderate ? divide_by_reciprocal(amax, 6, 1.0F / 6) : amax / 6;
    const float wanted = recipe_.scale_by == LB_NVFP4_DIVIDE     ? divide<Moderate>(sixth, decode_)
                         : recipe_.scale_by == LB_NVFP4_MULTIPLY ? sixth * encode_
                                                                 : amax * (encode_ * (1.0F / 6));
    const float least = recipe_.min_scale == LB_MIN_SCALE_NORMAL      ? 0x1p-6F
                        : recipe_.min_scale == LB_MIN_SCALE_SUBNORMAL ? 0x1p-9F
                                                                      : 0;
    // Inf times a folded factor that has underflowed is NaN, and must saturate too.
    float four[4] = {at_least(Moderate ? wanted : finite(wanted), least)};
    uint32_t word[1];
    Encoder(LB_E4M3, true).to_bytes(four, word);
    from_bytes(minifloat(LB_E4M3), word, four);
    const bool ratio = recipe_.apply == LB_NVFP4_RATIO;
    return {word[0], finite(divide<Moderate>(ratio ? encode_ : 1, four[0] * (ratio ? 1 : decode_)))};
  }

  lb_nvfp4_recipe recipe_;
  lb_ties ties_;
  float decode_;
  float encode_;
};

}  // namespace lb
