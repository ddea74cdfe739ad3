// One block of an MX tensor (docs/reference/ops/mx.md).
#pragma once

#include <array>
#include <span>

#include "reference/format.h"
#include "reference/ties.h"

namespace lastbit::ref {

inline constexpr int kMxBlockLength = 32;
inline constexpr Code kPoisonedScale = 255;

enum class ScaleRule { rceil, floor, ceil, even };
enum class Nonfinite { poison, skip };
enum class ZeroScale { exact, one };

struct MxRecipe {
  const Format* element = &formats::e4m3;
  ScaleRule rule = ScaleRule::rceil;
  Nonfinite nonfinite = Nonfinite::poison;
  ZeroScale zero_scale = ZeroScale::exact;
  double amax_floor = 0;
  Ties ties = Ties::even;
};

struct MxBlock {
  Code scale = 0;
  std::array<Code, kMxBlockLength> codes{};  // As many are meaningful as there were values.
};

// max |x|. A NaN is the answer under `poison`, and is ignored under `skip`.
double max_magnitude(std::span<const double> values, Nonfinite nonfinite);

// The scale byte of a block whose largest magnitude is `amax`, an f32 value.
Code mx_scale(double amax, const MxRecipe& recipe);

// What a block's values are multiplied by before they are cast.
double mx_multiplier(Code scale, const MxRecipe& recipe);

// Takes up to 32 values, each exact in f32.
MxBlock mx_quantize(std::span<const double> values, const MxRecipe& recipe);

// The element's value, rounded once to `to` and overflowing to Inf.
Code mx_dequantize(const Format& element, Code code, Code scale, const Format& to);

// The exact recipe's sum of one column, whose order depends on its length alone.
float column_sum(std::span<const float> column);

}  // namespace lastbit::ref
