"""Our kernels and the reference, on the caller's arrays."""

import itertools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import (
    NUMPY,
    TYPES,
    Array,
    Arrays,
    Spec,
    TorchArrays,
    bounds,
    host_bytes,
    meet,
    specs_of,
    type_name,
)
from ._given import Given

# The op, an output, and the input whose place it may take. Each is stated on the op's page.
IN_PLACE = {("softmax", "y", "x")}


def run(op: str, /, *inputs: Array, backend: str | None = None, **parameters: Any) -> dict[str, Array]:
    """Computes the op's outputs, in the framework and on the device of the first input.

    Tensors on a GPU go to our kernels where they lie, on the current stream, with no wait. Host arrays go
    to the reference, unless `backend` is emu, emu64, ptx, cuda or hip. Further inputs may be given by name,
    and `out_NAME=array` takes an output. Without `packed_rows`, pack_scales_grouped waits, to read `ks`.
    """
    compiler: Any = sys.modules.get("torch.compiler")
    if hasattr(compiler, "is_compiling") and compiler.is_compiling():
        # One graph break, in place of one at each use of an address.
        outputs: dict[str, Array] = compiler.disable(run_now)(op, inputs, backend, parameters)
        return outputs
    return run_now(op, inputs, backend, parameters)


def run_now(
    op: str, inputs: Sequence[Array], backend: str | None, parameters: dict[str, Any]
) -> dict[str, Array]:
    given = Given(op, inputs, parameters)
    arrays = given.arrays
    tensors, rows = {}, {}
    for spec in given.specs:
        tensor = given.tensors.get(spec.name)
        if tensor is None:
            tensor = arrays.empty(given.shape_of(spec), TYPES[spec.format])
            if spec.is_read:
                arrays.bits(tensor)[...] = 0
        tensors[spec.name] = tensor
        rows[spec.name] = as_rows(arrays, spec, tensor)
    overwritten = [spec.name for spec in given.specs if spec.is_written and spec.name in given.tensors]
    require_apart(op, arrays, rows, overwritten)
    for name in overwritten:
        arrays.mark_changed(tensors[name])
    compute(given.call, arrays, rows, backend)
    return {spec.name: tensors[spec.name] for spec in given.specs if spec.is_written}


def require_apart(op: str, arrays: Arrays, rows: dict[str, Array], written: list[str]) -> None:
    """Slices of one buffer may interleave, so bounds that meet are not yet an overlap."""

    def footprint(name: str) -> Array:
        (address, pitch), (lines, cols) = places[name], rows[name].shape
        width = cols * rows[name].dtype.itemsize
        # Never read, so the address may be a GPU's.
        return np.lib.stride_tricks.as_strided(host_bytes(address, 1), (lines, width), (pitch, 1))

    places = locations(arrays, rows)
    for name, other in itertools.product(written, rows):
        if name == other or not meet(bounds(rows[name]), bounds(rows[other])):
            continue
        if (op, name, other) in IN_PLACE and (places[name], rows[name].dtype) == (
            places[other],
            rows[other].dtype,
        ):
            continue
        if np.shares_memory(footprint(name), footprint(other)):
            raise ValueError(f"{name} is written, and overlaps {other}. Give it memory of its own")


def as_rows(arrays: Arrays, spec: Spec, tensor: Array) -> Array:
    """The tensor's bits as evenly spaced rows of adjacent elements. Only an input may be copied for that."""
    is_bool_mask = spec.is_mask and type_name(tensor.dtype) == "bool"
    if not is_bool_mask and type_name(tensor.dtype) not in spec.type_names:
        raise TypeError(
            f"{spec.name} must be {' or '.join(spec.type_names)} here, and is {type_name(tensor.dtype)}."
            + (
                " If it holds the bits of a narrow format, name that format"
                if tensor.dtype.itemsize == 1
                else ""
            )
        )
    lines, cols = math.prod(spec.shape[:-1]), spec.shape[-1]
    if math.prod(tensor.shape) != lines * cols or (
        len(spec.shape) > 1 and tensor.ndim > 0 and tensor.shape[-1] != cols and not spec.is_flat_form(tensor)
    ):
        raise ValueError(f"{spec.name} must be of shape {spec.shape} here, and is {list(tensor.shape)}")
    if spec.is_written and arrays is NUMPY and not tensor.flags.writeable:
        raise ValueError(f"{spec.name} is written, and is read-only")
    rows = arrays.bits(tensor).reshape(lines, cols)
    pitch, step = arrays.strides(rows)
    fits = (cols <= 1 or step == spec.itemsize) and (lines <= 1 or pitch >= cols * spec.itemsize)
    if lines * cols == 0 or (fits and arrays.address(rows) == arrays.address(tensor)):
        return rows
    if spec.is_written:
        raise ValueError(f"{spec.name} is written, so its rows must be evenly spaced, with adjacent elements")
    dense = arrays.empty([lines, cols], type_name(rows.dtype))
    dense[...] = rows
    return dense


def locations(arrays: Arrays, rows: dict[str, Array]) -> dict[str, tuple[int, int]]:
    def pitch(array: Array) -> int:
        width: int = array.shape[1] * array.dtype.itemsize
        return arrays.strides(array)[0] if array.shape[0] > 1 and width > 0 else width

    return {name: (arrays.address(array), pitch(array)) for name, array in rows.items()}


def compute(call: _core.Call, arrays: Arrays, rows: dict[str, Array], backend: str | None) -> None:
    scratch = []

    def allocate(count: int) -> int:
        scratch.append(arrays.empty([count + 255], "uint8"))
        return (arrays.address(scratch[-1]) + 255) // 256 * 256

    if isinstance(arrays, TorchArrays) and arrays.on_gpu:
        native = "hip" if arrays.torch.version.hip else "cuda"
        if backend in (None, native):
            with arrays.torch.cuda.device(arrays.device):
                stream = arrays.torch.cuda.current_stream().cuda_stream
                call.launch(native, locations(arrays, rows), stream, allocate)
            return
        copies = {name: arrays.to_numpy(array.contiguous()) for name, array in rows.items()}
        compute(call, NUMPY, copies, backend)
        for spec in specs_of(call):
            if spec.is_written:
                arrays.assign(rows[spec.name], copies[spec.name])
    elif backend in ("emu", "emu64"):
        call.launch(backend, locations(arrays, rows), 0, allocate)
    else:
        call.compute(backend or "ref", locations(arrays, rows))
