// One group of a dynamically quantized tensor (docs/reference/ops/dynamic_quantize.md). Every double that
// goes in or comes out holds an f32 value.
#pragma once

#include "reference/mx.h"

namespace lastbit::ref {

enum class ScaleBy { divide, reciprocal };
enum class Apply { divide, reciprocal, inverse };
enum class IntRound { nearest, truncate };

struct DynamicRecipe {
  const Format* to = &formats::int8;
  double qmax = 127;
  double amax_floor = 0;
  double scale_floor = 0;
  ScaleBy scale_by = ScaleBy::divide;
  bool power_of_two = false;
  Apply apply = Apply::divide;
  IntRound round = IntRound::nearest;
  Nonfinite nonfinite = Nonfinite::poison;
  double amax_ceiling = 0;                       // 0 is none.
  const Format* scale_rounding = &formats::f32;  // What s is rounded to before it is applied.
  Ties ties = Ties::even;
};

struct DynamicScale {
  double scale;       // s, before it is rounded for storage.
  double multiplier;  // What `reciprocal` and `inverse` multiply by.
};

double smoothed(double x, double factor);

// a: `amax_ceiling`, then `amax_floor`.
double limit_amax(double amax, const DynamicRecipe& recipe);

// `scale_floor`, then `round_scale`, then `pow2`.
double raise_scale(double ratio, const DynamicRecipe& recipe);

// Takes the group's max_magnitude().
DynamicScale dynamic_scale(double amax, const DynamicRecipe& recipe);

// t, before the clamp.
double dynamic_scaled(double value, const DynamicScale& scale, const DynamicRecipe& recipe);

// Clamps t and rounds it.
Code dynamic_code(double scaled, const DynamicRecipe& recipe);

}  // namespace lastbit::ref
