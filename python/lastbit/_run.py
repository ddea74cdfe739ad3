"""Our kernels and the reference, on the caller's arrays."""

import math
from typing import Any

import numpy as np

from . import _core
from ._arrays import (
    FORMATS,
    NUMPY,
    TYPES,
    Array,
    Arrays,
    Spec,
    TorchArrays,
    arrays_for,
    as_array,
    specs_of,
    type_name,
)
from ._settings import settings_of


def run(op: str, /, *inputs: Array, backend: str | None = None, **parameters: Any) -> dict[str, Array]:
    """Computes the op's outputs, in the framework and on the device of the first input.

    Tensors on a GPU go to our kernels where they lie, on the current stream, with no wait. Host arrays go
    to the reference, unless `backend` is emu, emu64, cuda or hip. Further inputs may be given by name, and
    `out_NAME=array` takes an output.
    """
    named = {
        name: array for name, value in parameters.items() if (array := tensor_in(op, name, value)) is not None
    }
    settings = settings_of({name: value for name, value in parameters.items() if name not in named})
    positional = [as_array(value) for value in inputs] or ([named.pop("x")] if "x" in named else [])
    if not positional or any(array is None for array in positional):
        raise TypeError("run takes the op's name and then its inputs, as NumPy or PyTorch arrays")
    main: Array = positional[0]
    arrays = arrays_for(main)
    if any(arrays_for(array) is not arrays for array in [*positional, *named.values()]):
        raise ValueError("the arrays must all be of one framework and on one device")

    def read(name: str, position: int) -> bytes:
        return bytes(arrays.to_numpy(positional[position] if position >= 0 else named[name]).tobytes())

    described = {name: describe(array) for name, array in named.items()}
    call = _core.call_for(op, settings, [describe(array) for array in positional], described, read)

    specs = specs_of(call)
    tensors, rows = {}, {}
    for spec, shared in zip(specs, call.shared_dims(), strict=True):
        tensor = named.pop(spec.name if spec.is_read else f"out_{spec.name}", None)
        if tensor is None and spec.is_read and positional:
            tensor = positional.pop(0)
        if tensor is None:
            # The dimensions that were folded, or were missing, are as in the main input again.
            leading = main.shape[: max(0, main.ndim - len(specs[0].shape) + shared)] if shared else ()
            tensor = arrays.empty([*leading, *spec.shape[shared:]], TYPES[spec.format])
            if spec.is_read:
                arrays.bits(tensor)[...] = 0
        tensors[spec.name] = tensor
        rows[spec.name] = as_rows(arrays, spec, tensor)
    if positional or named:
        takes = ", ".join(spec.name if spec.is_read else f"out_{spec.name}" for spec in specs)
        extra = ", ".join(named) or "so many inputs"
        raise TypeError(f"with these parameters {op} does not take {extra}. It takes: {takes}")
    compute(call, arrays, rows, backend)
    return {spec.name: tensors[spec.name] for spec in specs if spec.is_written}


def tensor_in(op: str, name: str, value: object) -> Array | None:
    """A NumPy scalar is a parameter's value, as in scale=1 / np.sqrt(d), unless a tensor has that name."""
    if isinstance(value, np.generic):
        call = _core.Space(op, [], "any", "any").simplest()
        if name in call.parameter_names() and (
            isinstance(value, np.bool_) or call.parameter(name) is not None
        ):
            return None
    return as_array(value)


def describe(array: Array) -> tuple[str, list[int]]:
    return FORMATS.get(type_name(array.dtype), ""), list(array.shape)


def as_rows(arrays: Arrays, spec: Spec, tensor: Array) -> Array:
    """The tensor's bits as evenly spaced rows of adjacent elements. Only an input may be copied for that."""
    is_mask = spec.format == "u8" and not spec.is_written and type_name(tensor.dtype) == "bool"
    if not is_mask and type_name(tensor.dtype) not in spec.type_names:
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
        len(spec.shape) > 1 and tensor.ndim > 0 and tensor.shape[-1] != cols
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
