"""PyTorch's types: their values as ranges, and what a conversion to each does to a range."""

import functools

import numpy as np
import torch

from .._arrays import FORMATS
from .._core import ranges as core
from .arithmetic import ANYTHING, Range, apply, between, choose, points
from .state import Dtype, ReferenceFault, Tensor, current

NARROW = {
    dtype: format
    for name, format in FORMATS.items()
    if "float" in name and format not in ("f32", "e2m1") and (dtype := getattr(torch, name, None))
}
HALVES = (torch.bfloat16, torch.float16)
WIDE = (torch.float32, torch.float64)
_CODES = {1: torch.uint8, 2: torch.int16}


def values_of(t: Tensor) -> Range:
    """The tensor's own values, as points."""
    dtype = t.dtype
    if format := NARROW.get(dtype):
        packed = np.empty(t.shape, np.int64)
        core.from_codes(packed, t.view(_CODES[dtype.itemsize]).numpy(), format)
        return Range(packed)
    if dtype in WIDE:
        return points(t.numpy(force=True))
    if dtype.is_floating_point:
        raise ReferenceFault(f"lastbit cannot compute on {dtype}. View it as torch.uint8, and unpack it.")
    return points(t.numpy().astype(np.int64, copy=False))


@functools.cache
def holds(wide: Dtype, narrow: Dtype) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if narrow in (wide, torch.bool):
        return True
    if narrow.is_floating_point:
        return wide in WIDE and wide.itemsize > narrow.itemsize
    return wide.is_floating_point and wide.itemsize > narrow.itemsize  # type: ignore[no-any-return]


def anything(dtype: Dtype) -> Range:
    if dtype.is_floating_point:
        return ANYTHING
    return between(0, 1) if dtype == torch.bool else between(torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def rounded(x: Range, format: str, *, optional: bool = False) -> Range:
    # Past the largest FP8 value, PyTorch's casts give NaN or Inf, and the hardware's saturate.
    overflow = "special" if format in ("bf16", "f16") else "either"
    return apply("copy", x, to=format, optional=optional, overflow=overflow)


def converted(x: Range, dtype: Dtype) -> Range:
    """f64 is treated as f32: a reference may use it, but the kernel need not."""
    if dtype in WIDE:
        return x
    if dtype in NARROW:
        return rounded(x, NARROW[dtype], optional=dtype in HALVES and current.get().may_skip_casts)
    if dtype == torch.bool:
        return apply("not_equal", x, 0)
    whole = apply("trunc", x)
    low, high, may_be_nan = whole.ends()
    limits = torch.iinfo(dtype)
    fits = (low >= np.float32(limits.min)) & (high <= np.float32(limits.max)) & ~may_be_nan
    return whole if fits.all() else choose(fits, whole, anything(dtype))
