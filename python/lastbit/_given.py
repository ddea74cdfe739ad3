"""The caller's own arrays, matched with the tensors of one call of an op."""

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import FORMATS, NUMPY, TYPES, Array, Spec, arrays_for, as_array, specs_of, type_name
from ._settings import settings_of

USAGE = "give the op's name and then its inputs, as NumPy or PyTorch arrays"


class Given:
    """`tensors` has the inputs and the `out_` arrays, by the op's names, after `convert`.

    For a plan, `positions` and `seeds` say where each tensor and seed stands among the arguments: the inputs,
    and then the parameters in `order`. A tensor that had to be made has no position.
    """

    def __init__(
        self,
        op: str,
        inputs: Sequence[object],
        parameters: Mapping[str, Any],
        convert: Callable[[Array], Array] = lambda array: array,
        order: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(op, str):
            raise TypeError(f"{USAGE}. To compute an op of your own, call its reference")
        self.op, self.convert = op, convert
        values: dict[object, Any] = dict([*enumerate(inputs), *parameters.items()])
        places: list[object] = [*range(len(inputs)), *(parameters if order is None else order)]
        self.depends_on_values = False
        simplest = simplest_call(op)
        first, *others = (spec for spec in specs_of(simplest) if spec.is_read)
        parameters = dict(parameters)
        self.main: Array = self.take(first.name, inputs[0] if inputs else parameters.pop(first.name, None))
        if self.main is None:
            raise TypeError(USAGE)
        self.arrays = arrays_for(self.main)
        if self.arrays is not NUMPY and is_tracing(sys.modules["torch"]):
            raise RuntimeError(
                "PyTorch is tracing (as in make_fx, export or FakeTensorMode), and cannot record this call. "
                "Wrap it in a torch.library.custom_op"
            )
        by_name = {spec.name: spec for spec in others}
        named = {
            name: array
            for name, value in parameters.items()
            if not is_numpy_setting(simplest, name, value)
            and (array := self.take(name, value, by_name.get(name))) is not None
        }
        unnamed = iter(spec for spec in others if spec.name not in named)
        positional = [self.main, *(self.take("an input", value, next(unnamed, None)) for value in inputs[1:])]
        if any(array is None for array in positional):
            raise TypeError(USAGE)
        if any(arrays_for(array) is not self.arrays for array in [*positional, *named.values()]):
            raise ValueError("the arrays must all be of one framework and on one device")

        def read(name: str, position: int) -> bytes:
            self.depends_on_values = True
            if self.arrays.is_capturing():
                raise ValueError(
                    f"{name} sizes the output, and cannot be read in a graph's capture. Give packed_rows="
                )
            return bytes(
                self.arrays.to_numpy(positional[position] if position >= 0 else named[name]).tobytes()
            )

        described = {name: describe(array) for name, array in named.items()}
        for name, (format, _) in described.items():
            if format and f"{name}_type" in simplest.parameter_names():
                parameters[f"{name}_type"] = parameters.get(f"{name}_type") or format
        self.settings = settings_of({name: value for name, value in parameters.items() if name not in named})
        self.call = _core.call_for(
            op, self.settings, [describe(array) for array in positional], described, read
        )
        self.specs = specs_of(self.call)
        self.shared = {
            spec.name: count for spec, count in zip(self.specs, self.call.shared_dims(), strict=True)
        }
        self.tensors: dict[str, Array] = {}
        self.positions: dict[str, int] = {}
        self.numbers: dict[str, float] = {}
        pending = list(zip(range(len(inputs)) or [first.name], positional, strict=True))
        for spec in self.specs:
            source: object = spec.name if spec.is_read else f"out_{spec.name}"
            tensor = named.pop(str(source), None)
            if tensor is None and spec.is_read and pending:
                source, tensor = pending.pop(0)
            if tensor is None:
                continue
            self.tensors[spec.name] = self.fitted(spec, tensor)
            if tensor is values[source]:
                self.positions[spec.name] = places.index(source)
            elif is_number(values[source]) and not spec.is_written:
                self.numbers[spec.name] = float(values[source])
        seeds = (name for name, kind in self.call.kinds() if kind == "seed" and type(values.get(name)) is int)
        self.seeds = {name: places.index(name) for name in seeds}
        if pending or named:
            takes = ", ".join(spec.name if spec.is_read else f"out_{spec.name}" for spec in self.specs)
            extra = ", ".join(named) or "so many inputs"
            raise TypeError(f"with these parameters {op} does not take {extra}. It takes: {takes}")

    def take(self, name: str, value: object, spec: Spec | None = None) -> Array | None:
        """A number will do for an input that every call has, such as tensor_scale."""
        if spec is not None and is_number(value):
            return self.one_number(spec, value)
        array = plain_array(spec.name if spec else name, value)
        return None if array is None else self.convert(array)

    def one_number(self, spec: Spec, value: Any) -> Array:
        with np.errstate(all="ignore"):
            held = np.float64(value).astype(TYPES[spec.format]).item()
        is_rounded = isinstance(held, float) and held != 0 and not math.isinf(held)
        if held != value and not is_rounded:
            raise ValueError(f"{spec.name} is of type {spec.format}, which cannot hold {value}")
        return self.arrays.full(held, TYPES[spec.format])

    def leading(self, spec: Spec) -> list[int]:
        """The main input's dimensions that the tensor shares, as they were before they were folded."""
        shared = self.shared[spec.name]
        count = max(0, self.main.ndim - len(self.specs[0].shape) + shared) if shared else 0
        return list(self.main.shape[:count])

    def shape_of(self, spec: Spec) -> list[int]:
        return [*self.leading(spec), *spec.shape[self.shared[spec.name] :]]

    def fitted(self, spec: Spec, tensor: Array) -> Array:
        """A mask is broadcast. Leading dimensions may be folded or split, but not reordered."""
        shape = self.shape_of(spec)
        pairs = zip(reversed(tensor.shape), reversed(shape), strict=False)
        if spec.is_mask and tensor.ndim <= len(shape) and all(have in (1, want) for have, want in pairs):
            return self.arrays.broadcast(tensor, shape)
        lines = math.prod(self.leading(spec))
        ours, theirs = (
            {count for count in itertools.accumulate(dims, operator.mul) if 1 < count < lines}
            for dims in (self.leading(spec), tensor.shape)
        )
        if not (ours <= theirs or theirs <= ours) or (
            spec.is_mask and math.prod(tensor.shape) != math.prod(shape)
        ):
            broadcast = ", or broadcast to that" if spec.is_mask else ""
            raise ValueError(
                f"{spec.name} must be of shape {shape} here{broadcast}, and is {list(tensor.shape)}"
            )
        return tensor


@functools.cache
def simplest_call(op: str) -> _core.Call:
    return _core.Space(op, [], "any", "any", "").simplest()


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)


