"""lastbit.judge for a user's op: finds the call that the arrays make."""

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._arrays import FORMATS, NUMPY, TYPES, Array, Spec, arrays_for, specs_of, type_name
from .._given import plain_array
from .._signature import BadResult, store
from .definition import Op
from .words import words_of

LARGEST_EXTENT = 2**40


class Recorded:
    """`inputs` and `outputs` are dense copies on the host, which the harness reads by their addresses."""

    def __init__(
        self,
        op: Op,
        inputs: Sequence[object],
        outputs: Mapping[str, Array],
        keywords: Mapping[str, Any],
        allow: tuple[str, ...],
    ) -> None:
        __tracebackhide__ = True
        given = given_inputs(op, inputs, keywords)
        if unknown := outputs.keys() - op.returns.keys():
            raise ValueError(
                f"{op.name} has no output '{min(unknown)}'. Its outputs: {', '.join(op.returns)}"
            )
        if op.reads_outputs and (missing := op.returns.keys() - outputs.keys()):
            raise ValueError(f"the reference reads `got`, so it needs the output {min(missing)} too")
        arrays = dict(outputs) | given
        parameters = {name: one_value(op, name, keywords, arrays) for name in op.parameters}
        sizes = {name: int(value) for name, value in keywords.items() if name in op.sizes - parameters.keys()}
        if unknown := keywords.keys() - {*given, *parameters, *sizes}:
            raise TypeError(f"{op.name} takes no '{min(unknown)}'")
        whole = {name: int(word) for name, word in parameters.items() if name in op.sizes}
        extents = {n: size for n, size in solve(op, arrays, sizes | whole).items() if n not in parameters}

        self.op = op.bind({name: [word] for name, word in parameters.items()}, "any", extents, allow)
        self.space = _core.Space.of(
            self.op, [f"{name}={size}" for name, size in extents.items()], "any", "any", ""
        )
        self.limits = [f"{name}={word}" for name, word in parameters.items() if name in keywords]
        self.limits += [f"allow={','.join(allow)}"] if allow else []
        specs = {spec.name: spec for spec in specs_of(self.space.simplest())}
        self.inputs = {name: dense(specs[name], array) for name, array in given.items()}
        self.outputs = {name: dense(specs[name], array) for name, array in outputs.items()}

    def judge(self, session: _core.Session) -> None:
        inputs, outputs = (
            {name: NUMPY.address(array) for name, array in arrays.items()}
            for arrays in (self.inputs, self.outputs)
        )
        session.judge_memory(self.space, inputs, outputs)


def given_inputs(op: Op, inputs: Sequence[object], keywords: Mapping[str, Any]) -> dict[str, Array]:
    __tracebackhide__ = True
    unnamed = [name for name in op.inputs if name not in keywords]
    if len(inputs) > len(unnamed):
        raise TypeError(f"{op.name} does not take so many inputs. It takes: {', '.join(op.inputs)}")
    own_weights = {name: op.own_weights[path] for name, path in op.weight_paths.items()}
    values = own_weights | dict(keywords) | dict(zip(unnamed, inputs, strict=False))
    arrays = {name: plain_array(name, values.get(name)) for name in op.tensors}
    if missing := [name for name, array in arrays.items() if array is None]:
        raise TypeError(f"the input {missing[0]} is missing, or is no array")
    return arrays


def one_value(op: Op, name: str, keywords: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    __tracebackhide__ = True
    words = words_of(name, keywords[name]) if name in keywords else op.parameters[name]
    typed = [array for tensor, array in arrays.items() if op.formats[tensor] == name]
    if typed and name not in keywords:
        kind = type_name(typed[0].dtype)
        format = FORMATS.get(kind, kind)
        words = [word for word in words if _core.format_named(word) == format][:1] or words
    if len(words) > 1:
        raise TypeError(f"say which {name} the kernel had, as in {name}={words[0]}")
    return words[0]


def solve(op: Op, arrays: Mapping[str, Array], sizes: dict[str, int]) -> dict[str, int]:
    """Each extent from a dimension that has no other unknown. The shapes are all confirmed later."""
    __tracebackhide__ = True
    equations = [
        (formula, size)
        for name, array in arrays.items()
        if array.ndim == len(op.dims[name])
        for formula, size in zip(op.dims[name], array.shape, strict=True)
    ]
    while solvable := [
        (unknown.pop(), formula, size)
        for formula, size in equations
        if len(unknown := set(formula.names()) - sizes.keys()) == 1
    ]:
        # A bare name is surest, since ceil(N/128) has many solutions.
        name, formula, size = max(solvable, key=lambda one: one[1].value(sizes | {one[0]: one[2]}) == one[2])
        sizes[name] = least_solution(formula, name, size, sizes)
    if missing := op.sizes - sizes.keys():
        shapes = ", ".join(
            f"{name} {op.specs.get(name, '')} is {list(a.shape)}" for name, a in arrays.items()
        )
        raise TypeError(f"the arrays do not tell {min(missing)}, so add {min(missing)}=. Here {shapes}")
    return sizes


def least_solution(formula: _core.Formula, name: str, size: int, sizes: Mapping[str, int]) -> int:
    def value(guess: int) -> int:
        result = formula.value({**sizes, name: guess})
        return LARGEST_EXTENT if result is None else result

    return size if value(size) == size else bisect.bisect_left(range(LARGEST_EXTENT), size, key=value)


def dense(spec: Spec, array: Array) -> Array:
    __tracebackhide__ = True
    copy = np.empty(spec.shape, NUMPY.dtype(TYPES[spec.format]))
    if arrays_for(array) is NUMPY:
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
    try:
        store(NUMPY, spec, array, copy)
    except BadResult as error:
        raise ValueError(str(error)) from None
    return copy
