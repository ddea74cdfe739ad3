// The scale of a dynamically quantized group, and the codes under it
// (docs/reference/ops/dynamic_quantize.md).
#pragma once

#include <bit>

#include "lastbit/device/approximate.h"
#include "lastbit/device/chunk_arrays.h"
#include "lastbit/kernels/dynamic_quantize.h"

namespace lb {

template <bool Truncate>
struct Int8 {
  static constexpr int kBits = 8;

  // Takes values of magnitude below 127.5. NaN gives 0.
  LB_DEVICE Packed<8> pack(const Floats& values) const {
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
};

// Clamps to +-limit, and keeps a NaN.
LB_DEVICE float clamp_magnitude(float value, float limit) {
#if LB_PTX_ARCH >= 860
  asm("min.NaN.xorsign.abs.f32 %0, %0, %1;" : "+f"(value) : "f"(limit));
  return value;
#else
  return fabsf(value) > limit ? copysignf(limit, value) : value;
#endif
}

struct alignas(8) GroupScale {
  float scale;
  float multiplier;  // Negated unless the group is ordinary: one for which the shortest arithmetic is right.
};

// The options of lb_dynamic_quantize_args that lie outside its recipe. Zeros turn them off.
struct DynamicConventions {
  lb_ties ties;
  float amax_ceiling;
  lb_format round_scale_to;
};

// Built on the host from a valid recipe, and passed to a kernel by value.
class DynamicScaler {
 public:
  explicit DynamicScaler(const lb_dynamic_recipe& recipe, const DynamicConventions& conventions = {})
      : recipe_(recipe), conventions_(conventions), fp8_{Encoder(static_cast<lb_format>(recipe.to), true)} {
    const float largest = largest_value(recipe.to);
    if (recipe_.qmax == 0) recipe_.qmax = largest;
    recipe_.amax_floor = fabsf(recipe.amax_floor);  // fmaxf may prefer -0.
    recipe_.scale_floor = fabsf(recipe.scale_floor);
    if (recipe.scale_type == LB_E8M0) recipe_.pow2 = 1;
    if (conventions.amax_ceiling == 0) conventions_.amax_ceiling = std::bit_cast<float>(kInfBits);
    reciprocal_of_qmax_ = fminf(1.0F / recipe_.qmax, kLargest);
    const bool saturates =
        recipe.to != LB_DYNAMIC_INT8 && recipe.to != LB_DYNAMIC_E2M1 && recipe_.qmax == largest;
    const bool scale_may_be_low = conventions.amax_ceiling != 0 || conventions.round_scale_to != lb_format{};
    clamps_ = !saturates && (scale_may_be_low || !is_a_code(recipe_.qmax));
    corrects_ = recipe.apply == LB_APPLY_DIVIDE && recipe.math == LB_MATH_EXACT;
    const bool halves = recipe.scale_type == LB_BF16 || recipe.scale_type == LB_F16;
    scale_bytes_ = recipe.scale_type == LB_E8M0 ? 1 : halves ? 2 : 4;
    rounds_scale_ = recipe_.pow2 != 0 || conventions.round_scale_to != lb_format{};
    usual_ = (recipe.to == LB_DYNAMIC_INT8 || recipe.to == LB_DYNAMIC_E4M3) &&
             recipe.round == LB_INT_NEAREST && recipe.nonfinite == LB_NONFINITE_POISON &&
             conventions.ties == LB_TIES_EVEN && !clamps_;
    find_moderate_maxima();
  }

  static float largest_value(lb_dynamic_format to) {
    const Minifloat format = minifloat(static_cast<lb_format>(to));
    return to == LB_DYNAMIC_INT8 ? 127.0F : std::bit_cast<float>(format.f32_bits(format.max_code));
  }

  LB_HOST_DEVICE int scale_bytes() const { return scale_bytes_; }
  LB_HOST_DEVICE int code_bits() const { return recipe_.to == LB_DYNAMIC_E2M1 ? 4 : 8; }
  LB_DEVICE bool skips_nan() const { return recipe_.nonfinite == LB_NONFINITE_SKIP; }

  // Whether codes are int8 or E4M3, rounded to even, with no clamp, and a NaN poisons.
  LB_HOST_DEVICE bool is_usual() const { return usual_; }

