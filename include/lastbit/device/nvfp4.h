// The scale of an NVFP4 block, and the codes under it (docs/reference/ops/nvfp4_quantize.md).
#pragma once

#include "lastbit/device/magnitudes.h"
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

  // Takes a short block filled up with zeros.
  template <class Input>
  LB_DEVICE Nvfp4Codes quantize(const Packed<Input::kBits> (&block)[2]) const {
    Floats values[2];
    uint32_t amax = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Input{}.unpack(block[half], values[half]);
      amax = greater(amax, largest_magnitude(values[half], recipe_.nonfinite == LB_NONFINITE_SKIP));
    }
    if (amax >= kInfBits && recipe_.nonfinite == LB_NONFINITE_POISON) return {kNanScale};
    Nvfp4Codes codes{amax == kInfBits ? kMaxScale : scale_code(float_of(amax))};
    const float factor = multiplier(codes.scale);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (float& value : values[half]) value *= factor;
      codes.elements[half] = Fp4{}.pack(values[half]);
    }
    return codes;
  }

  // The same in fewer instructions, or false for a block in which an element overflows or is not finite.
  template <class Input>
  LB_DEVICE bool try_quantize(const Packed<Input::kBits> (&block)[2], Nvfp4Codes& codes) const {
    const float amax = float_of(largest_magnitude<Input>(block, false));
    codes.scale = scale_code(amax);
    const float factor = multiplier(codes.scale);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Floats values;
      Input{}.unpack(block[half], values);
      codes.elements[half] = codes_below_seven(values, factor);
    }
    return amax * factor < 7;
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

  LB_DEVICE float multiplier(uint32_t code) const {
    float four[4];
    from_bytes(minifloat(LB_E4M3), {code}, four);
    const float scale = four[0];
    return finite(recipe_.apply == LB_NVFP4_RATIO ? encode_ / scale : 1 / (scale * decode_));
  }

  // Under 7, the code of a magnitude t is the least of 2t, t + 2 and t / 2 + 4, rounded to a whole number.
  // Adding 2^23 does that rounding.
  static LB_DEVICE Packed<4> codes_below_seven(const Floats& values, float factor) {
    constexpr float kWhole = 0x1p23F;
    uint32_t codes = 0;
    uint32_t excess = 0;
#pragma unroll
    for (int i = kChunk - 1; i >= 0; --i) {
      const float t = fabsf(values[i]) * factor;
      const uint32_t code = lesser(lesser(bits_of(fmaf(t, 2, kWhole)), bits_of(t + (kWhole + 2))),
                                   bits_of(fmaf(t, 0.5F, kWhole + 4)));
      codes = __funnelshift_r(bits_of(values[i]), codes, 31) * 8 + code;
      excess = excess * 16 + bits_of(kWhole);
    }
    return {{codes - excess}};
  }

  lb_nvfp4_recipe recipe_;
  float decode_;
  float encode_;
};

}  // namespace lb
