"""lastbit.ref: a built-in op on the tensors of a reference."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .._arrays import TYPES, Spec
from .._core import ranges as core
from .._given import Given, simplest_call
from .._run import run_now
from . import marks
from .arithmetic import ANYTHING, Range
from .dispatch import outside
from .formats import values_of
from .planes import Plane
from .shadows import is_decided, read, write
from .state import Array, ReferenceFault, Tensor, current

SUB_BYTE = ("e2m1", "e2m3", "e3m2")
FOR_USER_KERNELS = {"math": "fast", "bad_scale": "any"}


def apply_op(op: str, /, *inputs: Tensor, **parameters: Any) -> Any:
    if not inputs or not isinstance(inputs[0], torch.Tensor):
        raise TypeError(f"lastbit.ref.{op} takes PyTorch tensors, and then parameters by name")
    with outside(), torch.inference_mode(False):  # Its tensors would have no version.
        tensors = [t for t in (*inputs, *parameters.values()) if isinstance(t, torch.Tensor)]
        plain = [_plain(value) for value in inputs]
        settings = {name: _plain(value) for name, value in parameters.items()}
        in_reference = current.get(None) is not None
        if in_reference and op in core.ops() and settings.get("math") != "exact":
            outputs = _on_ranges(op, plain, settings)
        else:
            if in_reference:
                _require_one_answer(op, tensors, settings)
            outputs = _on_values(op, plain, settings)
        if in_reference:
            for t in outputs.values():
                marks.write(t, marks.of_any(tensors))
    if len(outputs) == 1:
        return next(iter(outputs.values()))
    return collections.namedtuple(op, list(outputs))(**outputs)


def _plain(value: Any) -> Any:
    """It shares the tensor's ranges. As everywhere in a reference, f64 counts as f32."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype != torch.float64:
        return value.detach()
    narrow = value.detach().float()
    if current.get(None) is not None:
        write(narrow, read(value))
    return narrow


def _require_one_answer(op: str, tensors: list[Tensor], settings: Mapping[str, Any]) -> None:
    if "math" in simplest_call(op).parameter_names() and settings.get("math") != "exact":
        raise ReferenceFault(
            f"lastbit.ref.{op} has no ranges. Write that step in PyTorch,"
            ' or give math="exact" to require the bits of lastbit\'s own recipe.'
        )
    if not all(is_decided(t) for t in tensors):
        advice = 'Leave out math="exact"' if op in core.ops() else "Write that step in PyTorch"
        raise ReferenceFault(
            f"lastbit.ref.{op} needs exact inputs here, and these depend on how a kernel rounds. {advice}."
        )


def _shape(given: Given, spec: Spec) -> list[int]:
    """In elements. A spec counts FP4's bytes."""
    shape = given.shape_of(spec)
    return [*shape[:-1], given.call.parameter("cols")] if spec.format == "e2m1" else shape  # type: ignore[list-item]


def _on_values(op: str, inputs: Sequence[Any], settings: dict[str, Any]) -> dict[str, Tensor]:
    outputs = run_now(op, inputs, None, settings)
    given = Given(op, inputs, settings)
    for spec in given.specs:
        if spec.is_written and spec.format in SUB_BYTE:
            t = outputs[spec.name]
            codes = t.view(torch.uint8).cpu().numpy()
            if spec.format == "e2m1":
                pairs = np.stack([codes & 15, codes >> 4], -1).reshape(*codes.shape[:-1], 2 * codes.shape[-1])
                codes = pairs[..., : _shape(given, spec)[-1]]
            packed = np.empty(codes.shape, np.int64)
            core.from_codes(packed, codes, spec.format)
            outputs[spec.name] = torch.from_numpy(Range(packed).ends()[0]).to(t.device)
    return outputs


@dataclass
class BuiltInCall:
    """A call on ranges. Its codes hold what any legal scale gives, until the kernel's are known."""

    given: Given
    inputs: dict[str, Array]
    outputs: dict[str, Tensor]
    versions: list[int]

    def compute(self, returned: dict[str, Array]) -> None:
        ranges = {name: np.empty(t.shape, np.int64) for name, t in self.outputs.items()}
        core.apply_op(self.given.call, ranges, self.inputs | returned)
        for name, t in self.outputs.items():
            x = Range(ranges[name])
            t.copy_(torch.from_numpy(x.ends()[0]))
            write(t, x)
        self.versions = self._versions()

    def _versions(self) -> list[int]:
        return [t._version for t in self.outputs.values()]

    def settle(self, results: Mapping[str, Tensor], got: Mapping[str, Tensor]) -> None:
        """Narrows the codes under those scales that the reference returns as they are, or as a view."""
        if self.versions != self._versions():
            return
        returned = {}
        for name, scales in self.outputs.items():
            for output, t in results.items():
                if name.startswith("scales") and output in got and _stands_for(got[output], t, scales):
                    plane = Plane(np.full(scales.numel(), ANYTHING.packed), scales.dtype)
                    plane.view(t)[...] = values_of(got[output].view(scales.dtype)).packed.reshape(t.shape)
                    returned[name] = plane.flat
        if returned:
            self.compute(returned)


def _stands_for(got: Tensor, result: Tensor, scales: Tensor) -> bool:
    is_same_type = got.dtype == scales.dtype or (got.dtype == torch.uint8 and scales.element_size() == 1)
    return bool(
        result.untyped_storage() is scales.untyped_storage()
        and result.element_size() == scales.element_size()
        and is_same_type
        and got.numel() == result.numel() > 0
    )


def _on_ranges(op: str, inputs: Sequence[Any], settings: dict[str, Any]) -> dict[str, Tensor]:
    names = simplest_call(op).parameter_names()
    given = Given(op, inputs, {k: v for k, v in FOR_USER_KERNELS.items() if k in names} | settings)
    ranges = {name: np.require(read(t).packed, requirements="C") for name, t in given.tensors.items()}
    outputs = {
        spec.name: torch.empty(
            _shape(given, spec),
            dtype=torch.float32 if spec.format in SUB_BYTE else getattr(torch, TYPES[spec.format]),
        )
        for spec in given.specs
        if spec.is_written
    }
    call = BuiltInCall(given, ranges, outputs, [])
    call.compute({})
    current.get().built_in_calls.append(call)
    return outputs
