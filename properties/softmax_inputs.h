// What the descriptions of softmax and softmax_backward share: parameters, and data that aims at their edges.
#pragma once

#include "harness/model/op.h"
#include "reference/softmax.h"

namespace lastbit::softmax_inputs {

// batch, rows, cols and dtype.
std::vector<Param> shape_params();
Param scale_param();
Param dropout_param();
Param math_param();
Param window_param(const std::string& side);
Param empty_row_param();

// What hides or drops an element, from `causal` to `rng`. Attention has them too.
std::vector<Param> masking_params();
ref::Visibility visibility_of(const Params& params);
ref::Dropout dropout_of(const Params& params);

std::vector<float> read_row(const Tensor& tensor, int64_t line);

// Each is in units of 1 / scale, so that the exponentials are neither all 0 nor all 1.
std::vector<Fill> score_fills(float scale);
std::vector<Fill> length_fills(int64_t cols);
std::vector<Fill> mask_fills();

// Rows that sum to about 1. A share of the elements is 0, and a share has its sign bit set.
Fill probabilities(double zeros, double dropped);

// Values close to one another, so that g - D cancels.
void fill_nearly_constant(Tensor& tensor, Rng& rng);

Fill constant(double value);

}  // namespace lastbit::softmax_inputs
