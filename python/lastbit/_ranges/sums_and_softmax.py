"""Sums, means and products, whole or running, and the softmax family."""

import math
from collections.abc import Sequence

import numpy as np

from .._core import ranges as core
from .arithmetic import (
    Range,
    U,
    apply,
    between,
    choose,
    drift_of,
    reduce,
    running_roundings,
    select,
    step,
    stored,
    widened,
)
from .formats import HALVES, NARROW, converted
from .origins import origin
from .planes import NO_ORIGIN, Origin
from .rules import Dims, Result, computed, dims_of
from .shadows import read
from .state import Dtype, Tensor, allows


def _terms(x: Tensor, dtype: Dtype) -> Range:
    return read(x) if dtype in (None, x.dtype) else converted(read(x), dtype)


def _drift(terms: Range, dims: Sequence[int]) -> Range:
    count = math.prod(terms.shape[each] for each in dims)
    return apply("multiply", reduce("sum", abs(terms), dims), drift_of(count))


@computed("sum")
def _sum(x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Dtype = None) -> Result:
    terms, dims = _terms(x, dtype), dims_of(x, dim)
    total = reduce("sum", terms, dims)
    if not x.dtype.is_floating_point:
        return total, NO_ORIGIN
    return stored(total), NO_ORIGIN if origin(x).step == "square" else Origin(
        drift=lambda: _drift(terms, dims)
    )


@computed("prod")
def _product(x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Dtype = None) -> Range:
    return stored(reduce("product", _terms(x, dtype), dims_of(x, dim)))


@computed("mean")
def _mean(x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Dtype = None) -> Range:
    terms, dims = _terms(x, dtype), dims_of(x, dim)
    count = math.prod(x.shape[each] for each in dims)
    total = reduce("sum", terms, dims)
    if origin(x).step != "square":
        # Welford's running mean errs even where the sum is exact. Nobody takes a mean of squares that way.
        total = widened(total, 0, _drift(terms, dims))
        total = select(apply("is_inf", total), total | math.nan, total)
    return total / count


def _scan(kind: str, x: Tensor, dim: int, dtype: Dtype = None) -> Range:
    terms = np.atleast_1d(_terms(x, dtype).packed)
    result = np.empty(terms.shape, np.int64)
    # On a GPU, PyTorch's own scans keep their partial results in the tensor's type.
    is_narrow = (dtype or x.dtype) in HALVES and allows("round16")
    core.scan(
        kind,
        result.swapaxes(dim, -1),
        terms.swapaxes(dim, -1),
        NARROW[dtype or x.dtype] if is_narrow else "f32",
    )
    return stored(Range(result)) if x.dtype.is_floating_point else Range(result)


computed("cumsum")(lambda *args, **kwargs: _scan("sum", *args, **kwargs))
computed("cumprod")(lambda *args, **kwargs: _scan("product", *args, **kwargs))


class _Softmax:
    """The errors are those that reference/softmax_ranges.cpp derives.

    So they cover a running maximum, exp2 of scores that were scaled apart, exp(x - lse) and x - lse.
    """

    def __init__(self, t: Tensor, dim: Dims) -> None:
        x, dims = read(t), dims_of(t, dim)
        top = reduce("maximum", x, dims)
        low, high, _ = top.ends()
        # Any shift cancels, so one end serves for the whole range.
        self.top = choose(np.isfinite(low) & np.isfinite(high), between(high, high), top)
        fixed_error = apply("multiply", apply("add", abs(self.top), 2), 6 * U)
        self.below = widened(x - self.top, 9 * U, fixed_error)
        self.terms = step("exp", self.below)  # This adds its own 4u + 3u |x|.
        rescalings = running_roundings(math.prod(x.shape[each] for each in dims))
        self.total = stored(widened(reduce("rescaled_sum", self.terms, dims), 6 * U * rescalings))


@computed("_softmax")
def _softmax(x: Tensor, dim: int, half_to_float: bool = False) -> Result:
    row = _Softmax(x, dim)
    return row.terms / row.total, Origin("softmax")


@computed("_safe_softmax")
def _safe_softmax(x: Tensor, dim: int, dtype: Dtype = None) -> Result:
    row = _Softmax(x, dim)
    return select(apply("equal", row.top, -math.inf), 0, row.terms / row.total), Origin("softmax")


@computed("_log_softmax")
def _log_softmax(x: Tensor, dim: int, half_to_float: bool = False) -> Range:
    row = _Softmax(x, dim)
    return row.below - step("log", row.total)


@computed("logsumexp")
def _log_sum_exp(x: Tensor, dim: Dims, keepdim: bool = False) -> Range:
    row = _Softmax(x, dim)
    return select(apply("is_inf", row.top), row.top, row.top + step("log", row.total))
