"""The ranges of tensors. A storage with no shadow is exact: each element is just what it holds."""

import numpy as np
import torch

from .arithmetic import Range, apply, choose, points
from .formats import NARROW, anything, converted, rounded, values_of
from .planes import Plane, fills_storage
from .state import Array, Dtype, Tensor

_ATTRIBUTE = "_lastbit_ranges"  # PyTorch keeps a storage's Python object for as long as the storage.


def shadow(t: Tensor) -> Plane | None:
    return t.untyped_storage().__dict__.get(_ATTRIBUTE)  # type: ignore[no-any-return]


def _set_shadow(t: Tensor, plane: Plane | None) -> None:
    setattr(t.untyped_storage(), _ATTRIBUTE, plane)


def is_exact(t: Tensor) -> bool:
    return shadow(t) is None


def is_decided(t: Tensor) -> bool:
    return is_exact(t) or bool(read(t).is_decided().all())


def read(t: Tensor) -> Range:
    if t.is_neg():
        return -read(torch._neg_view(t))
    plane = shadow(t)
    if plane is None:
        return values_of(t)
    return Range((plane if plane.dtype == t.dtype else _reinterpreted(plane, t)).read(t))


def attach(out: Tensor, x: Range) -> None:
    """Gives a new tensor its ranges. They are broadcast, or only lack or have dimensions of one element."""
    packed, count = x.packed, out.numel()
    if count == 0:
        return
    if packed.shape != out.shape:
        packed = (
            packed.reshape(out.shape) if packed.size == count else np.broadcast_to(packed, out.shape).copy()
        )
    if out.dtype.is_floating_point or not x.is_decided().all():
        _set_shadow(out, Plane.of(out, packed))


def settle(out: Tensor, x: Range) -> None:
    """As `attach`, for a step's result that is still to be converted to the tensor's type."""
    attach(out, converted(x, out.dtype))


def write(t: Tensor, x: Range | None) -> None:
    """Follows a write to an existing tensor. None: its new values are exact."""
    plane = shadow(t)
    if fills_storage(t):
        _set_shadow(t, None)
        if x is not None:
            attach(t, x)
    elif plane is not None or x is not None:
        if plane is None:
            plane = Plane(values_of(_whole(t, t.dtype)).packed, t.dtype)
        elif plane.dtype != t.dtype:
            plane = _reinterpreted(plane, t)
        plane.write(t, (values_of(t) if x is None else x).packed)
        _set_shadow(t, plane)


def _whole(t: Tensor, dtype: Dtype) -> Tensor:
    return torch.empty(0, dtype=dtype).set_(t.untyped_storage())


def _reinterpreted(plane: Plane, t: Tensor) -> Plane:
    """A bit cast. On each side of zero, codes are ordered as their values are."""
    source, target = plane.dtype, t.dtype
    x = rounded(Range(plane.flat), NARROW[source]) if source in NARROW else Range(plane.flat)
    actual = values_of(_whole(t, target))
    low, high, may_be_nan = x.ends()
    is_known = (low == high) & ~may_be_nan
    if source.itemsize != target.itemsize:
        bytes_known = np.repeat(is_known, source.itemsize)[: actual.packed.size * target.itemsize]
        return Plane(
            choose(bytes_known.reshape(-1, target.itemsize).all(1), actual, anything(target)).packed, target
        )

    def cast(ends: Array) -> Array:
        ends = torch.from_numpy(ends + np.float32(0)).double()
        if not source.is_floating_point and source != torch.bool:
            ends = ends.clamp(torch.iinfo(source).min, min(torch.iinfo(source).max, 2**63 - 1024))
        return ends.to(source).view(target).double().numpy()

    first, last = cast(low), cast(high)
    is_ordered = ((low < 0) == (high < 0)) & (np.signbit(first) == np.signbit(last))
    is_ordered &= ~(may_be_nan | np.isnan(first) | np.isnan(last))
    span = choose(is_ordered, apply("hull", points(first), points(last)), anything(target))
    return Plane(choose(is_known, actual, span).packed, target)


def integer_ends(x: Tensor | int) -> tuple[Array, Array]:
    """As int64. Ranges hold 24 bits, so exact integers do not go through them."""
    if not isinstance(x, torch.Tensor) or is_exact(x):
        values = np.asarray(x).astype(np.int64)
        return values, values
    low, high, _ = read(x).ends()
    return np.clip(low, -(2.0**62), 2.0**62).astype(np.int64), np.clip(high, -(2.0**62), 2.0**62).astype(
        np.int64
    )
