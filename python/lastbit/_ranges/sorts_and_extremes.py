"""Sorts, searches, maxima and minima (running ones too), and whatever else jumps where ranges overlap."""

from typing import Any

import numpy as np
import torch

from . import marks
from .arithmetic import ANYTHING, Range, apply, between, choose, points, reduce
from .formats import anything
from .rules import Call, Dims, computed, dims_of, mark_from_any, rewrite, rule, tensors_in
from .shadows import attach, is_decided, is_exact, read
from .state import Array, ReferenceFault, Tensor, current


def _keys(x: Tensor, dim: int, descending: bool) -> tuple[Array, Array, Array]:
    """Lows and highs that rise along the last axis's order, and the rows whose order is unknown."""
    if is_exact(x):
        low = high = (x.double() if x.dtype.is_floating_point else x.long()).numpy(force=True)
        may_be_nan = np.isnan(low)  # PyTorch's own kernels differ on where a NaN goes.
    else:
        low, high, may_be_nan = read(x).ends()
    low, high, may_be_nan = (np.atleast_1d(each).swapaxes(dim, -1) for each in (low, high, may_be_nan))
    is_open = may_be_nan.any(-1, keepdims=True)
    if descending:
        low, high = (-high, -low) if low.dtype.kind == "f" else (~high, ~low)
    return low, high, is_open


def _sorted(out: Any, x: Tensor, dim: int, descending: bool, is_stable: bool) -> None:
    """The n-th value lies between the n-th low and the n-th high. Its index is any of those that overlap."""
    values, indexes = out
    if values.numel() == 0:
        return
    low, high, is_open = _keys(x, dim, descending)
    count = values.shape[dim] if values.dim() else 1
    order = np.argsort(low, axis=-1, kind="stable")
    lows, highs = np.take_along_axis(low, order, -1), np.take_along_axis(high, order, -1)
    starts = np.ones(order.shape, bool)
    starts[..., 1:] = np.maximum.accumulate(highs, -1)[..., :-1] < lows[..., 1:]
    if is_stable:
        starts |= (low == high).all(-1, keepdims=True)
    starts[..., 1:] &= ~is_open
    first, group = np.flatnonzero(starts), np.cumsum(starts).reshape(order.shape)[..., :count] - 1
    least, most = (each.reduceat(order.ravel(), first)[group] for each in (np.minimum, np.maximum))
    attach(indexes, Range((points(least) | points(most)).packed.swapaxes(dim, -1)))
    if is_exact(x) and not is_open.any():
        return
    low, high, _ = (np.atleast_1d(each).swapaxes(dim, -1) for each in read(x).ends())
    result = between(*(np.sort(end)[..., :: -1 if descending else 1][..., :count] for end in (low, high)))
    attach(values, Range(choose(is_open, anything(x.dtype), result).packed.swapaxes(dim, -1)))


@rule("sort")
def _sort(call: Call) -> Any:
    out, given = call.run(), call.named()
    is_stable = bool(given.get("stable"))
    _sorted(out, given["self"], given.get("dim", -1), given.get("descending", False), is_stable=is_stable)
    mark_from_any(call, out)
    return out


@rule("topk")
def _top(call: Call) -> Any:
    given = call.named()
    out = call.op(**given | {"sorted": True})
    _sorted(out, given["self"], given.get("dim", -1), given.get("largest", True), is_stable=False)
    mark_from_any(call, out)
    if given["k"] > 1 and not given.get("sorted", True):
        for t in out:
            marks.write(t, marks.read(t) | marks.UNORDERED)
    return out


@rule("argmax argmin")
def _best(call: Call) -> Tensor:
    """Of equal values the first wins, as PyTorch documents."""
    out, given = call.run(), call.named()
    x, dim = given["self"], given.get("dim")
    if not is_exact(x) and out.numel():
        dims, kind = dims_of(x, dim), "maximum" if call.name == "argmax" else "minimum"
        low, high, may_be_nan = (read(x) if kind == "maximum" else -read(x)).ends()
        if len(dims) != 1:
            low, high, may_be_nan, dims = low.ravel(), high.ravel(), may_be_nan.ravel(), [0]
        axis, count = dims[0], low.shape[dims[0]]
        surest = low.max(axis, keepdims=True)
        is_open = may_be_nan.any(axis, keepdims=True)
        may_be_first, may_beat = (high >= surest) | is_open, (high > surest) | is_open
        last = np.where(may_beat.any(axis), count - 1 - np.flip(may_beat, axis).argmax(axis), 0)
        last = np.maximum(last, low.argmax(axis))
        attach(out, points(np.asarray(may_be_first.argmax(axis))) | points(np.asarray(last)))
    mark_from_any(call, out)
    return out


