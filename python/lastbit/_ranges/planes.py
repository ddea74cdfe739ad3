"""An int64 for each element of a storage. Views of a tensor share it as they share the storage."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arithmetic import Range
from .state import Array, Dtype, Tensor


def element_count(t: Tensor) -> int:
    return t.untyped_storage().nbytes() // t.element_size()  # type: ignore[no-any-return]


def fills_storage(t: Tensor) -> bool:
    return t.is_contiguous() and t.numel() == element_count(t)  # type: ignore[no-any-return]


class Origin(NamedTuple):
    """How a storage's values were made. See origins.py."""

    step: str = ""  # "square" or "softmax".
    terms: tuple[Range, ...] = ()  # Of an addition.
    drift: Callable[[], Range] | None = None  # Of a long sum: its error if each term is rounded.


NO_ORIGIN = Origin()


class Plane:
    """Planes share their arrays until one is written to."""

    __slots__ = ("dtype", "flat", "is_private", "origin")

    def __init__(self, flat: Array, dtype: Dtype) -> None:
        self.flat = flat
        self.dtype = dtype
        self.is_private = False
        self.origin = NO_ORIGIN

    @staticmethod
    def of(t: Tensor, array: Array) -> "Plane":
        """For a tensor that has its storage to itself."""
        if fills_storage(t):
            return Plane(array.ravel(), t.dtype)
        plane = Plane(np.zeros(element_count(t), np.int64), t.dtype)
        plane.view(t)[...] = array
        return plane

    def view(self, t: Tensor) -> Array:
        if t.is_contiguous():
            start = t.storage_offset()
            return self.flat[start : start + t.numel()].reshape(t.shape)
        strides = [8 * stride for stride in t.stride()]
        return np.ndarray(t.shape, np.int64, self.flat, 8 * t.storage_offset(), strides)

    def read(self, t: Tensor) -> Array:
        return self.view(t).copy() if self.is_private else self.view(t)

    def write(self, t: Tensor, array: Array) -> None:
        if not self.is_private:
            self.flat, self.is_private, self.origin = self.flat.copy(), True, NO_ORIGIN
        self.view(t)[...] = array
