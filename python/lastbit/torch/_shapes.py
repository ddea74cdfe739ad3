"""The outputs' shapes, for tensors that have no values, and sizes that may be symbols."""

import bisect
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .. import _core
from .._arrays import NUMPY, TYPES, Array, arrays_named, specs_of, type_name
from .._given import Given
from .._plan import require_fit
from ._signature import DATA_SIZE, Signature

LARGEST_EXTENT = 2**36


def stand_in(shape: Sequence[int], kind: str) -> Array:
    """An array that takes no memory."""
    return np.broadcast_to(np.zeros((), NUMPY.dtype(kind)), shape)


def empty_outputs(signature: Signature, /, *arguments: Any, **keywords: Any) -> Any:
    tensors, parameters = signature.tensors(arguments), signature.unsigned(keywords)
    main = arguments[0]
    if any(tensor.device != main.device for tensor in tensors.values()):
        raise ValueError("the tensors must all be on one device")
    sizes = {name: value for name, value in parameters.items() if signature.kinds.get(name) == "extent"}
    if DATA_SIZE in signature.kinds and isinstance(size := sizes.get(DATA_SIZE, -1), int) and size < 0:
        if main.device.type == "meta":
            raise ValueError(f"a meta tensor has no values to size the output by. Give {DATA_SIZE}=")
        sizes[DATA_SIZE] = torch.library.get_ctx().new_dynamic_size()
    all_sizes = [*sizes.values(), *(size for tensor in tensors.values() for size in tensor.shape)]
    is_static = all(isinstance(size, int) for size in all_sizes)

    # Comparing symbols would tie the graph to their values, so the kernel is left to check those.
    given = Given(
        signature.op,
        (),
        {name: value for name, value in parameters.items() if not isinstance(value, torch.SymInt)}
        | {name: size if is_static else 1 for name, size in sizes.items()}
        | {
            name: stand_in(tensor.shape if is_static else [1] * tensor.ndim, type_name(tensor.dtype))
            for name, tensor in tensors.items()
        },
    )
    for spec in given.specs:
        if is_static and spec.name in given.tensors:
            require_fit(spec, given.tensors[spec.name])
    extents = extents_of(given, tensors) | sizes
    symbols = {name for name, extent in extents.items() if not isinstance(extent, int)}
    dtype = arrays_named("torch").dtype
    outputs = []
    for spec, shape in zip(given.specs, shapes_at(given.call, extents, symbols), strict=True):
        if spec.is_written:
            unfolded = [*main.shape[: len(given.leading(spec))], *shape[given.shared[spec.name] :]]
            outputs.append(main.new_empty(unfolded, dtype=dtype(TYPES[spec.format])))
    return outputs[0] if signature.returns_one else outputs


def extents_of(given: Given, tensors: Mapping[str, Array]) -> dict[str, Any]:
    """The first input that has an extent sets it."""
    extents: dict[str, Any] = {}
    for spec, names in zip(given.specs, given.call.dims(), strict=True):
        if spec.name in tensors:
            rank = len(spec.shape)
            padded = [*[1] * rank, *tensors[spec.name].shape]
            shape = [math.prod(padded[: len(padded) - rank + 1]), *padded[len(padded) - rank + 1 :]]
            shape[-1] *= 2 if spec.format == "e2m1" else 1
            extents = {name: size for name, size in zip(names, shape, strict=False) if name} | extents
    return extents


def shapes_at(call: _core.Call, extents: Mapping[str, Any], symbols: set[str]) -> list[list[Any]]:
    """Every dimension of our kernels' tensors is a constant times ceil(extent / step), for some of the
    extents. The description takes only numbers, so this finds the steps by trial."""
    least = {name: 1 if name in symbols else extent for name, extent in extents.items()}

    @functools.cache
    def shapes_with(**changes: int) -> list[list[int]]:
        return [spec.shape for spec in specs_of(call.resized(least | changes))]

    def step_of(name: str, tensor: int, dim: int) -> int:
        """The largest extent at which the dimension has not yet grown."""
        return bisect.bisect(
            range(1, LARGEST_EXTENT + 1),
            shapes_with()[tensor][dim],
            key=lambda extent: shapes_with(**{name: extent})[tensor][dim],
        )

    def size_of(tensor: int, dim: int) -> Any:
        size = shapes_with()[tensor][dim]
        for name in sorted(symbols):
            if (step := step_of(name, tensor, dim)) < LARGEST_EXTENT:
                size = size * ((extents[name] + step - 1) // step)
        return size

    return [[size_of(tensor, dim) for dim in range(len(shape))] for tensor, shape in enumerate(shapes_with())]
