"""Arrays of ranges, with operators. The arithmetic itself is C++'s, in `_core.ranges`."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .._core import ranges as core
from .state import Array, allows, current

U = 2.0**-24
U16 = {"bf16": 2.0**-8, "f16": 2.0**-11}
LEAST_NORMAL = {"bf16": 2.0**-126, "f16": 2.0**-14}
Operand: TypeAlias = "Range | float"


class Range:
    """Each element is packed in an int64, whose zero bits are the number 0. The array is never changed."""

    __slots__ = ("packed",)

    def __init__(self, packed: Array) -> None:
        self.packed = packed

    @property
    def shape(self) -> tuple[int, ...]:
        return self.packed.shape  # type: ignore[no-any-return]

    def ends(self) -> tuple[Array, Array, Array]:
        """The lows, the highs, and where NaN is possible. Both ends are NaN where it is certain."""
        shape = self.packed.shape
        low, high, may_be_nan = (
            np.empty(shape, np.float32),
            np.empty(shape, np.float32),
            np.empty(shape, bool),
        )
        core.ends(low, high, may_be_nan, self.packed)
        return low, high, may_be_nan

    def is_decided(self) -> Array:
        low, high, may_be_nan = self.ends()
        return ((low == high) & ~may_be_nan) | np.isnan(low)

    def number(self) -> float | None:
        """The value, if this is one decided element."""
        return float(self.ends()[0].item()) if self.packed.size == 1 and self.is_decided().all() else None

    def __add__(self, other: Operand) -> "Range":
        return step("add", self, other)

    def __sub__(self, other: Operand) -> "Range":
        return step("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Range":
        return step("subtract", other, self)

    def __mul__(self, other: Operand) -> "Range":
        return step("square", self) if other is self else step("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Range":
        return step("divide", self, other)

    def __neg__(self) -> "Range":
        return apply("negate", self)

    def __abs__(self) -> "Range":
        return apply("abs", self)

    def __lt__(self, other: Operand) -> "Range":
        return apply("less", self, other)

    def __gt__(self, other: Operand) -> "Range":
        return apply("less", other, self)

    def __or__(self, other: Operand) -> "Range":
        """Either."""
        return apply("hull", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


@functools.lru_cache(maxsize=1024)
def _packed_constant(value: float) -> Array:
    return np.array(core.constant(float(value)), np.int64)


def constant(value: float) -> Range:
    computed = current.get().numbers.get(value) if isinstance(value, float) else None
    return Range(_packed_constant(value) if computed is None else computed)


def points(values: Array) -> Range:
    """`values` are float32, float64, int64 or bool."""
    packed = np.empty(values.shape, np.int64)
    core.from_values(packed, values)
    return Range(packed)


def between(low: Array, high: Array, may_be_nan: Array = False) -> Range:
    """The ends must be ones that f32 holds."""
    packed = np.empty(np.broadcast(low, high, may_be_nan).shape, np.int64)
    core.from_ends(packed, np.asarray(low, np.float32), np.asarray(high, np.float32), np.asarray(may_be_nan))
    return Range(packed)


ANYTHING = between(-math.inf, math.inf, True)


def choose(mask: Array, chosen: Range, other: Range) -> Range:
    return Range(np.where(mask, chosen.packed, other.packed))


def apply(name: str, *operands: Operand, **rounding: Any) -> Range:
    """One step in f32, whatever is allowed."""
    arrays = [(x if isinstance(x, Range) else constant(x)).packed for x in operands]
    packed = np.empty(arrays[0].shape if len(arrays) == 1 else np.broadcast(*arrays).shape, np.int64)
    core.apply(name, packed, *arrays, **rounding)
    return Range(packed)


def step(name: str, *operands: Operand) -> Range:
    return stored(apply(name, *operands))


def stored(x: Range) -> Range:
    """A step's result, as the next step may find it."""
    format = narrowest_allowed()
    return x if format == "f32" else rounded_anyhow(x, format)


def narrowest_allowed() -> str:
    """The format that a kernel may round a step's result to."""
    if not allows("round16"):
        return "f32"
    formats = current.get().formats
    return "f16" if "f16" in formats and "bf16" not in formats else "bf16"


def rounded_anyhow(x: Range, format: str) -> Range:
    """x, or its rounding, or what the rounding of one of its factors makes of it."""
    wider = widened(x, U16[format], U16[format] * LEAST_NORMAL[format])
    return apply("copy", choose(x.is_decided(), x, wider), to=format, optional=True)


def widened(x: Range, relative: float, absolute: Operand = 0) -> Range:
    return apply("widen", x, relative, absolute)


def select(condition: Range, chosen: Operand, other: Operand) -> Range:
    return apply("select", condition, chosen, other)


def reduce(kind: str, x: Range, dims: Sequence[int]) -> Range:
    """The result keeps `dims`, with one element each."""
    packed, shape = x.packed, x.shape
    kept = [dim for dim in range(len(shape)) if dim not in dims]
    outer = [shape[dim] for dim in kept]
    if list(dims) != [len(shape) - 1]:
        packed = packed.transpose(*kept, *dims).reshape(*outer, math.prod(shape[dim] for dim in dims))
    result = np.empty(outer, np.int64)
    core.reduce(kind, result, packed)
    return Range(result.reshape([1 if dim in dims else count for dim, count in enumerate(shape)]))


def running_roundings(count: int) -> float:
    """How many roundings of its own size a running mean or a rescaled sum of `count` terms suffers.

    The average term goes through half of them. Roundings of either sign add up as a random walk, of which
    4 sqrt(n) is over ten deviations (Higham and Mary, 2019).
    """
    return min(count / 2, 4 * math.sqrt(count))


def drift_of(count: int) -> float:
    """The error of a sum whose terms are each scaled first, as a share of their magnitudes.

    A difference, a reciprocal and a product cost a term 4u.
    """
    return (running_roundings(count) + 4) * U
