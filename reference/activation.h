// The activations of mx_quantize and their derivatives (docs/reference/ops/activations.md).
#pragma once

#include "reference/interval.h"

namespace lastbit::ref {

enum class Activation { none, gelu, qgelu, silu, relu, srelu };

// gelu, qgelu and silu are x * sigmoid(u(x)). Only they use exp and a division, so only they have a fast
// range.
constexpr bool uses_sigmoid(Activation act) { return act >= Activation::gelu && act <= Activation::silu; }

// The exact recipe.
float activate(Activation act, float x);
float derivative(Activation act, float x);

// What math=fast allows for act(x), and for grad * act'(x). `act` is one that uses the sigmoid.
Interval fast_activation(Activation act, float x);
Interval fast_backward(Activation act, float x, float grad);

}  // namespace lastbit::ref
