"""Bitwise operations, for integers that are not decided: the bits of a float's range, say."""

import functools

import numpy as np
import torch

from .arithmetic import Range, choose, points
from .formats import anything
from .rules import Call, mark_from_each, rule
from .shadows import integer_ends, settle
from .state import Array, Dtype, Tensor

Ends = tuple[Array, Array]


def _known_bits(ends: Ends) -> Ends:
    """The bits that are set in every value between the ends, and those that are set in some."""
    low, high = ends
    unknown = low ^ high
    for shift in (1, 2, 4, 8, 16, 32):
        unknown = unknown | (unknown >> shift)
    return low & ~unknown, low | unknown


def _span(first: Array, last: Array) -> Range:
    return points(np.asarray(first)) | points(np.asarray(last))


def _logic(name: str, dtype: Dtype, a: Ends, b: Ends) -> Range:
    (a_all, a_some), (b_all, b_some) = _known_bits(a), _known_bits(b)
    if name == "and":
        in_all, in_some = a_all & b_all, a_some & b_some
    elif name == "or":
        in_all, in_some = a_all | b_all, a_some | b_some
    else:
        in_all, in_some = (a_all & ~b_some) | (b_all & ~a_some), (a_some & ~b_all) | (b_some & ~a_all)
    return choose((in_all ^ in_some) >= 0, _span(in_all, in_some), anything(dtype))


def _shift(is_left: bool, dtype: Dtype, x: Ends, count: Ends) -> Range:
    counts = [np.clip(end, 0, 63) for end in count]
    corners = [np.ldexp(end.astype(float), by) if is_left else end >> by for end in x for by in counts]
    result = _span(functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners))
    return choose((count[0] >= 0) & (count[1] < 8 * dtype.itemsize), result, anything(dtype))


def _not(dtype: Dtype, x: Ends) -> Range:
    ones = 1 if dtype == torch.bool else -1 if dtype.is_signed else torch.iinfo(dtype).max
    return _span(ones - x[1], ones - x[0])


def _bitwise(function: "functools.partial[Range]", call: Call) -> Tensor:
    out = call.run()
    if not call.is_exact():
        settle(out, function(out.dtype, *map(integer_ends, call.args)))
    mark_from_each(call, out)
    return out


for _names, _function in {
    "bitwise_and": functools.partial(_logic, "and"),
    "bitwise_or": functools.partial(_logic, "or"),
    "bitwise_xor": functools.partial(_logic, "xor"),
    "bitwise_not": functools.partial(_not),
    "bitwise_left_shift __lshift__": functools.partial(_shift, True),
    "bitwise_right_shift __rshift__": functools.partial(_shift, False),
}.items():
    rule(_names)(functools.partial(_bitwise, _function))
