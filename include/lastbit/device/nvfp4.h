// The scale of an NVFP4 block, and the codes under it (docs/reference/ops/nvfp4_quantize.md).
#pragma once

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
  LB_DEVICE Nvfp4Quantizer(const lb_nvfp4_recipe& recipe, float tensor_scale) : recipe_(recipe) {
    const bool usable = bits_of(tensor_scale) - 1 < F32::kMaxBits;
    float given = usable ? tensor_scale : 1;
    if (recipe.tensor_scale_is == LB_TENSOR_SCALE_AMAX && usable) given = finite(448 * 6 / given);
    const float inverse = finite(1 / given);
    decode_ = recipe.tensor_scale_is == LB_TENSOR_SCALE_DECODE ? given : inverse;
    encode_ = recipe.tensor_scale_is == LB_TENSOR_SCALE_DECODE ? inverse : given;
  }

  // What restores the tensor, with the elements and their blocks' scales.
  LB_DEVICE float decode_scale() const { return decode_; }

  LB_DEVICE bool skips_nan() const { return recipe_.nonfinite == LB_NONFINITE_SKIP; }

  // The E4M3 code of a block's scale. `amax` is the f32 bits of its largest magnitude.
  LB_DEVICE uint32_t scale(uint32_t amax) const {
    if (amax >= kInfBits) return skips_nan() ? kMaxScale : kNanScale;
    return scale_code(float_of(amax));
  }

  // NaN for a poisoned block.
  LB_DEVICE float multiplier(uint32_t code) const {
    if (code == kNanScale) return float_of(kNanBits);
    float four[4];
    from_bytes(minifloat(LB_E4M3), {code}, four);
    const bool ratio = recipe_.apply == LB_NVFP4_RATIO;
    return finite((ratio ? encode_ : 1) / (ratio ? four[0] : four[0] * decode_));
  }

  // Takes a short block filled up with zeros.
  template <class Input>
  LB_DEVICE Nvfp4Codes quantize(const Packed<Input::kBits> (&block)[2]) const {
    Nvfp4Codes codes{scale(largest_magnitude<Input>(block, skips_nan()))};
    const float factor = multiplier(codes.scale);
    Floats values[2];
    unpack_chunks(Input{}, block, values);
    multiply_blocks(values, [&](int) { return factor; }, false);
    pack_chunks(Fp4{}, values, codes.elements);
    return codes;
  }

 private:
  static constexpr uint32_t kMaxScale = minifloat(LB_E4M3).max_code;
  static constexpr uint32_t kNanScale = minifloat(LB_E4M3).nan_code;

  static LB_DEVICE float finite(float value) { return at_most(value, float_of(F32::kMaxBits)); }

  LB_DEVICE uint32_t scale_code(float amax) const {
    float scale = amax * (encode_ * (1.0F / 6));
    if (recipe_.scale_by != LB_NVFP4_FOLDED) {
      const float sixth = amax / 6;
      scale = recipe_.scale_by == LB_NVFP4_DIVIDE ? sixth / decode_ : sixth * encode_;
    }
    const float four[4] = {scale};
    uint32_t word[1];
    Encoder(LB_E4M3, true).to_bytes(four, word);
    const uint32_t least = recipe_.min_scale == LB_MIN_SCALE_NORMAL      ? 8
                           : recipe_.min_scale == LB_MIN_SCALE_SUBNORMAL ? 1
                                                                         : 0;
    return greater(word[0] & 0xFF, least);
  }

  lb_nvfp4_recipe recipe_;
  float decode_;
  float encode_;
};

}  // namespace lb
