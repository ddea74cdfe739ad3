// The activations of mx_quantize and their derivatives (docs/reference/ops/activations.md).
#pragma once

namespace lastbit::ref {

enum class Activation { none, gelu, qgelu, silu, relu, srelu };

// gelu, qgelu and silu are x * sigmoid(u(x)). Only they use exp and a division, so only they have a fast
// range.
constexpr bool uses_sigmoid(Activation act) { return act >= Activation::gelu && act <= Activation::silu; }

// The exact recipe.
float activate(Activation act, float x);
float derivative(Activation act, float x);

// The values that a result may have. NaN at both ends means that it must be NaN.
struct Bounds {
  double low;
  double high;
  bool may_be_nan = false;  // Besides.
  bool open = false;        // The budget sets no bound, so the ends are those of the function itself.
};

// What math=fast allows for act(x), and for grad * act'(x). `act` is one that uses the sigmoid.
Bounds fast_activation(Activation act, float x);
Bounds fast_backward(Activation act, float x, float grad);

}  // namespace lastbit::ref
