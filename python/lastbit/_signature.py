"""What a function is called with, and which outputs its result holds."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from . import _core
from ._arrays import UNPACKED_FP4, Array, Arrays, Spec, arrays_for, as_array, specs_of, type_name


class BadResult(Exception):
    """The words before the colon name the kind of finding."""


class Signature:
    def __init__(self, fn: Callable[..., object], asked_for: Collection[str] = ()) -> None:
        """`asked_for` has the parameters that the run names."""
        self.signature: inspect.Signature | None
        try:
            # A torch.nn.Module's own signature says nothing, nor does that of a compiled one.
            module = getattr(fn, "_orig_mod", fn)
            self.signature = inspect.signature(getattr(module, "forward", module))
        except ValueError:
            self.signature = None
        listed = self.signature.parameters.values() if self.signature else ()
        self.positional = [p.name for p in listed if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.keywords = {p.name for p in listed if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        self.takes_any_keyword = any(p.kind == p.VAR_KEYWORD for p in listed)
        self.own_defaults = {p.name for p in listed if p.default is not p.empty}.difference(asked_for)
        if isinstance(fn, functools.partial):
            self.keywords -= fn.keywords.keys()

    def arguments(
        self, call: _core.Call, specs: list[Spec], tensor: Callable[[Spec], Array]
    ) -> tuple[list[Array], dict[str, Any]]:
        inputs = [spec for spec in specs if spec.is_read]
        by_position, renamed = self.places(call, inputs)
        free = self.keywords.difference(self.positional[: len(by_position)], renamed.values())
        # The function may be older than a parameter, and mean something else by its name.
        free -= self.own_defaults.intersection(call.unused_additions())
        keywords = {name: call.parameter(name) for name in call.parameter_names() if name in free}
        keywords |= {
            renamed.get(spec.name, spec.name): tensor(spec) for spec in inputs if spec not in by_position
        }
        keywords |= {f"out_{spec.name}": tensor(spec) for spec in self.buffers(specs)}
        return [tensor(spec) for spec in by_position], keywords

    def places(self, call: _core.Call, inputs: list[Spec]) -> tuple[list[Spec], dict[str, str]]:
        """The inputs that go by position, and the function's names for those that follow a parameter."""
        if (own := call.weights_and_returns()) is None:
            # By name where it can be, so that an optional input does not take the place of one that is off.
            return [inputs[0], *(spec for spec in inputs[1:] if spec.name not in self.keywords)], {}
        weights = [name for name in own[0] if name in self.keywords or self.takes_any_keyword]
        ordered = [spec for spec in inputs if spec.name not in weights]
        names = [spec.name for spec in ordered]
        if self.keywords.issuperset(names) and self.positional[: len(names)] != names:
            return [], {}
        ordered = [spec for spec in ordered if spec.name in self.positional or spec.name not in self.keywords]
        # The names of extents are not passed over, since a kernel may well call a tensor K.
        taken = {*weights, *call.parameter_names()[call.count_extents() :]}
        slots = [name for name in self.positional if name not in taken and not name.startswith("out_")]
        leading = next((i for i, slot in enumerate(slots) if slot != self.positional[i]), len(ordered))
        later = zip(ordered[leading:], slots[leading:], strict=False)
        return ordered[:leading], {spec.name: slot for spec, slot in later}

    def buffers(self, specs: list[Spec]) -> list[Spec]:
        return [spec for spec in specs if spec.is_written and f"out_{spec.name}" in self.keywords]

    def require_fit(self, op: str, call: _core.Call, config: Mapping[str, object]) -> None:
        """A misspelt argument is the caller's mistake, and no finding."""
        specs = specs_of(call)
        positional, keywords = self.arguments(call, specs, lambda spec: None)
        try:
            if self.signature:
                self.signature.bind(*positional, **keywords, **config)
        except TypeError as error:
            inputs = [spec.name for spec in specs if spec.is_read]
            names = [*call.parameter_names(), *(f"out_{spec.name}" for spec in specs if spec.is_written)]
            raise TypeError(
                f"the function does not fit {op}: {error}. It gets {', '.join(inputs)}, "
                f"and any of these that it names: {', '.join(names)}"
            ) from None


