// What one step of an honest f32 kernel may give, for any operands in the given intervals. The result also
// holds the true value. The ends of operands and results are f32 values. docs/reference/ranges.md has the
// rules.
#pragma once

#include "reference/interval.h"

namespace lastbit::ref::interval {

Interval add(const Interval& a, const Interval& b);
Interval subtract(const Interval& a, const Interval& b);
Interval multiply(const Interval& a, const Interval& b);
Interval square(const Interval& x);
// Also as a product with an approximate reciprocal.
Interval divide(const Interval& a, const Interval& b);
Interval divide_ieee(const Interval& a, const Interval& b);
Interval reciprocal(const Interval& x);

// Before any rounding, so its ends need not be f32 values.
Interval true_product(const Interval& a, const Interval& b);

// For an error that the caller has derived. The high ends of `relative` and `absolute` count.
Interval widen(const Interval& x, const Interval& relative, const Interval& absolute);

Interval negate(const Interval& x);
Interval abs(const Interval& x);
Interval floor(const Interval& x);
Interval ceil(const Interval& x);
Interval round(const Interval& x);  // Ties to even.
Interval trunc(const Interval& x);
Interval sign(const Interval& x);  // Of NaN: 0 or NaN.
// The value itself, or cut or rounded to the 10 fraction bits that a tensor core reads.
Interval tf32(const Interval& x);

// These pass a NaN on, as PyTorch does.
Interval maximum(const Interval& a, const Interval& b);
Interval minimum(const Interval& a, const Interval& b);
Interval clamp(const Interval& x, const Interval& low, const Interval& high);
// These drop it, as the GPU's instructions do.
Interval fmax(const Interval& a, const Interval& b);
Interval fmin(const Interval& a, const Interval& b);
// These may do either.
Interval either_max(const Interval& a, const Interval& b);
Interval either_min(const Interval& a, const Interval& b);

// A truth is 0 or 1, or from 0 to 1 if the operands leave it undecided.
Interval less(const Interval& a, const Interval& b);
Interval less_equal(const Interval& a, const Interval& b);
Interval equal(const Interval& a, const Interval& b);
Interval not_equal(const Interval& a, const Interval& b);
Interval is_nan(const Interval& x);
Interval is_inf(const Interval& x);
Interval logical_not(const Interval& x);
Interval select(const Interval& condition, const Interval& a, const Interval& b);

Interval sqrt(const Interval& x);
Interval rsqrt(const Interval& x);
Interval exp(const Interval& x);
Interval exp2(const Interval& x);
Interval expm1(const Interval& x);
Interval log(const Interval& x);
Interval log2(const Interval& x);
Interval log1p(const Interval& x);
Interval pow(const Interval& base, const Interval& exponent);
Interval sin(const Interval& x);
Interval cos(const Interval& x);
Interval erf(const Interval& x);
Interval tanh(const Interval& x);
Interval sigmoid(const Interval& x);
// Also by the GPU's tanh.approx.
Interval tanh_approx(const Interval& x);
Interval sigmoid_approx(const Interval& x);

// How far from the true sigmoid `value` one by tanh.approx may be.
double approximate_sigmoid_error(double value);

}  // namespace lastbit::ref::interval