  // For a kernel that is launched only then. The compiler leaves out the code of all other recipes.
  LB_DEVICE void assume_usual() {
    recipe_.to = recipe_.to == LB_DYNAMIC_INT8 ? LB_DYNAMIC_INT8 : LB_DYNAMIC_E4M3;
    recipe_.round = LB_INT_NEAREST;
    recipe_.nonfinite = LB_NONFINITE_POISON;
    conventions_.ties = LB_TIES_EVEN;
    constexpr Encoder kE4m3(LB_E4M3, true);
    fp8_ = {kE4m3};
    clamps_ = false;
  }

  // `amax_bits` is the group's largest_magnitude (magnitudes.h).
  LB_DEVICE GroupScale scale(uint32_t amax_bits) const {
    if (amax_bits - least_moderate_ < moderate_count_) {
      const float amax = float_of(amax_bits);
      const float ratio = recipe_.scale_by == LB_SCALE_BY_DIVIDE
                              ? divide_by_reciprocal(amax, recipe_.qmax, reciprocal_of_qmax_)
                              : amax * reciprocal_of_qmax_;
      const float scale = rounded(ratio);
      if (!inverts(scale, ratio)) return {scale, exact_reciprocal(scale)};
      return {scale, divide_by_reciprocal(recipe_.qmax, amax, exact_reciprocal(amax))};
    }
    if (amax_bits >= kInfBits && !skips_nan()) return {float_of(kNanBits), float_of(kSignBit | kNanBits)};
    const float amax = fmaxf(fminf(float_of(amax_bits), conventions_.amax_ceiling), recipe_.amax_floor);
    const float ratio =
        recipe_.scale_by == LB_SCALE_BY_DIVIDE ? amax / recipe_.qmax : amax * reciprocal_of_qmax_;
    const float scale = rounded(fmaxf(ratio, recipe_.scale_floor));
    const bool inverse = inverts(scale, ratio);
    const float multiplier =
        fminf((inverse ? recipe_.qmax : 1.0F) / (inverse ? amax : in_range(scale, scale)), kLargest);
    const bool ordinary = scale >= kLeastOrdinary && scale <= kMostOrdinary &&
                          float_of(amax_bits) * multiplier <= kMostOrdinary;
    return {scale, ordinary ? multiplier : float_of(kSignBit | bits_of(multiplier))};
  }

  // Writes element `col` of a row of scales.
  LB_DEVICE void store_scale(uint8_t* row, int64_t col, const GroupScale& group) const {
    uint8_t* const address = row + col * static_cast<uint32_t>(scale_bytes_);
    if (scale_bytes_ == 4) return detail::write_unit<4>(address, bits_of(group.scale));
    if (scale_bytes_ == 1) return detail::write_unit<1>(address, bits_of(group.scale) >> 23);
    const bool bf16 = recipe_.scale_type == LB_BF16;
    detail::write_unit<2>(address, bf16 ? to_bf16_pair(group.scale, 0) : to_f16_pair(group.scale, 0));
  }

  // All steps up to the rounding, in place, for values that their groups' maxima have seen. scale_of(i) is
  // the GroupScale of element i.
  template <int Chunks, class ScaleOf>
  LB_DEVICE void apply(Floats (&values)[Chunks], const ScaleOf& scale_of) const {
    uint32_t signs = 0;
    each_value(values, [&](float /*value*/, int i) { signs |= bits_of(scale_of(i).multiplier); });
    if ((signs & kSignBit) != 0) {
      each_value(values, [&](float& value, int i) { value = apply_any(value, scale_of(i)); });
    } else if (corrects_) {
      each_value(values, [&](float& value, int i) {
        value = divide_by_reciprocal(value, scale_of(i).scale, scale_of(i).multiplier);
      });
    } else {
      each_value(values, [&](float& value, int i) { value *= scale_of(i).multiplier; });
    }
    if (clamps_ || (signs & kSignBit) != 0)
      each_value(values, [&](float& value, int) { value = clamp_magnitude(value, recipe_.qmax); });
    break_ties(conventions_.ties, values);
  }

  // The one-byte codes of values that apply() has scaled.
  template <int Chunks>
  LB_DEVICE void to_bytes(const Floats (&scaled)[Chunks], Packed<8> (&codes)[Chunks]) const {
    if (recipe_.to != LB_DYNAMIC_INT8) return pack_chunks(fp8_, scaled, codes);
    if (recipe_.round == LB_INT_TRUNCATE) return pack_chunks(Int8<true>{}, scaled, codes);
    pack_chunks(Int8<false>{}, scaled, codes);
  }

