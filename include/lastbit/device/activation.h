// The activations of the fused quantizers and their derivatives (docs/reference/ops/activations.md).
#pragma once

#include <type_traits>

#include "lastbit/device/approximate.h"
#include "lastbit/kernels/fused.h"

namespace lb {
namespace detail {

template <class Array, class Function>
LB_DEVICE void replace_each(Array& values, const Function& function) {
  if constexpr (std::is_array_v<Array>) {
#pragma unroll
    for (auto& part : values) replace_each(part, function);
  } else {
    values = function(values);
  }
}

// 2^(-a * q), for a product from 0 to 190.
template <bool Fast>
LB_DEVICE float decay(float a, float q) {
  if constexpr (Fast) return approximate_exp2(-a * q);
  // The sum rounds -a * q to an integer n, and its low bits are the exponent field of 2^(n + 65).
  // The polynomial carries the other 2^-65, so that a subnormal result is rounded once.
  constexpr float kRounder = 0x1.8p23F + 192;
  const float sum = fmaf(-a, q, kRounder);
  const float f = fmaf(-a, q, kRounder - sum);
  float p = fmaf(0x1.5bba14p-75F, f, 0x1.3cea88p-72F);
  p = fmaf(p, f, 0x1.c6b752p-70F);
  p = fmaf(p, f, 0x1.ebf9bcp-68F);
  p = fmaf(p, f, 0x1.62e42ap-66F);
  return fmaf(p, f, 0x1p-65F) * float_of(bits_of(sum) << 23);
}

}  // namespace detail

class Activation {
 public:
  // gelu, qgelu and silu are all x * sigmoid(u), with u = x * (linear + cubic * x^2).
  Activation(lb_activation kind, lb_math math)
      : kind_(kind),
        fast_(math == LB_MATH_FAST),
        u_(kind == LB_ACT_GELU ? Argument{0x1.26aec2p+1F, 0x1.a5a7dp-4F, 0x1.988454p+0F, 0x1.b6676cp-3F, 11}
           : kind == LB_ACT_QGELU ? Argument{0x1.3a4cbep+1F, 0, 0x1.b3b646p+0F, 0, 66}
                                  : Argument{0x1.715476p+0F, 0, 1, 0, 112}) {}

  // Each float of `x`, an array of any rank, becomes act(x).
  template <class Array>
  LB_DEVICE void forward(Array& x) const {
    if (kind_ == LB_ACT_RELU || kind_ == LB_ACT_SRELU) {
      detail::replace_each(
          x, [&](float value) { return value > 0 ? value * (kind_ == LB_ACT_RELU ? 1 : value) : 0; });
    } else if (kind_ != LB_ACT_NONE && fast_) {
      detail::replace_each(x, [&](float value) { return sigmoid_forward<true>(value); });
    } else if (kind_ != LB_ACT_NONE) {
      detail::replace_each(x, [&](float value) { return sigmoid_forward<false>(value); });
    }
  }

  // Each becomes act'(x).
  template <class Array>
  LB_DEVICE void derivative(Array& x) const {
    if (kind_ == LB_ACT_NONE) {
      detail::replace_each(x, [](float) { return 1.0F; });
    } else if (kind_ == LB_ACT_RELU || kind_ == LB_ACT_SRELU) {
      detail::replace_each(
          x, [&](float value) { return value > 0 ? (kind_ == LB_ACT_RELU ? 1 : 2 * value) : 0; });
    } else if (fast_) {
      detail::replace_each(x, [&](float value) { return sigmoid_derivative<true>(value); });
    } else {
      detail::replace_each(x, [&](float value) { return sigmoid_derivative<false>(value); });
    }
  }

 private:
  friend class GateActivation;

  struct Argument {
    float linear_log2;  // These two are times log2(e).
    float cubic_log2;
    float linear;
    float cubic_times_3;
    float limit;  // From here on, exp(-u) rounds to 0.
  };

  // exp(-u(a)), for a from 0 to the limit.
  template <bool Fast, bool Cubic = true>
  LB_DEVICE float decay(float a) const {
    return detail::decay<Fast>(a, Cubic ? fmaf(u_.cubic_log2, a * a, u_.linear_log2) : u_.linear_log2);
  }

  template <bool Fast>
  static LB_DEVICE float reciprocal(float value) {
    return Fast ? approximate_reciprocal(value) : exact_reciprocal(value);
  }

  template <bool Fast, bool Cubic = true>
  LB_DEVICE float sigmoid_forward(float x) const {
    const float e = decay<Fast, Cubic>(fminf(fabsf(x), u_.limit));
    const float r = reciprocal<Fast>(1 + e);
    return x * (x < 0 ? e * r : r);
  }

  template <bool Fast>
  LB_DEVICE float sigmoid_derivative(float x) const {
    const float a = fabsf(x) > u_.limit ? u_.limit : fabsf(x);  // Unlike fminf, this keeps a NaN.
    const float e = decay<Fast>(a);
    const float r = reciprocal<Fast>(1 + e);
    const float lower = e * r;
    const float bump = a * fmaf(u_.cubic_times_3, a * a, u_.linear) * lower;
    return x < 0 ? fmaf(-bump, r, lower) : fmaf(bump, r, r);
  }

  lb_activation kind_;
  bool fast_;
  Argument u_;
};

// The activation of glu_quantize (docs/reference/ops/fused.md).
class GateActivation {
 public:
  GateActivation(lb_glu kind, lb_math math)
      : kind_(kind),
        others_(kind == LB_GLU_SILU   ? LB_ACT_SILU
                : kind == LB_GLU_GELU ? LB_ACT_GELU
                                      : LB_ACT_RELU,
                math) {}

  template <class Array>
  LB_DEVICE void forward(Array& x) const {
    if (kind_ == LB_GLU_SILU && others_.fast_) {
      detail::replace_each(x, [](float value) {
        return value * approximate_reciprocal(1 + approximate_exp2(value * -kLog2E));
      });
    } else if (kind_ == LB_GLU_SILU) {
      detail::replace_each(x, [&](float value) { return others_.sigmoid_forward<false, false>(value); });
    } else if (kind_ != LB_GLU_GELU_ERF) {
      others_.forward(x);
    } else if (others_.fast_) {
      detail::replace_each(x, [](float value) { return gelu_erf<true>(value); });
    } else {
      detail::replace_each(x, [](float value) { return gelu_erf<false>(value); });
    }
  }

 private:
  // The polynomial is -log2(erfc(a / sqrt(2))) / a.
  template <bool Fast>
  static LB_DEVICE float gelu_erf(float x) {
    const float a = at_most(fabsf(x), 14);
    float q = fmaf(0x1.9041b4p-23F, a, -0x1.bd09a6p-19F);
    q = fmaf(q, a, -0x1.3f1dcep-17F);
    q = fmaf(q, a, 0x1.628f1cp-11F);
    q = fmaf(q, a, -0x1.01890ep-7F);
    q = fmaf(q, a, 0x1.b30592p-5F);
    q = fmaf(q, a, 0x1.d603bap-2F);
    const float tails = detail::decay<Fast>(a, fmaf(q, a, 0x1.26b056p+0F));
    return x * (x < 0 ? 0.5F * tails : fmaf(-0.5F, tails, 1));
  }

  lb_glu kind_;
  Activation others_;
};

}  // namespace lb
