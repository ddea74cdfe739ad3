// One row of a or of b, and how a matrix product's arithmetic is stated (docs/reference/ops/matmul.md).
#pragma once

#include <cmath>
#include <vector>

#include "reference/grid.h"

namespace lastbit::ref {

enum class Accumulate { f32, fp8_promoted, fp8 };

inline constexpr std::int64_t kPromotedTerms = 128;

struct MatmulRecipe {
  const Format* to = &formats::f32;
  Accumulate accumulate = Accumulate::f32;
  SumOrder order = SumOrder::any;
  bool has_narrow_partials = false;  // Split-K sums may be kept in `to`, which has 16 bits.
};

// What the elements of a row are.
struct ElementType {
  const Format* format;
  bool is_tf32 = false;
  bool may_flush = false;  // Any subnormal may count as 0. Those of f32 and bf16 always may.

  double least_normal() const { return format->is_integer() ? 1 : pow2(format->emin()); }
};

// The least and the largest magnitude among some numbers that are finite and not zero, and 1.
struct Magnitudes {
  double least = 1;
  double most = 1;

  void add(double value) {
    if (value == 0 || !std::isfinite(value)) return;
    least = std::min(least, std::fabs(value));
    most = std::max(most, std::fabs(value));
  }
};

struct Factors {
  Factors(ElementType of, std::vector<float> elements, std::vector<float> scales_of_blocks = {},
          std::int64_t terms_in_a_block = 0, double scale_of_row = 1);

  std::int64_t size() const { return std::ssize(values); }
  double block_scale(std::int64_t term) const { return block == 0 ? 1 : block_scales[term / block]; }
  // What a tensor core takes the element's magnitude for, when it aligns products.
  double nominal(std::int64_t term) const {
    return values[term] == 0 ? 0 : std::max<double>(std::fabs(values[term]), type.least_normal());
  }

  ElementType type;
  std::vector<float> values;
  std::vector<float> block_scales;
  std::int64_t block;  // 0 without block scales.
  double scale;

  Magnitudes magnitudes;  // Of the values.
  bool is_finite = true;  // So are the scales.
  bool has_subnormals = false;
  bool is_uncertain = false;  // A kernel may flush or round some element before it multiplies.
  bool is_tame = false;       // Nothing finite in it is extreme enough to underflow or overflow an f32.
};

// The least and the largest magnitude that a kernel may take an element for, with its sign.
std::pair<double, double> readings_of(const ElementType& type, float value);

// The largest power of two that divides a finite number other than zero.
double quantum_of(double value);

inline bool is_zero_or_power_of_two(double value) { return std::bit_cast<std::uint64_t>(value) << 12 == 0; }

}  // namespace lastbit::ref
