"""Elementwise math."""

import functools
import math
from collections.abc import Callable

import numpy as np
import torch

from .arithmetic import ANYTHING, Operand, Range, U, apply, choose, points, select, step, stored, widened
from .planes import Origin
from .rules import Result, elementwise, rewrite
from .state import Tensor, allows

_STEPS = "sqrt rsqrt reciprocal exp exp2 expm1 log log2 log1p sin cos erf"

for _name in _STEPS.split():
    elementwise(_name)(functools.partial(step, _name))

for _name, _step in {
    "neg": "negate",
    "abs": "abs",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
    "sign sgn": "sign",
    "isnan": "is_nan",
    "isinf": "is_inf",
    "logical_not": "logical_not",
}.items():
    elementwise(_name, keeps_exact=True)(functools.partial(apply, _step))

for _name, _step in {
    "maximum clamp_min": "maximum",
    "minimum clamp_max": "minimum",
    "fmax": "fmax",
    "fmin": "fmin",
    "lt": "less",
    "le": "less_equal",
}.items():
    elementwise(_name)(functools.partial(apply, _step))


@elementwise("ne")
def not_equal(a: Range, b: Operand) -> Range:
    return apply("is_nan", a) if a is b else apply("not_equal", a, b)


@elementwise("div.Tensor_mode div.Scalar_mode", rounds_numbers=False)
def divide(a: Range, b: Range, rounding_mode: str | None = None) -> Range:
    if rounding_mode is None:
        return a / b
    whole = apply(rounding_mode, apply("divide_ieee", a, b))
    return select(apply("is_inf", abs(a) | abs(b) | whole), ANYTHING, whole)  # PyTorch goes by the remainder.


elementwise("gt")(lambda a, b: b < a)
elementwise("ge")(lambda a, b: apply("less_equal", b, a))
elementwise("eq")(lambda a, b: apply("logical_not", not_equal(a, b)))
elementwise("logical_and")(lambda a, b: apply("minimum", not_equal(a, 0), not_equal(b, 0)))
elementwise("logical_or")(lambda a, b: apply("maximum", not_equal(a, 0), not_equal(b, 0)))
elementwise("logical_xor")(lambda a, b: not_equal(not_equal(a, 0), not_equal(b, 0)))
elementwise("relu", keeps_exact=True)(lambda x: apply("maximum", x, 0))
elementwise("addcmul")(lambda x, a, b, value=1: x + (a * b * value | a * value * b))
elementwise("addcdiv")(lambda x, a, b, value=1: x + (a / b * value | a * value / b))
elementwise("frac")(lambda x: apply("subtract", x, apply("trunc", x)))
elementwise("log10")(lambda x: step("log2", x) * math.log10(2))
elementwise("tan")(lambda x: step("sin", x) / step("cos", x))
elementwise("cosh")(lambda x: _monotonic(torch.cosh, abs(x)))
elementwise("floor_divide")(lambda a, b: divide(a, b, rounding_mode="floor"))
elementwise("remainder")(lambda a, b: _remainder(a, b, "floor"))
elementwise("fmod")(lambda a, b: _remainder(a, b, "trunc"))


def _remainder(a: Range, b: Range, rounding: str) -> Range:
    whole = apply("multiply", divide(a, b, rounding), b)
    return apply("subtract", a, whole)


@elementwise("round")
def _round(x: Range, decimals: int = 0) -> Range:
    return apply("round", x) if decimals == 0 else apply("round", x * 10.0**decimals) / 10.0**decimals


@elementwise("clamp")
def _clamp(x: Range, low: Range | None = None, high: Range | None = None) -> Range:
    return apply("clamp", x, -math.inf if low is None else low, math.inf if high is None else high)


elementwise("hardtanh")(lambda x, low=-1, high=1: apply("clamp", x, low, high))


@elementwise("signbit", keeps_exact=True)
def _sign_bit(x: Range) -> Range:
    low, high, may_be_nan = x.ends()
    is_open = may_be_nan | ((low <= 0) & (high >= 0))  # A zero or a NaN may have either sign.
    return choose(is_open, apply("hull", 0, 1), x < 0)


elementwise("copysign")(lambda x, sign: select(_sign_bit(sign), -abs(x), abs(x)))

_POWERS: dict[float | None, Callable[[Range], Range]] = {
    1: lambda x: x,
    0.5: lambda x: step("sqrt", x),
    -0.5: lambda x: step("rsqrt", x),
    -1: lambda x: step("reciprocal", x),
}


elementwise("pow")(functools.partial(step, "pow"))


@elementwise("pow.Tensor_Scalar")
def _power(x: Range, exponent: Range) -> Result:
    number = exponent.number()
    if number == 2:
        return x * x, Origin("square")
    if number not in _POWERS:
        return step("pow", x, exponent)
    # A root of -Inf is NaN, but its power is not.
    return select(apply("equal", x, -math.inf), ANYTHING, _POWERS[number](x))


@rewrite("pow")
def _power_by_squares(x: Tensor, exponent: Tensor) -> Tensor:
    """PyTorch's kernels round the square to the tensor's type."""
    if isinstance(exponent, torch.Tensor) or exponent not in (3, -2) or not x.is_floating_point():
        return NotImplemented
    return x * x * x if exponent == 3 else (x * x).reciprocal()


@elementwise("lerp", rounds_numbers=False)
def _lerp(start: Range, end: Range, weight: Range) -> Range:
    """From either end, or as a moving average is written."""
    rest, distance = 1 - weight, end - start
    return (start + weight * distance) | (end - rest * distance) | (rest * start + weight * end)


def _monotonic(function: Callable[[Tensor], Tensor], x: Range) -> Range:
    """CUDA's functions of this kind err by at most 4 units in the last place, which is 8u."""
    low, high, may_be_nan = x.ends()
    first, last = (function(torch.from_numpy(end).double()).numpy() for end in (low, high))
    result = widened(points(first) | points(last), 8 * U)
    is_open = (may_be_nan | np.isnan(first) | np.isnan(last)) & (low < high)
    return stored(choose(is_open, ANYTHING, choose(may_be_nan, result | math.nan, result)))


for _name in ["atan", "asin", "acos", "sinh", "asinh", "acosh", "atanh", "erfc", "erfinv"]:
    elementwise(_name)(functools.partial(_monotonic, getattr(torch, _name)))


@elementwise("tanh")
def tanh(x: Range) -> Range:
    return step("tanh_approx" if allows("tanh_approx") else "tanh", x)


@elementwise("sigmoid")
def sigmoid(x: Range) -> Range:
    return step("sigmoid_approx" if allows("tanh_approx") else "sigmoid", x)


elementwise("silu")(lambda x: x * sigmoid(x))


@elementwise("gelu")
def _gelu(x: Range, approximate: str = "none") -> Range:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + step("erf", x * math.sqrt(0.5)))


@elementwise("softplus", rounds_numbers=False)
def _softplus(x: Range, beta: Operand = 1, threshold: Operand = 20) -> Range:
    scaled = x * beta
    grown = step("exp", scaled)
    return select(scaled > threshold, x, (step("log1p", grown) | step("log", 1 + grown)) / beta)


@elementwise("elu", rounds_numbers=False)
def _elu(x: Range, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Range:
    scaled = x * input_scale
    return select(x > 0, x, (step("expm1", scaled) | (step("exp", scaled) - 1)) * alpha) * scale
