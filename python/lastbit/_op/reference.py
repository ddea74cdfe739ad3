"""What the harness calls back for: a case's tensors go to the reference, and its ranges come back."""

import contextlib
import ctypes
import inspect
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .. import _core
from .._arrays import TYPES, Array, Spec, arrays_named, host_bytes, specs_of
from .inputs import Input, flat

if TYPE_CHECKING:
    from .._ranges import Outcome, Output
    from .definition import Op

Addresses: TypeAlias = Mapping[str, int]
Ranges: TypeAlias = tuple[Array, Array | None, Array | None, Array | None]  # Values, ranges, unjudged, kept.

# The narrowest comes first, since a wider one may explain the same.
PURPOSES = {
    "tanh_approx": "use tanh.approx",
    "tf32": "multiply matrices in tf32",
    "round16": "round to 16 bits between steps",
    "fp8_accumulate": "sum in the 13 bits of FP8 tensor cores",
}
busy_threads: set[int] = set()  # Those that are in a function of the user's.


def interrupt_references() -> None:
    """Ctrl-C reaches only the main thread, and a reference may run for minutes on another."""
    for thread in list(busy_threads):
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
        )


def allowances_in(allow: object) -> tuple[str, ...]:
    names = [allow] if isinstance(allow, str) else allow
    if not isinstance(names, list | tuple | set | frozenset) or not all(
        str(name) in PURPOSES for name in names
    ):
        raise ValueError(f"allow cannot be {allow!r}. It is a list of any of: {', '.join(PURPOSES)}")
    return tuple(name for name in PURPOSES if name in names)


def spell_allow(allow: tuple[str, ...]) -> str:
    return f"allow={list(allow)}".replace("'", '"')


def allowances_beside(allow: tuple[str, ...]) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """For one or two more: the argument, what a kernel must be meant to do, and all that is then allowed."""
    others = [name for name in PURPOSES if name not in allow]
    for added in itertools.chain(*(itertools.combinations(others, count) for count in (1, 2))):
        wider = allowances_in([*allow, *added])
        yield spell_allow(wider), " and ".join(PURPOSES[name] for name in added), wider


class OnRanges:
    def __init__(self, op: "Op") -> None:
        __tracebackhide__ = True
        self.op = op
        self.arrays: Any = arrays_named("torch")
        known = {*op.tensors, *op.parameters, *op.sizes}
        self.masks = {
            name: (tensor.unused, arguments_of(name, tensor.unused, known))
            for name, tensor in op.tensors.items()
            if isinstance(tensor, Input) and tensor.unused is not None
        }

    def unused(self, call: _core.Call, inputs: Addresses) -> dict[str, Array]:
        wanted = {name for _, names in self.masks.values() for name in names}
        with naming_the_case(call, "an `unused` function"):
            return self.masks_in(call, self.arguments(call, {n: inputs[n] for n in wanted & inputs.keys()}))

    def expect(
        self, allow: tuple[str, ...], call: _core.Call, inputs: Addresses, outputs: Addresses | None
    ) -> tuple[dict[str, Ranges], list[str]]:
        specs = {spec.name: spec for spec in specs_of(call)}
        with naming_the_case(call, f"the reference {self.op.name}"):
            outcome = self.run(allow, call, inputs, outputs)
            ranges = {name: ranges_of(specs[name], output) for name, output in outcome.outputs.items()}
        # Requirements alone judge an output that has no ranges. A broken one may also have ended the run.
        for name, output in outcome.outputs.items():
            if outcome.required and output.unjudged is not None and output.unjudged.all():
                del ranges[name]
        return ranges, [f"{why}\nfirst at {list(index)}" if index else why for why, index in outcome.failed]

    def run(
        self, allow: tuple[str, ...], call: _core.Call, inputs: Addresses, outputs: Addresses | None
    ) -> "Outcome":
        op = self.op
        specs = {spec.name: spec for spec in specs_of(call)}
        returns = [specs[name] for name in op.returns]
        arguments = self.arguments(call, inputs)
        for name, mask in self.masks_in(call, arguments).items():
            self.arrays.bits(arguments[name]).reshape(-1)[self.arrays.from_numpy(mask.copy())] = 0
        passed = {*op.signature, *op.inputs, *(op.parameters if op.takes_any_keyword else ())}
        return op.reference.run(
            {name: value for name, value in arguments.items() if name in passed - op.weights.keys()},
            returns={spec.name: spec.format for spec in returns},
            in_place=[spec.name for spec in returns if spec.is_read],
            weights={path: arguments[name] for name, path in op.weight_paths.items()},
            got=self.got(returns, outputs),
            allow=allow,
        )

    def got(self, returns: list[Spec], outputs: Addresses | None) -> dict[str, Array] | None:
        """Zeros stand in for a kernel's outputs where there are none, and then nothing is judged."""
        if outputs is None and not self.op.reads_outputs:
            return None
        return {spec.name: self.tensor(spec, outputs[spec.name] if outputs else 0) for spec in returns}

    def arguments(self, call: _core.Call, inputs: Addresses) -> dict[str, Any]:
        values: dict[str, Any] = {name: call.parameter(name) for name in call.parameter_names()}
        for name in values.keys() & self.op.formats.values():
            # A reference casts with .to(dtype).
            format = _core.format_named(str(values[name]))
            values[name] = getattr(self.arrays.torch, TYPES[format or ""], format)
        specs = (spec for spec in specs_of(call) if spec.name in inputs)
        return values | {spec.name: self.tensor(spec, inputs[spec.name]) for spec in specs}

    def tensor(self, spec: Spec, address: int) -> Array:
        """A copy, which the reference may change or keep."""
        tensor = self.arrays.torch.zeros(
            spec.shape, dtype=self.arrays.dtype(TYPES[spec.format]), device="cpu"
        )
        if address and spec.byte_count:
            host_bytes(tensor.data_ptr(), spec.byte_count)[:] = host_bytes(address, spec.byte_count)
        return tensor

    def masks_in(self, call: _core.Call, arguments: Mapping[str, Any]) -> dict[str, Array]:
        if not self.masks:
            return {}
        shapes = {spec.name: tuple(spec.shape) for spec in specs_of(call)}
        return {
            name: flat(
                f"`unused` of {name}", unused(**{n: arguments[n] for n in names}), shapes[name], np.bool_
            )
            for name, (unused, names) in self.masks.items()
        }