def is_numpy_setting(call: _core.Call, name: str, value: object) -> bool:
    """A NumPy scalar is a parameter's value, as in scale=1 / np.sqrt(d), unless a tensor has that name.

    torch.compile hands such a scalar on as an array of no dimensions.
    """
    return (
        isinstance(value, np.generic | np.ndarray)
        and value.ndim == 0
        and name in call.parameter_names()
        and (isinstance(value, np.bool_) or call.parameter(name) is not None)
    )


def describe(array: Array) -> tuple[str, list[int]]:
    return FORMATS.get(type_name(array.dtype), ""), list(array.shape)


def plain_array(name: str, value: object) -> Array | None:
    """As as_array, but refuses a tensor whose address and strides do not lead to its values."""
    array = as_array(value)
    if array is None or isinstance(array, np.ndarray):
        return array
    torch = sys.modules["torch"]
    kind = type(array)
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        advice = ". Give its to_local() or its full_tensor()" if hasattr(array, "to_local") else ""
        raise TypeError(
            f"{name} is a {kind.__name__}, and not a plain tensor with its values in memory{advice}"
        )
    if array.layout != torch.strided or array.is_nested:
        raise TypeError(f"{name} is a sparse or nested tensor, and must be a dense one")
    if array.is_neg():
        raise TypeError(f"{name} is a view whose memory holds its values negated. Give its resolve_neg()")
    if torch._C._functorch.is_functorch_wrapped_tensor(array) or torch._is_functional_tensor(array):
        raise TypeError(f"{name} is inside vmap or another torch.func transform, and has no memory")
    return array


def is_tracing(torch: Any) -> bool:
    """A trace that does not see our kernels would hold an empty tensor in place of the result."""
    state = torch._C
    if getattr(state, "_is_tracing", bool)():  # TorchScript's, which is on its way out.
        return True
    if not (state._len_torch_dispatch_stack() or state._is_torch_function_mode_enabled()):
        return False
    keys = state._TorchDispatchModeKey
    return any(state._get_dispatch_mode(key) is not None for key in (keys.PROXY, keys.FAKE)) or bool(
        getattr(torch._ops, "_len_torch_dispatch_stack_pre_dispatch", bool)()
    )
