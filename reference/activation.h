// The activations of mx_quantize and glu_quantize, and their derivatives (docs/reference/ops/activations.md).
#pragma once

#include "reference/interval.h"

namespace lastbit::ref {

enum class Activation { none, gelu, qgelu, silu, relu, srelu, gelu_erf };

// gelu, qgelu and silu are x * sigmoid(u(x)). Of those in mx_quantize, only they have a fast range.
constexpr bool uses_sigmoid(Activation act) { return act >= Activation::gelu && act <= Activation::silu; }

// The exact recipe. gelu_erf has no derivative.
float activate(Activation act, float x);
float derivative(Activation act, float x);

// What math=fast allows for act(x), and for grad * act'(x). `act` uses the sigmoid, or for the first is
// gelu_erf.
Interval fast_activation(Activation act, float x);
Interval fast_backward(Activation act, float x, float grad);

// What it allows for act(x) * up, where both are of `dtype`.
Interval fast_gated(Activation act, float x, float up, const Format& dtype);

}  // namespace lastbit::ref
