#include "properties/nvfp4_fills.h"

#include <algorithm>
#include <cmath>

#include "harness/draw/fill.h"
#include "properties/fills.h"
#include "properties/nvfp4_call.h"

namespace lastbit {
namespace {

using formats::e2m1;
using formats::e4m3;
using formats::f32;

constexpr double kTopOfRange = 448 * 6;
// A call that has no defined values can still crash or write astray, and a small one shows that.
constexpr int64_t kLargestUndefinedCall = 1024;

// Under the first three, even bf16 values fall on ties, which the order of the roundings then decides.
double aimed_decode_scale(Rng& rng) { return rng.pick({1.0, 4 / kTopOfRange, 0x5p-8, 0x1.6A09E6p-7}); }

// The input that stands for this decode scale.
Code as_given(double decode_scale, const ref::Nvfp4Recipe& recipe) {
  using Is = ref::Nvfp4Recipe::TensorScaleIs;
  const double given = recipe.tensor_scale_is == Is::decode   ? decode_scale
                       : recipe.tensor_scale_is == Is::encode ? 1 / decode_scale
                                                              : decode_scale * kTopOfRange;
  return encode(f32, given, Overflow::saturate);
}

// On or beside a boundary between two scales. Or at 7 steps of a scale too coarse or too low to follow it,
// which is where E2M1 overflows.
Code edge_amax(const Format& from, double decode_scale, double budget, Rng& rng) {
  if (!rng.one_in(8)) return rounding_edge(from, e4m3, 6 * decode_scale, rng, budget) & from.magnitude_mask();
  const double amax = 7 * rng.pick({0x1p-9, 0x1p-8, 448.0}) * decode_scale;
  return nudge(from, encode(from, amax, Overflow::saturate), rng.between(-1, 1));
}

void fill_block(Tensor& x, int64_t row, int64_t first, const ref::Nvfp4Recipe& recipe, double budget,
                Rng& rng) {
  const Format& from = x.format();
  const int64_t length = std::min<int64_t>(ref::kNvfp4BlockLength, x.shape().cols - first);
  const ref::TensorScale tensor =
      ref::nvfp4_tensor_scale(decode(f32, as_given(aimed_decode_scale(rng), recipe)), recipe);
  const Code amax = edge_amax(from, tensor.decode, budget, rng);
  const double step = decode(e4m3, ref::nvfp4_scale(decode(from, amax), tensor, recipe)) * tensor.decode;
  const int64_t largest = rng.below(length);
  for (int64_t at = 0; at < length; ++at) {
    const Code edge = rounding_edge(from, e2m1, step, rng, budget);
    const Code magnitude = edge & from.magnitude_mask();
    x.set(row, first + at,
          (edge & from.sign_bit()) | (at == largest      ? amax
                                      : magnitude < amax ? magnitude
                                                         : amax / 2));
  }
}

}  // namespace

TensorSpec nvfp4_tensor_scale_input(const Params& params) {
  const ref::Nvfp4Recipe recipe{params.as<ref::Nvfp4Recipe::TensorScaleIs>("tensor_scale_is")};
  TensorSpec spec{"tensor_scale", Role::input, &f32, Shape::of(1)};
  spec.fills = {[recipe](Tensor& tensor, Rng& rng) {
    // A power of two keeps x on its edges, but moves scales past either end of their range.
    const int shift = rng.pick({0, 0, 0, 0, rng.between(-4, 4), rng.between(-142, 130)});
    tensor.set(0, 0, as_given(aimed_decode_scale(rng) * pow2(shift), recipe));
  }};
  // That of standard normal values.
  spec.typical = [recipe](Tensor& tensor, Rng&) { tensor.set(0, 0, as_given(4.3 / kTopOfRange, recipe)); };
  if (Shape::of(params["rows"], params["cols"]).elements() > kLargestUndefinedCall) {
    spec.confine = [params](Code code) {
      if (nvfp4_is_defined(params, decode(f32, code))) return code;
      return restricted(f32, code, Values::moderate & Values::positive);
    };
  }
  return spec;
}

Fill nvfp4_block_edges(const ref::Nvfp4Recipe& recipe, double budget) {
  return [recipe, budget](Tensor& x, Rng& rng) {
    for (int64_t row = 0; row < x.shape().filled_lines(); ++row) {
      for (int64_t col = 0; col < x.shape().cols; col += ref::kNvfp4BlockLength)
        fill_block(x, row, col, recipe, budget, rng);
    }
  };
}

}  // namespace lastbit
