// The scale of a dynamically quantized group, and the codes under it
// (docs/reference/ops/dynamic_quantize.md).
#pragma once

#include <bit>

#include "lastbit/device/codec.h"
#include "lastbit/kernels/dynamic_quantize.h"

namespace lb {

// Takes values of magnitude below 127.5. NaN gives 0.
template <bool Truncate>
LB_DEVICE Packed<8> pack_int8(const Floats& values) {
  Packed<8> chunk{};
#if LB_PTX_ARCH >= 800
#define LB_CVT_FOUR(round, word, four)                                             \
  asm("{ .reg .s32 a, b, c, d; cvt." round ".s32.f32 a, %1; cvt." round            \
      ".s32.f32 b, %2;"                                                            \
      "cvt." round ".s32.f32 c, %3; cvt." round                                    \
      ".s32.f32 d, %4;"                                                            \
      "cvt.pack.sat.s8.s32.b32 c, d, c, 0; cvt.pack.sat.s8.s32.b32 %0, b, a, c; }" \
      : "=r"(word)                                                                 \
      : "f"((four)[0]), "f"((four)[1]), "f"((four)[2]), "f"((four)[3]))
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if constexpr (Truncate) {
      LB_CVT_FOUR("rzi", chunk.word[i], values + 4 * i);
    } else {
      LB_CVT_FOUR("rni", chunk.word[i], values + 4 * i);
    }
  }
#undef LB_CVT_FOUR
#else
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    const float value = magnitude_bits(values[i]) > kInfBits ? 0.0F : values[i];
    const int whole = static_cast<int>(Truncate ? value : rintf(value));
    chunk.word[i / 4] |= (static_cast<uint32_t>(whole) & 0xFFU) << (i % 4 * 8);
  }
#endif
  return chunk;
}

// fl(value / divisor), given fl(1 / divisor): Markstein's correction by the exact remainder. The remainder
// must not underflow, which holds for |value| >= 2^-100. Its sign is chosen so that -0 stays -0.
LB_DEVICE float divide_by_reciprocal(float value, float divisor, float reciprocal) {
  const float estimate = value * reciprocal;
  return fmaf(-fmaf(estimate, divisor, -value), reciprocal, estimate);
}

struct GroupScale {
  float scale;
  float multiplier;
  bool ordinary;  // The codes need neither a true division nor a clamp.
};

// Built on the host from a valid recipe, and passed to a kernel by value.
class DynamicScaler {
 public:
  explicit DynamicScaler(const lb_dynamic_recipe& recipe)
      : recipe_(recipe), fp8_{Encoder(static_cast<lb_format>(recipe.to), true)} {
    if (recipe_.qmax == 0) recipe_.qmax = largest_value(recipe.to);
    reciprocal_of_qmax_ = fminf(1.0F / recipe_.qmax, kLargest);
    qmax_is_a_code_ = is_a_code(recipe_.qmax);
    corrects_ = recipe.apply == LB_APPLY_DIVIDE && recipe.math == LB_MATH_EXACT;
    scale_bytes_ = recipe.scale_type == LB_BF16 || recipe.scale_type == LB_F16 ? 2 : 4;
  }

  static float largest_value(lb_dynamic_format to) {
    const Minifloat format = minifloat(static_cast<lb_format>(to));
    return to == LB_DYNAMIC_INT8 ? 127.0F : std::bit_cast<float>(format.f32_bits(format.max_code));
  }

  LB_HOST_DEVICE int scale_bytes() const { return scale_bytes_; }
  LB_DEVICE bool skips_nan() const { return recipe_.nonfinite == LB_NONFINITE_SKIP; }

  // Whether the recipe is the default one. Its results are within the ranges of math=fast too.
  bool is_default_int8() const {
    return recipe_.to == LB_DYNAMIC_INT8 && recipe_.qmax == 127 && recipe_.amax_floor == 0 &&
           recipe_.scale_floor == 0 && recipe_.scale_by == LB_SCALE_BY_DIVIDE && recipe_.pow2 == 0 &&
           scale_bytes_ == 4 && recipe_.apply == LB_APPLY_DIVIDE && recipe_.round == LB_INT_NEAREST &&
           recipe_.nonfinite == LB_NONFINITE_POISON;
  }