def _reduced(kind: str, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Range:
    return reduce(kind, read(x), dims_of(x, dim))


computed("amax", keeps_exact=True)(lambda *args: _reduced("maximum", *args))
computed("amin", keeps_exact=True)(lambda *args: _reduced("minimum", *args))
computed("any", keeps_exact=True)(
    lambda x, dim=None, keepdim=False: reduce("maximum", abs(read(x)), dims_of(x, dim))
)
computed("all", keeps_exact=True)(
    lambda x, dim=None, keepdim=False: reduce("minimum", apply("not_equal", read(x), 0), dims_of(x, dim))
)


def _extreme(name: str) -> None:
    @rewrite(name)
    def compute(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        values = getattr(x, f"a{name}")(() if dim is None else dim, keepdim)
        keys = x.byte() if x.dtype == torch.bool else x
        return values if dim is None else (values, getattr(keys, f"arg{name}")(dim, keepdim))


_extreme("max")
_extreme("min")


@rule("bucketize searchsorted")
def _search(call: Call) -> Tensor:
    """The place rises with the value, and falls as the boundaries rise."""
    out = call.run()
    if not call.is_exact():
        given = call.named()
        boundaries = "boundaries" if "boundaries" in given else "sorted_sequence"
        ends = {name: read(torch.as_tensor(given[name])).ends() for name in ("self", boundaries)}
        first, last = (
            call.op.overloadpacket(
                **given
                | {"self": torch.from_numpy(ends["self"][end])}
                | {boundaries: torch.from_numpy(np.sort(ends[boundaries][1 - end]))}
                | ({"sorter": None} if "sorter" in given else {})
            )
            for end in (0, 1)
        )
        result = read(first) | read(last)
        may_be_nan = ends["self"][2] | ends[boundaries][2].any()
        attach(out, choose(may_be_nan, between(0, given[boundaries].shape[-1]), result))
    mark_from_any(call, out)
    return out


@rule("frexp")
def _frexp(call: Call) -> Any:
    fraction, exponent = out = call.run()
    if not call.is_exact():
        low, high, may_be_nan = read(call.args[0]).ends()
        (low_fraction, first), (high_fraction, last) = np.frexp(low), np.frexp(high)
        is_ordered = (np.sign(low) == np.sign(high)) & np.isfinite(low) & np.isfinite(high) & ~may_be_nan
        attach(fraction, choose(is_ordered & (first == last), between(low_fraction, high_fraction), ANYTHING))
        attach(
            exponent, choose(is_ordered, between(first, first) | between(last, last), anything(torch.int32))
        )
    mark_from_any(call, out)
    return out


@rule(
    "nonzero _unique2 unique_dim unique_consecutive bincount histc repeat_interleave isin median kthvalue "
    "mode cummax cummin nextafter tril_indices triu_indices"
)
def _only_if_decided(call: Call) -> Any:
    out = call.run()
    if not all(map(is_decided, call.tensors)):
        current.get().is_lost |= torch.Tag.dynamic_output_shape in call.op.tags
        for t in tensors_in([out]):
            attach(t, anything(t.dtype))
    mark_from_any(call, out)
    return out


@rewrite("bincount")
def _weighted_count(index: Tensor, weights: Tensor = None, minlength: int = 0) -> Any:
    if weights is None:
        return NotImplemented
    return weights.new_zeros(len(torch.bincount(index, minlength=minlength))).index_add(0, index, weights)


rewrite("equal")(lambda a, b: a.shape == b.shape and bool((a == b).all()))


def require_decided(t: Tensor, use: str) -> None:
    if current.get().is_lost or is_decided(t):
        return
    x = read(t)
    low, high, _ = (end[~x.is_decided()].flat[0] for end in x.ends())
    raise ReferenceFault(
        f"The reference takes a tensor's value into Python, by {use}, but honest kernels may find that value "
        f"anywhere from {low:.9g} to {high:.9g}. Keep it in a tensor: use torch.where(condition, a, b) for a "
        "branch, and a tensor with no dimensions for a number. To follow the kernel's own choice, name the "
        "argument `got`."
    )


@rule("_local_scalar_dense")
def _item(call: Call) -> Any:
    require_decided(call.args[0], ".item(), `if`, int() or float()")
    return call.run()
