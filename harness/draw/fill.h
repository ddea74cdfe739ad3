// Input data that suits any op, and the pieces from which ops build fills of their own.
#pragma once

#include "harness/model/space.h"

namespace lastbit {

// An exponent at an edge of the format (or any), crossed with a fraction whose bits form a run.
Code edge_code(const Format& format, Rng& rng);

// NaNs of both kinds, Inf, M, zeros, the smallest values, and a few plain ones, of either sign.
std::vector<Code> special_codes(const Format& format);

// The code `steps` away from `code` in magnitude, stopping at zero and at M.
Code nudge(const Format& format, Code code, int steps);

// Standard normal values times 2^exponent. For an integer format, any bits.
void fill_normal(Tensor& tensor, Rng& rng, int exponent = 0);

// The first is all zeros.
const std::vector<Fill>& generic_fills();

bool satisfies(const Format& format, Code code, Values values);
bool satisfies(const Tensors& tensors, const PerTensor<Values>& values);

// Replaces what `values` rules out, keeping sign and fraction where it can.
Code restricted(const Format& format, Code code, Values values);
void restrict_values(Tensor& tensor, Values values);

}  // namespace lastbit