def in_order_of_returns(result: object, call: _core.Call, buffers: Mapping[str, Array]) -> object:
    """A user's op lists its outputs in an order of its own, and a kernel may leave out those in `buffers`."""
    own = call.weights_and_returns()
    if own is None or isinstance(result, Mapping):
        return result
    names, items = own[1], list(result) if isinstance(result, tuple | list) else [result]
    if buffers and (len(items) != len(names) or all(as_array(item) is None for item in items)):
        items = [item for item in items if as_array(item) is not None and not is_one_of(item, buffers)]
        names = [name for name in names if name not in buffers]
    if len(items) > len(names):
        raise BadResult(f"too many outputs: {len(items)} came back, for {', '.join(names) or 'none'}")
    return dict(zip(names, items, strict=False))


def outputs_in(result: object, specs: list[Spec], buffers: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs that were returned, and not written into `buffers`."""
    names = [spec.name for spec in specs if spec.is_written]
    if isinstance(result, Mapping):
        if unknown := [str(name) for name in result if name not in names]:
            raise BadResult(f"unknown output: {', '.join(unknown)}. The outputs: {', '.join(names)}")
        values = dict(result)
    else:
        items = list(result) if isinstance(result, tuple | list) else [result]
        if buffers:
            # A function may also return its buffers, or whatever its launch gave it.
            items = [item for item in items if as_array(item) is not None and not is_one_of(item, buffers)]
            names = [name for name in names if name not in buffers]
        if len(items) > len(names):
            raise BadResult(f"too many outputs: {len(items)} came back, for {', '.join(names) or 'none'}")
        values = dict(zip(names, items, strict=False))
    outputs = {name: as_array(value) for name, value in values.items() if value is not None}
    for name, array in outputs.items():
        if array is None:
            raise BadResult(f"wrong type of {name}: it is a {type(values[name]).__name__}, and not an array")
    if not outputs and not buffers:
        raise BadResult(f"no output: return {', '.join(names)}, or take out_{names[0]} and write to that")
    return outputs


def without_in_place(result: object, specs: list[Spec], in_place: Mapping[str, Array]) -> object:
    """An output that is in place need not be returned. If it is, it must be the input's memory."""
    if not in_place:
        return result

    def is_in_place(name: object, value: object) -> bool:
        array, tensor = as_array(value), in_place.get(str(name))
        if array is None or tensor is None or tuple(array.shape) != tuple(tensor.shape):
            return False
        if 0 not in tensor.shape and not is_one_of(array, {str(name): tensor}):
            raise BadResult(f"{name} is not in place: it came back in other memory. Write it over the input")
        return True

    if isinstance(result, Mapping):
        return {name: value for name, value in result.items() if not is_in_place(name, value)}
    names = (spec.name for spec in specs if spec.is_written)
    items = result if isinstance(result, tuple | list) else [result]
    return [item for item in items if not is_in_place(next(names, None), item)]


def is_one_of(value: object, buffers: Mapping[str, Array]) -> bool:
    array = as_array(value)
    address = arrays_for(array).address(array)
    return any(arrays_for(buffer).address(buffer) == address for buffer in buffers.values())


def wrong_type(spec: Spec, kind: str) -> str:
    return f"wrong type of {spec.name}: it is {kind}, and must be {' or '.join(spec.type_names)}"


def store(arrays: Arrays, spec: Spec, output: Array, target: Array) -> None:
    if spec.format == "e2m1" and type_name(output.dtype) == UNPACKED_FP4:
        output = pack_nibbles(output)
    elif type_name(output.dtype) not in spec.type_names:
        raise BadResult(wrong_type(spec, type_name(output.dtype)))
    # Dimensions of 1 are a matter of taste: scales as [R] or [R, 1].
    if [n for n in output.shape if n != 1] != [n for n in spec.shape if n != 1] and not spec.is_flat_form(
        output
    ):
        packed = ", two to a byte" if spec.format == "e2m1" else ""
        raise BadResult(
            f"wrong shape of {spec.name}: it is {list(output.shape)}, and must be {spec.shape}{packed}"
        )
    if spec.byte_count > 0:
        arrays.assign(target, output)


def pack_nibbles(output: Array) -> Array:
    codes = np.atleast_1d(output).view(np.uint8) & 0xF
    packed = codes[..., ::2].copy()
    packed[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return packed
