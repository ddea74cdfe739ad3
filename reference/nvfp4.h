// One block of an NVFP4 tensor (docs/reference/ops/nvfp4_quantize.md). Every double that goes in or comes out
// holds an f32 value.
#pragma once

#include "reference/mx.h"

namespace lastbit::ref {

inline constexpr int kNvfp4BlockLength = 16;

struct Nvfp4Recipe {
  enum class TensorScaleIs { decode, encode, amax };
  enum class ScaleBy { divide, multiply, folded };
  enum class MinScale { normal, subnormal, zero };
  enum class Apply { ratio, reciprocal };

  TensorScaleIs tensor_scale_is = TensorScaleIs::decode;
  ScaleBy scale_by = ScaleBy::divide;
  MinScale min_scale = MinScale::normal;
  Apply apply = Apply::ratio;
  Nonfinite nonfinite = Nonfinite::poison;
  Ties ties = Ties::even;
};

// d and e. Both are positive and finite.
struct TensorScale {
  double decode;
  double encode;
};

// Zero, negative, Inf or NaN.
bool is_bad_tensor_scale(double given);

TensorScale nvfp4_tensor_scale(double given, const Nvfp4Recipe& recipe);

// The E4M3 code of a block's scale, from its max_magnitude(). NaN for a poisoned block.
Code nvfp4_scale(double amax, TensorScale tensor, const Nvfp4Recipe& recipe);

// What a block's values are multiplied by, under a scale that is not NaN.
double nvfp4_multiplier(Code scale, TensorScale tensor, const Nvfp4Recipe& recipe);

// t, which is then cast to E2M1.
double nvfp4_scaled(double value, double multiplier);

// y, before it is rounded to its format.
double nvfp4_dequantize(double element, double scale, TensorScale tensor);

// The relative error that math=fast allows a quotient.
inline constexpr double kNvfp4FastError = 32 * pow2(-24);

// What math=fast allows: the codes from `low` to `high`, by value.
struct Nvfp4Range {
  Code low;
  Code high;
};

// Whether the budget sets any bound under this tensor scale.
bool nvfp4_has_budget(TensorScale tensor);
// For a finite amax.
Nvfp4Range nvfp4_fast_scales(double amax, TensorScale tensor, const Nvfp4Recipe& recipe);
// For a value that is not NaN, under the scale that the kernel chose.
Nvfp4Range nvfp4_fast_codes(double value, Code scale, TensorScale tensor);

}  // namespace lastbit::ref
