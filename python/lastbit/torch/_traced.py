"""`lastbit.run` as a call of the registered op, in Python that torch.compile can follow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._arrays import Array
from .._given import Given
from .._settings import spell
from ._shapes import stand_in
from ._signature import DATA_SIZE, SIGNATURES

word_for = torch.compiler.assume_constant_result(lambda name, value: spell(name, value))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def number_for(word: str, is_real: bool) -> float:
    return (float.fromhex if "x" in word else float)(word) if is_real else int(word, 0)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def names_in(op: str, count: int, tensors: str, settings: str) -> str:
    """The names of the `count` positional inputs, and then those of the outputs."""
    array = stand_in([1], "float32")
    parameters = dict(setting.split("=", 1) for setting in settings.split())
    sizes = {DATA_SIZE: 1} if DATA_SIZE in SIGNATURES[op].kinds else {}
    given = Given(op, [array] * count, parameters | sizes | dict.fromkeys(tensors.split(), array))
    inputs = [name for name, position in given.positions.items() if position < count]
    return " ".join([*inputs, *(spec.name for spec in given.specs if spec.is_written)])


def takes(op: str, arguments: Sequence[object]) -> bool:
    """To torch.compile, a NumPy scalar is an array too, and its value is unknown."""
    return op in SIGNATURES and not any(isinstance(value, np.ndarray) for value in arguments)


def run(op: str, inputs: Sequence[Any], backend: str | None, parameters: dict[str, Any]) -> dict[str, Array]:
    signature = SIGNATURES[op]
    tensors, keywords, settings = {}, {}, []
    for name, value in parameters.items():
        kind = signature.kinds.get(name)
        if value is None:
            continue
        if isinstance(value, str) and kind in ("extent", "integer", "real", "seed"):
            value = number_for(value, kind == "real")
        if isinstance(value, torch.Tensor) or name in signature.required:
            tensors[name] = value
        elif kind == "seed" and 0 <= value < 2**64:
            keywords[name] = value - 2**64 if value >= 2**63 else value
        elif kind in ("extent", "integer", "real"):
            keywords[name] = value
        else:
            is_switch = kind == "switch" or name in signature.inputs
            may_be_symbol = is_switch and not isinstance(value, str)
            word = ("1" if value else "0") if may_be_symbol else word_for(name, value)
            settings.append(f"{name}={word}")
            if kind is not None:
                keywords[name] = word == "1" if is_switch else word
    names = names_in(op, len(inputs), " ".join(tensors), " ".join(settings)).split()
    tensors.update(zip(names[: len(inputs)], inputs, strict=True))

    main = tensors[signature.required[0]]
    arguments = [argument_for(tensors.get(name), main) for name in signature.inputs]
    results = getattr(torch.ops.lastbit, op).default(*arguments, **keywords, backend=backend)
    outputs = dict(zip(names[len(inputs) :], [results] if signature.returns_one else results, strict=True))
    for name, result in outputs.items():
        target = tensors.get(name if name in signature.inputs else f"out_{name}")
        if target is not None:
            if target.dtype not in (result.dtype, torch.uint8) or target.itemsize != result.itemsize:
                raise TypeError(f"{name} must be {result.dtype} here, and is {target.dtype}")
            target.detach().copy_(result.view(target.dtype).view(target.shape))
            outputs[name] = target
    return outputs


def argument_for(value: Any, main: Array) -> Array | None:
    if isinstance(value, torch.Tensor):
        return value.detach()
    return None if value is None else main.new_full((1,), value, dtype=torch.float32)