  // The scaler of that recipe, in which the compiler knows every choice.
  LB_DEVICE DynamicScaler as_default_int8() const {
    DynamicScaler known = *this;
    known.recipe_ = {.qmax = 127};
    known.scale_bytes_ = 4;
    known.qmax_is_a_code_ = known.corrects_ = true;
    return known;
  }

  // `amax_bits` is the group's largest_magnitude (magnitudes.h).
  LB_DEVICE GroupScale scale(uint32_t amax_bits) const {
    if (amax_bits >= kInfBits && !skips_nan()) return {float_of(kNanBits), float_of(kNanBits), false};
    const float amax = greater(float_of(amax_bits), recipe_.amax_floor);
    const float ratio =
        recipe_.scale_by == LB_SCALE_BY_DIVIDE ? amax / recipe_.qmax : amax * reciprocal_of_qmax_;
    float scale = greater(ratio, recipe_.scale_floor);
    // Any fraction bit carries into the exponent, which also takes a subnormal to 2^-126.
    if (recipe_.pow2 != 0) scale = float_of((bits_of(scale) + 0x7FFFFFU) & kInfBits);
    const bool inverse = recipe_.apply == LB_APPLY_INVERSE && scale == ratio;
    const float multiplier = (inverse ? recipe_.qmax : 1.0F) / (inverse ? amax : scale);
    // From 2^-80 up, a value too small for divide_by_reciprocal is too small for any code but zero.
    return {scale, fminf(multiplier, kLargest), qmax_is_a_code_ && scale >= 0x1p-80F && scale <= 0x1p120F};
  }

  // Writes element `col` of a row of scales.
  LB_DEVICE void store_scale(uint8_t* row, int64_t col, const GroupScale& group) const {
    if (scale_bytes_ == 4) {
      detail::write_unit<4>(row + 4 * col, bits_of(group.scale));
    } else {
      const bool bf16 = recipe_.scale_type == LB_BF16;
      detail::write_unit<2>(row + 2 * col, bf16 ? to_bf16_pair(group.scale, 0) : to_f16_pair(group.scale, 0));
    }
  }

  // Takes values that the group's maximum has seen.
  LB_DEVICE Packed<8> quantize(const Floats& values, const GroupScale& group) const {
    Floats scaled;
    if (!group.ordinary) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) scaled[i] = scale_and_clamp(values[i], group);
    } else if (corrects_) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i)
        scaled[i] = divide_by_reciprocal(values[i], group.scale, group.multiplier);
    } else {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) scaled[i] = values[i] * group.multiplier;
    }
    if (recipe_.to != LB_DYNAMIC_INT8) return fp8_.pack(scaled);
    return recipe_.round == LB_INT_TRUNCATE ? pack_int8<true>(scaled) : pack_int8<false>(scaled);
  }

 private:
  static constexpr float kLargest = 0x1.FFFFFEp127F;

  // Under a normal scale, a scaled value passes Q by a few ulps at most. If Q is a code, it rounds back to Q.
  bool is_a_code(float value) const {
    if (value < 1) return false;
    if (recipe_.to == LB_DYNAMIC_INT8) return static_cast<float>(static_cast<int>(value)) == value;
    return std::bit_cast<uint32_t>(value) << (9 + fp8_.encoder.format.fraction_bits) == 0;
  }

  LB_DEVICE float scale_and_clamp(float value, const GroupScale& group) const {
    if (group.scale == 0) return 0;
    const float scaled = recipe_.apply == LB_APPLY_DIVIDE ? value / group.scale : value * group.multiplier;
    return fabsf(scaled) > recipe_.qmax ? copysignf(recipe_.qmax, scaled) : scaled;
  }

  lb_dynamic_recipe recipe_;
  ByteFloat fp8_;  // Unused for int8.
  float reciprocal_of_qmax_;
  int scale_bytes_;
  bool qmax_is_a_code_;
  bool corrects_;
};

}  // namespace lb