  // Both steps, for a chunk of one group.
  LB_DEVICE Packed<8> quantize(const Floats& values, const GroupScale& group) const {
    Floats scaled[1];
    each_value(scaled, [&](float& value, int i) { value = values[i]; });
    apply(scaled, [&](int) { return group; });
    Packed<8> codes[1];
    to_bytes(scaled, codes);
    return codes[0];
  }

 private:
  static constexpr float kLargest = 0x1.FFFFFEp127F;
  // From 2^-80 up, a value too small for divide_by_reciprocal is too small for any code but zero.
  static constexpr float kLeastOrdinary = 0x1p-80F;
  static constexpr float kMostOrdinary = 0x1p100F;

  // Under a normal scale, a scaled value passes Q by a few ulps at most. If Q is a code, it rounds back to Q.
  bool is_a_code(float value) const {
    if (value < 1) return false;
    if (recipe_.to == LB_DYNAMIC_INT8) return static_cast<float>(static_cast<int>(value)) == value;
    return std::bit_cast<uint32_t>(value) << (9 + fp8_.encoder.format.fraction_bits) == 0;
  }

  // Those on which no floor or ceiling acts, and whose divisions cannot leave the normal range. They take a
  // third of the instructions.
  void find_moderate_maxima() {
    const float qmax = recipe_.qmax;
    const bool to_f16 = conventions_.round_scale_to == LB_F16;
    const float least =
        fmaxf(fmaxf(recipe_.amax_floor, 2 * qmax * recipe_.scale_floor), to_f16 ? qmax * 0x1p-23F : 0x1p-60F);
    const float most = fminf(conventions_.amax_ceiling, to_f16 ? qmax * 0x1p15F : 0x1p60F);
    least_moderate_ = std::bit_cast<uint32_t>(least);
    moderate_count_ = least < most && qmax >= 0x1p-10F ? std::bit_cast<uint32_t>(most) - least_moderate_ : 0;
  }

  LB_DEVICE float rounded(float scale) const {
    if (!rounds_scale_) return scale;
    if (conventions_.round_scale_to == LB_BF16) scale = float_of(to_bf16_pair(0, scale));
    if (conventions_.round_scale_to == LB_F16) scale = from_f16(to_f16_pair(scale, 0));
    // Any fraction bit carries into the exponent, which also takes a subnormal to 2^-126.
    return recipe_.pow2 != 0 ? float_of((bits_of(scale) + 0x7FFFFFU) & kInfBits) : scale;
  }

  LB_DEVICE bool inverts(float scale, float ratio) const {
    return recipe_.apply == LB_APPLY_INVERSE && scale == ratio;
  }

  // Where the recipe divides, both sides take the power of two that makes `scale` ordinary.
  LB_DEVICE float in_range(float value, float scale) const {
    const float unit = scale < kLeastOrdinary ? 0x1p80F : scale > kMostOrdinary ? 0x1p-40F : 1;
    return recipe_.apply == LB_APPLY_DIVIDE ? value * unit : value;
  }

  // The correction is NaN if the scale or the quotient is infinite, and then there is nothing to correct.
  LB_DEVICE float apply_any(float value, const GroupScale& group) const {
    const float dividend = in_range(value, group.scale);
    const float multiplier = fabsf(group.multiplier);
    const float quotient = divide_by_reciprocal(dividend, in_range(group.scale, group.scale), multiplier);
    const bool corrected = recipe_.apply == LB_APPLY_DIVIDE && quotient == quotient;
    // NOLINTNEXTLINE(misc-redundant-expression): a NaN scale poisons, which is 0 in FP4.
    const bool zero = group.scale == 0 || (group.scale != group.scale && code_bits() == 4);
    return zero ? 0 : corrected ? quotient : dividend * multiplier;
  }

  lb_dynamic_recipe recipe_;
  DynamicConventions conventions_;
  ByteFloat fp8_;  // Unused for int8.
  float reciprocal_of_qmax_;
  int scale_bytes_;
  uint32_t least_moderate_;
  uint32_t moderate_count_;
  bool rounds_scale_;
  bool clamps_;
  bool corrects_;
  bool usual_;
};

}  // namespace lb