def arguments_of(tensor: str, unused: Callable[..., object], known: set[str]) -> list[str]:
    __tracebackhide__ = True
    arguments = inspect.signature(unused).parameters
    for name, argument in arguments.items():
        if argument.kind == argument.VAR_KEYWORD:
            return sorted(known)
        if name not in known and argument.default is argument.empty:
            raise TypeError(
                f"`unused` of {tensor} cannot be given '{name}'. "
                f"It gets, by name, any of: {', '.join(sorted(known))}"
            )
    return [name for name in arguments if name in known]


def logical_shape(spec: Spec, shape: list[int]) -> list[int]:
    """FP4 is two to a byte in a Spec, and one to an element in a reference."""
    is_unpacked = spec.format == "e2m1" and bool(shape) and (shape[-1] + 1) // 2 == spec.shape[-1]
    return [*spec.shape[:-1], shape[-1]] if is_unpacked else spec.shape


def ranges_of(spec: Spec, output: "Output") -> Ranges:
    shape = list(output.value.shape)
    if spec.format in ("e2m1", "e2m3", "e3m2") and not output.value.dtype.is_floating_point:
        raise ValueError(
            f"the reference's {spec.name} holds bytes, so state it as u8, and not as {spec.format}"
        )
    wanted = logical_shape(spec, shape)
    # Dimensions of 1 are a matter of taste, as they are for a kernel.
    if [n for n in shape if n != 1] != [n for n in wanted if n != 1]:
        raise ValueError(
            f"the reference's {spec.name} has the shape {shape}, and `returns` makes it {wanted}"
        )
    is_whole = output.exact and not output.value.dtype.is_floating_point
    parts = (
        output.value.detach().double(),
        None if is_whole else output.ranges,
        output.unjudged,
        output.kept,
    )
    values, ranges, open_elements, kept = (
        None if part is None else np.ascontiguousarray(part).reshape(-1) for part in parts
    )
    return values, ranges, open_elements, kept


@contextlib.contextmanager
def naming_the_case(call: _core.Call, source: str) -> Iterator[None]:
    busy_threads.add(threading.get_ident())
    try:
        yield
    except Exception as error:
        case = " ".join(f"{name}={call.parameter(name)}" for name in call.parameter_names())
        note = (
            f"lastbit: this is in {source}, and not in the kernel. The case: {case}\n"
            "If the op is not meant for it, state the sizes or add where=. Draw indexes with lastbit.Index."
        )
        # As add_note does, which Python 3.10 lacks.
        error.__notes__ = [*getattr(error, "__notes__", []), note]
        raise
    finally:
        busy_threads.discard(threading.get_ident())
