"""Settles all of a call that its arguments' types, shapes and strides decide, so that C++ can repeat it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._arrays import NUMPY, TYPES, Array, Arrays, Spec, TorchArrays, host_bytes, specs_of, type_name
from ._given import Given

# The op, an output, and the input whose place it may take. Each is stated on the op's page.
IN_PLACE = {("softmax", "y", "x"), ("norm_quantize", "residual_out", "residual")}


class Rows(NamedTuple):
    """How a tensor lies. Width and pitch are in bytes."""

    name: str
    lines: int
    width: int
    pitch: int

    @property
    def span(self) -> int:
        return (self.lines - 1) * self.pitch + self.width if self.lines and self.width else 0


def plan_of(
    given: Given,
    backend: str | None,
    pack: Callable[[list[Array]], Any] | None,
    may_change_arguments: bool = True,
) -> _core.Plan:
    """A plan takes the arguments that `given` was made of. `pack` makes its result of the outputs."""
    arrays = given.arrays
    rows, slots = zip(*(slot_of(given, spec, may_change_arguments) for spec in given.specs), strict=True)
    address = arrays.torch._C.TensorBase.data_ptr if isinstance(arrays, TorchArrays) else arrays.address
    plan = _core.Plan(given.call, slots, address, pack, arrays.plan_gpu())
    theirs = [index for index, spec in enumerate(given.specs) if spec.name in given.tensors]
    plan.keep_apart(
        [(one, other) for one in theirs for other in theirs if one != other and given.specs[one].is_written],
        functools.partial(require_apart, given.op, rows),
    )
    if isinstance(arrays, TorchArrays) and arrays.on_gpu:
        backend = backend or arrays.backend
        can_launch = backend == arrays.backend
    else:
        backend = backend or "ref"
        can_launch = backend in ("emu", "emu64")
    if can_launch:
        plan.launch_on(backend, lambda count: arrays.allocator([count], "uint8"), given.seeds)
        plan.is_reusable = not given.depends_on_values
    else:
        plan.compute_by(functools.partial(compute_on_copies, given.call, backend, arrays, rows))
    return plan


def slot_of(given: Given, spec: Spec, may_change: bool) -> tuple[Rows, _core.Slot]:
    arrays, tensor = given.arrays, given.tensors.get(spec.name)
    lines, width = math.prod(spec.shape[:-1]), spec.shape[-1] * spec.itemsize
    rows = Rows(spec.name, lines, width, width)
    argument = given.positions.get(spec.name, -1)
    make: Callable[..., Array] | None = None
    if tensor is None:
        shape, kind = given.shape_of(spec), TYPES[spec.format]
        make = arrays.filler(0, kind, shape) if spec.is_read else arrays.allocator(shape, kind)
        return rows, _core.Slot(argument, make, rows.pitch, rows.span)

    require_fit(spec, tensor)
    if spec.is_written and arrays is NUMPY and not tensor.flags.writeable:
        raise ValueError(f"{spec.name} is written, and is read-only")
    if spec.is_written and not may_change:
        make = functools.partial(own_copy, arrays.copier(tensor), given.shape_of(spec))
    elif (pitch := pitch_of(rows, tensor.shape, arrays.strides(tensor), spec.itemsize)) is not None:
        rows, make = rows._replace(pitch=pitch), arrays.mark_changed if spec.is_written else None
    elif spec.is_written:
        raise ValueError(f"{spec.name} is written, so its rows must be evenly spaced, with adjacent elements")
    else:
        make = arrays.copier(tensor)
    if spec.name in given.numbers:
        make = arrays.filler(given.numbers[spec.name], TYPES[spec.format], [1])
    elif argument < 0:
        make = functools.partial(make or (lambda same: same), tensor)
    return rows, _core.Slot(argument, make, rows.pitch, rows.span)


def require_fit(spec: Spec, tensor: Array) -> None:
    kind = type_name(tensor.dtype)
    if kind not in spec.type_names and not (spec.is_mask and kind == "bool"):
        advice = " If it holds the bits of a narrow format, name that format" * (tensor.dtype.itemsize == 1)
        raise TypeError(f"{spec.name} must be {' or '.join(spec.type_names)} here, and is {kind}.{advice}")
    has_rows = len(spec.shape) > 1 and tensor.ndim > 0 and not spec.is_flat_form(tensor)
    if math.prod(tensor.shape) != math.prod(spec.shape) or (has_rows and tensor.shape[-1] != spec.shape[-1]):
        raise ValueError(f"{spec.name} must be of shape {spec.shape} here, and is {list(tensor.shape)}")


def pitch_of(rows: Rows, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int | None:
    """None unless the rows are evenly spaced, and their elements adjacent."""
    runs = [(itemsize, 1)]  # Counts and strides from the innermost, which is the bytes of an element.
    for count, stride in zip(reversed(shape), reversed(strides), strict=True):
        inner_count, inner_stride = runs[-1]
        if count == 1 or stride == inner_count * inner_stride:
            runs[-1] = (count * inner_count, inner_stride)
        else:
            runs.append((count, stride))
    if len(runs) == 1 or rows.span == 0:
        return rows.width
    (width, _), (lines, pitch), *_ = runs
    return pitch if (lines, width) == (rows.lines, rows.width) and pitch >= width else None


def own_copy(copy: Callable[[Array], Array], shape: Sequence[int], array: Array) -> Array:
    return copy(array).view(array.dtype).reshape(shape)


def require_apart(op: str, rows: Sequence[Rows], one: int, other: int, distance: int) -> None:
    """Slices of one buffer may interleave, so spans that meet are not yet an overlap."""
    written, second = rows[one], rows[other]
    if distance == 0 and (op, written.name, second.name) in IN_PLACE and written[1:] == second[1:]:
        return
    if overlap(written, second, distance):
        raise ValueError(f"{written.name} is written, and overlaps {second.name}. Give it memory of its own")


@functools.lru_cache
def overlap(one: Rows, other: Rows, distance: int) -> bool:
    def footprint(rows: Rows, offset: int) -> Array:
        nowhere = host_bytes(2**60 + offset, 1)  # Never read.
        return np.lib.stride_tricks.as_strided(nowhere, (rows.lines, rows.width), (rows.pitch, 1))

    return bool(np.shares_memory(footprint(one, 0), footprint(other, distance)))


def compute_on_copies(
    call: _core.Call, backend: str, arrays: Arrays, rows: Sequence[Rows], tensors: list[Array]
) -> None:
    if not arrays.on_gpu:
        pairs = zip(rows, tensors, strict=True)
        call.compute(backend, {place.name: (arrays.address(tensor), place.pitch) for place, tensor in pairs})
        return
    copies = [arrays.to_numpy(arrays.bits(tensor).contiguous()) for tensor in tensors]
    compute_on_copies(call, backend, NUMPY, [place._replace(pitch=place.width) for place in rows], copies)
    for spec, tensor, copy in zip(specs_of(call), tensors, copies, strict=True):
        if spec.is_written:
            arrays.assign(tensor, copy)
