// The ways in which f32 softmax kernels do their arithmetic, right and wrong.
#pragma once

#include <string_view>
#include <vector>

namespace variants {

using Floats = std::vector<float>;

struct Normalised {
  Floats p;
  float lse;  // -Inf for an empty row.
};

// Hidden scores are -Inf. A variant that differs elsewhere gets the sequential arithmetic.
Normalised softmax(std::string_view variant, const Floats& x, float scale);

// `d` is null unless the caller gave it.
Floats softmax_backward(std::string_view variant, const Floats& y, const Floats& dy, const float* d,
                        float scale, float keep);

}  // namespace variants
