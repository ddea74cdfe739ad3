"""Arithmetic that the reference does in Python on a parameter, and that a kernel does in f32.

In f32, 1 - 0.999 is off by 200 units in its last place. PyTorch takes only the value of a float, so the run
keeps the range of each computed one by its value.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from .arithmetic import Range, apply, constant
from .state import current


def _enter(value: float, x: Range) -> None:
    current.get().numbers[value] = (x | constant(value)).packed


def _operator(function: Callable[[Any, Any], Any], step: str, is_reflected: bool = False) -> Any:
    def compute(self: float, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        a, b = (float(other), float(self)) if is_reflected else (float(self), float(other))
        value = function(a, b)
        if not isinstance(value, float) or current.get(None) is None:
            return value
        x = apply(step, a, b)
        _enter(value, x)
        _enter(-value, -x)
        if value > 0:  # math.sqrt gives a plain float.
            _enter(math.sqrt(value), apply("sqrt", x))
        return Number(value)

    return compute


class Number(float):
    __add__ = __radd__ = _operator(operator.add, "add")
    __mul__ = __rmul__ = _operator(operator.mul, "multiply")
    __sub__ = _operator(operator.sub, "subtract")
    __rsub__ = _operator(operator.sub, "subtract", is_reflected=True)
    __truediv__ = _operator(operator.truediv, "divide")
    __rtruediv__ = _operator(operator.truediv, "divide", is_reflected=True)
    __pow__ = _operator(operator.pow, "pow")
    __rpow__ = _operator(operator.pow, "pow", is_reflected=True)

    def __neg__(self) -> "Number":
        return Number(-float(self))


def tracked(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(tracked, value))
    return Number(value) if type(value) is float else value
