"""Where each element came from, as bits that follow it through the reference."""

from collections.abc import Iterable

import numpy as np

from .planes import Plane, element_count
from .state import Array, Tensor, current

UNWRITTEN = 1
UNORDERED = 2  # Its place along the axis of a topk(sorted=False) is the kernel's to choose.
FIRST_GOT = 4  # Then one bit for each of the kernel's outputs.
_KEPT_SHIFT = 28
KEPT = (
    -1 << _KEPT_SHIFT
)  # Which element of the inputs that are updated in place it is, while it is only moved.

_ATTRIBUTE = "_lastbit_marks"
_NONE = np.zeros((), np.int64)


def _plane(t: Tensor) -> Plane | None:
    plane: Plane | None = t.untyped_storage().__dict__.get(_ATTRIBUTE)
    if plane is None or plane.dtype.itemsize == t.element_size():
        return plane
    by_byte = np.repeat(plane.flat, plane.dtype.itemsize)[: element_count(t) * t.element_size()]
    return Plane(np.bitwise_or.reduce(by_byte.reshape(-1, t.element_size()), axis=1), t.dtype)


def has(t: Tensor) -> bool:
    return _ATTRIBUTE in t.untyped_storage().__dict__


def read(t: Tensor) -> Array:
    """One zero, if the tensor has none."""
    plane = _plane(t)
    return _NONE if plane is None else plane.read(t)


def read_all(t: Tensor) -> Array:
    return read(t) if has(t) else np.zeros(t.shape, np.int64)


def write(t: Tensor, bits: Array) -> None:
    plane = _plane(t)
    if plane is None:
        if not np.any(bits):
            return
        plane = Plane(np.zeros(element_count(t), np.int64), t.dtype)
        plane.is_private = current.get().has_marks = True
    plane.write(t, bits)
    setattr(t.untyped_storage(), _ATTRIBUTE, plane)


def places(t: Tensor, first: int) -> Array:
    """Marks within KEPT that number the tensor's elements."""
    return np.arange(first, first + t.numel()).reshape(t.shape) << _KEPT_SHIFT


def of_any(tensors: Iterable[Tensor]) -> int:
    """The marks of a result that may hang on any element of these."""
    bits = 0
    for t in tensors:
        bits |= int(np.bitwise_or.reduce(read(t), axis=None))
    return bits & ~KEPT


def of_each(tensors: Iterable[Tensor]) -> Array:
    """The marks of an elementwise result."""
    bits = _NONE
    for t in tensors:
        bits = bits | read(t)
    return bits & ~KEPT
