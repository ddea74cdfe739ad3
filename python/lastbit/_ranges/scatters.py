"""Writes through indexes. Each becomes a list of slots in the flat result, and a value for each."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._core import ranges as core
from . import marks
from .arithmetic import Range, choose, constant, narrowest_allowed, points, stored
from .copies import number_in
from .formats import HALVES, NARROW, anything, converted
from .indexing import candidates, split
from .rules import Call, rewrite, rule, tensors_in
from .shadows import attach, is_decided, read
from .state import Array, Tensor, current

_KINDS: dict[str | None, str] = {None: "hull", "sum": "sum", "add": "sum", "mean": "sum"}
_KINDS |= {"prod": "product", "multiply": "product", "amax": "maximum", "amin": "minimum"}


def _scatter(gather: Callable[..., Tensor], reduction: str | None, call: Call) -> Tensor:
    """`gather` reads what the operation writes."""
    out, target = call.run(), call.args[0]
    places, given = split(call)
    how = given.get("reduce", "sum" if given.get("accumulate") else reduction)
    source = next(given[name] for name in ("src", "source", "values", "value") if name in given)
    is_tensor = isinstance(source, torch.Tensor)
    positions = torch.arange(out.numel()).view(out.shape)
    along = {"dim": given["dim"]} if "dim" in given else {}
    slots = gather(positions, **along, **places).numpy()

    def for_each_slot(array: Array) -> Array:
        if gather is torch.gather and array.ndim:  # The source may be larger than the index.
            array = array[tuple(map(slice, slots.shape))]
        return (
            array.reshape(-1) if array.size == slots.size else np.broadcast_to(array, slots.shape).reshape(-1)
        )

    flat = slots.reshape(-1)
    is_sure = all(map(is_decided, tensors_in(places.values())))
    if how is None:
        is_exact = (is_tensor or number_in(source, out.dtype) is None) and call.is_exact()
        is_exact = is_exact and (not is_tensor or source.numel() == 1 or len(np.unique(flat)) == len(flat))
    else:
        is_exact = call.is_integer(out)
    if not is_exact:
        terms = read(source) if is_tensor else converted(constant(source), out.dtype)
        terms = terms * given["alpha"] if "alpha" in given else terms
        include_self = how is not None and given.get("include_self", True)
        result = _combine(target, flat, for_each_slot(terms.packed), how, include_self)
        if not is_sure:
            reached = np.zeros(out.numel(), bool)
            choices = candidates(places, call)
            for choice in choices or ():
                other = gather(positions, **along, **choice).numpy()
                reached[other[other != slots]] = reached[slots[other != slots]] = True
            result = choose(reached | (choices is None), anything(out.dtype), result)
        attach(out, result)
    if current.get().has_marks and any(map(marks.has, call.tensors)):
        bits = marks.read_all(target).flatten()
        bits[flat] &= 0 if how is None else ~marks.KEPT
        written = marks.of_each([source] if is_tensor else []) | marks.of_any(tensors_in(places.values()))
        np.bitwise_or.at(bits, flat, for_each_slot(np.asarray(written & ~marks.UNORDERED)))
        marks.write(out, (bits if is_sure else bits & ~marks.KEPT).reshape(out.shape))
    return out


def _combine(target: Tensor, slots: Array, terms: Array, how: Any, include_self: bool) -> Range:
    """Duplicates land in any order. Atomic additions in a 16-bit type round at every term."""
    packed, dtype = read(target).packed.flatten(), target.dtype
    accumulator = (
        NARROW[dtype] if dtype in HALVES else narrowest_allowed() if dtype.is_floating_point else "f32"
    )
    core.scatter(_KINDS[how], packed, slots, terms, include_self, accumulator)
    if how is not None:
        touched, counts = np.unique(slots, return_counts=True)
        result = Range(packed[touched])
        result = result / points(counts + include_self) if how == "mean" else result
        packed[touched] = converted(stored(result) if dtype.is_floating_point else result, dtype).packed
    return Range(packed)


def _index(positions: Tensor, indices: Any) -> Tensor:
    return torch.ops.aten.index(positions, indices)


for _names, _gather, _reduction in (
    ("scatter scatter_reduce", torch.gather, None),
    ("scatter_add", torch.gather, "sum"),
    ("index_copy index_fill index_reduce", torch.index_select, None),
    ("index_add", torch.index_select, "sum"),
    ("index_put", _index, None),
):
    rule(_names)(functools.partial(_scatter, _gather, _reduction))


@rewrite("_index_put_impl _unsafe_index_put")
def _index_put(
    x: Tensor, indices: Any, values: Tensor, accumulate: bool = False, unsafe: bool = False
) -> Tensor:
    return torch.ops.aten.index_put(x, indices, values, accumulate)


@rewrite("index_put")
def _masked_put(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Any:
    """`x[mask] = number` is a selection, which an undecided mask does not spoil."""
    mask = indices[0]
    if accumulate or len(indices) > 1 or mask.dtype != torch.bool or values.dim():
        return NotImplemented
    return x.masked_fill(mask.view(*mask.shape, *[1] * (x.dim() - mask.dim())), values)
