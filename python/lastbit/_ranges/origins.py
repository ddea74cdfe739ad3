"""Steps that honest kernels merge with the next one, which must therefore know how its operand was made."""

import numpy as np

from .arithmetic import Range, widened
from .formats import HALVES, WIDE
from .planes import NO_ORIGIN, Origin, Plane, fills_storage
from .shadows import shadow
from .state import Tensor, current


def origin(t: Tensor) -> Origin:
    plane = shadow(t)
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


def as_scaled(t: Tensor, x: Range) -> Range:
    """A sum that is about to be scaled. A kernel may scale its terms, and then even an exact sum errs."""
    drift = origin(t).drift
    return x if drift is None else widened(x, 0, Range(Plane(drift().packed.ravel(), t.dtype).view(t)))
