"""Operations that only move elements. Each is applied to the packed ranges as it is to the values."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from . import marks
from .arithmetic import Range, constant
from .copies import cast, number_in
from .formats import anything, converted
from .rules import Call, rule, tensors_in
from .shadows import attach, integer_ends, is_decided, read
from .state import Array, Tensor, current

MOVES = """
    cat stack flip roll repeat tril triu diag_embed constant_pad_nd reflection_pad1d reflection_pad2d
    replication_pad1d replication_pad2d slice_scatter select_scatter diagonal_scatter
    slice_backward select_backward diagonal_backward masked_select masked_scatter pixel_shuffle
    pixel_unshuffle gather index index_select embedding take _unsafe_index narrow_copy
"""
INDEX_NAMES = ("index", "indices", "mask")
MOST_CANDIDATES = 64  # For an undecided index. With more, any element will do.


def mapped(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [mapped(function, item) for item in value]
    return function(value) if isinstance(value, torch.Tensor) else value


def split(call: Call) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that say where, and the others."""
    others = call.named()
    return {name: others.pop(name) for name in INDEX_NAMES if name in others}, others


def candidates(places: dict[str, Any], call: Call) -> Iterator[dict[str, Any]] | None:
    """Sets of indexes in which each undecided one takes every value. None if there are too many."""
    undecided = [t for t in tensors_in(places.values()) if not is_decided(t)]
    if any(t.dtype == torch.bool for t in undecided):
        current.get().is_lost = True
    if len(undecided) > 1 or current.get().is_lost:
        return None
    index = undecided[0]
    low, high = integer_ends(index)
    count = _extent(call, index)
    low, high = np.clip(low, -count, count - 1), np.clip(high, -count, count - 1)
    if call.name not in ("index", "index_put", "take"):
        low, high = np.maximum(low, 0), np.maximum(high, 0)
    widest = int((high - low).max())
    if widest * index.numel() > max(MOST_CANDIDATES * index.numel(), 1 << 24):
        return None

    def nth(offset: int) -> dict[str, Any]:
        chosen = torch.as_tensor(np.minimum(low + offset, high))
        return {name: mapped(lambda t: chosen if t is index else t, value) for name, value in places.items()}

    return map(nth, range(widest + 1))


def _extent(call: Call, index: Tensor) -> int:
    """How many elements the index chooses among."""
    given, source = call.named(), call.args[0]
    dim = given.get("dim", 0)
    if isinstance(given.get("indices"), list | tuple):
        for each in given["indices"]:
            if each is index:
                break
            dim += each.dim() if each is not None and each.dtype == torch.bool else 1
    is_flat = call.name == "take" or source.dim() == 0
    return source.numel() if is_flat else source.shape[dim]  # type: ignore[no-any-return]


@rule(MOVES)
def _move(call: Call) -> Tensor:
    out = call.run()
    has_marks = current.get().has_marks
    places, others = split(call)
    sources, indexes = tensors_in(others.values()), tensors_in(places.values())
    casts = {id(t): cast(t, out.dtype) for t in sources}
    is_sure = all(map(is_decided, indexes))

    def planes(plane_of: Callable[[Tensor], Array], padding: int) -> dict[str, Any]:
        given = {
            name: mapped(lambda t: torch.from_numpy(plane_of(t)), value) for name, value in others.items()
        }
        return given | {"value": padding} if "value" in given else given

    if not is_sure or any(casts.values()) or ("value" in others and number_in(others["value"], out.dtype)):
        padding = int(converted(constant(others["value"]), out.dtype).packed) if "value" in others else 0
        given = planes(lambda t: (casts[id(t)] or converted(read(t), out.dtype)).packed, padding)
        choices = [places] if is_sure else candidates(places, call)
        result = None
        for choice in choices or ():
            moved = Range(call.op(**given, **choice).numpy())
            result = moved if result is None else result | moved
        attach(out, result or anything(out.dtype))
    if has_marks and any(map(marks.has, call.tensors)):
        bits = call.op(**planes(marks.read_all, 0), **places).numpy()
        is_aligned = call.name == "gather"
        bits = bits | (marks.of_each(indexes) if is_aligned else marks.of_any(indexes))
        marks.write(out, bits if is_sure else bits & ~marks.KEPT)
    return out
