"""Steps that honest kernels merge with the next one, which must therefore know how its operand was made."""

import math

import numpy as np
import torch

from .arithmetic import Range, U, apply, widened
from .formats import HALVES, WIDE
from .planes import NO_ORIGIN, Origin, Plane, fills_storage
from .shadows import shadow
from .state import Tensor, current


def origin(t: Tensor) -> Origin:
    plane = shadow(t) if isinstance(t, torch.Tensor) else None
    return NO_ORIGIN if plane is None or plane.dtype != t.dtype else plane.origin


def set_origin(t: Tensor, made_by: Origin) -> None:
    """A rounding that may not be skipped parts a step from the next."""
    if made_by is NO_ORIGIN or not (t.dtype in WIDE or (t.dtype in HALVES and current.get().may_skip_casts)):
        return
    if plane := shadow(t):
        plane.origin = made_by if fills_storage(t) else Origin(made_by.step)


def copy_origin(source: Tensor, target: Tensor) -> None:
    made_by = origin(source)
    if made_by is not NO_ORIGIN and source.shape == target.shape:
        set_origin(target, made_by if fills_storage(source) else Origin(made_by.step))


def terms_of(t: Tensor) -> tuple[Range, ...]:
    """The two that were added to give `t`, if any."""
    terms = origin(t).terms
    is_aligned = terms and fills_storage(t) and np.broadcast(*(x.packed for x in terms)).shape == t.shape
    return terms if is_aligned else ()


def as_scaled(t: Tensor, x: Range, by: Tensor) -> Range:
    """A sum that is about to be scaled. A kernel may scale its terms, and then even an exact sum errs."""
    if drift := origin(t).drift:
        return widened(x, 0, Range(Plane(drift().packed.ravel(), t.dtype).view(t)))
    terms = terms_of(t)
    if not terms or (isinstance(by, int | float) and abs(math.frexp(by)[0]) == 0.5):
        return x
    return widened(x, 0, apply("multiply", apply("add", abs(terms[0]), abs(terms[1])), 2 * U))
