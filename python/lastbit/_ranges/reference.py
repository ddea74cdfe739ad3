"""One call of a user's reference: tensors in, ranges out."""

import contextlib
import inspect
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from .._arrays import TYPES
from . import marks
from .arithmetic import Range, choose, widened
from .dispatch import range_mode
from .formats import NARROW, anything, converted, rounded
from .functions import FunctionMode
from .numbers import tracked
from .shadows import is_exact, read
from .state import Array, ReferenceFault, Run, Tensor, current

Tensors = Mapping[str, Tensor]
_ONE_AT_A_TIME = threading.RLock()  # Entering a mode sets globals, and a module's weights are swapped.


@dataclass
class Output:
    ranges: Array  # Packed and contiguous, and rounded to the output's format.
    value: Tensor  # What PyTorch itself computed.
    exact: bool  # `value` is the one right answer, with more bits than a range holds.
    unjudged: Array | None
    kept: Array | None  # The elements of an in-place output that the reference left alone.
    own_type: torch.dtype  # Before it was converted to the output's format.


@dataclass
class Outcome:
    outputs: dict[str, Output]
    failed: list[tuple[str, tuple[int, ...]]]  # Each requirement that is surely false, and where first.
    required: bool  # A requirement was put to the test.


class Before(NamedTuple):
    """An input that is updated in place, as it was."""

    values: Tensor
    places: Array


class Reference:
    def __init__(self, reference: Any, casts: str = "optional") -> None:
        if casts not in ("optional", "exact"):
            raise ValueError(f'casts is "optional" or "exact", not {casts!r}')
        self._function: Any = reference
        self._may_skip_casts = casts == "optional"
        self._is_module = isinstance(reference, torch.nn.Module)
        self.weights: dict[str, Tensor] = dict(self._function.named_parameters()) if self._is_module else {}
        parameters = inspect.signature(self._function.forward if self._is_module else reference).parameters
        self._names_got = "got" in parameters
        self._by_position = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_ONLY]

    def run(
        self,
        arguments: Mapping[str, Any],
        returns: Mapping[str, str],
        in_place: Collection[str] = (),
        weights: Tensors | None = None,
        got: Tensors | None = None,
        allow: Collection[str] = (),
    ) -> Outcome:
        """`returns` has each output's format. The reference may write to the tensors that it is given."""
        given = {**(weights or {}), **arguments}
        formats = {NARROW.get(t.dtype, "") for t in given.values() if isinstance(t, torch.Tensor)}
        run = Run(self._may_skip_casts, frozenset(allow), frozenset({*formats, *returns.values()}))
        # torch.set_default_device leaves a mode on the stack. Entering another costs every call some time.
        on_cpu = torch.device("cpu") if torch._C._len_torch_function_stack() else contextlib.nullcontext()
        token = current.set(run)
        try:
            with on_cpu:
                updated = {name: given[name] for name in in_place}
                outputs = self._outputs(arguments, weights or {}, returns, updated, got)
        except Exception:
            if not run.failed:
                raise
            outputs = {}  # The reference went on to use what it had just found wrong, such as a wild index.
        finally:
            current.reset(token)
        return Outcome(outputs, run.failed, run.required)

    def _outputs(
        self,
        arguments: Mapping[str, Any],
        weights: Tensors,
        returns: Mapping[str, str],
        updated: dict[str, Tensor],
        got: Tensors | None,
    ) -> dict[str, Output]:
        before, first = {}, 1
        for name, t in updated.items():
            before[name] = Before(t.clone(), marks.places(t, first))
            marks.write(t, before[name].places)
            first += t.numel()
        keywords = {name: tracked(value) for name, value in arguments.items()}
        own = {name: marks.FIRST_GOT << index for index, name in enumerate(returns)}
        if got is not None and self._names_got:
            keywords["got"] = {name: t.clone() for name, t in got.items()}
            for name, t in keywords["got"].items():
                marks.write(t, own[name])
        unfused = torch.jit.optimized_execution(False)  # The steps of a fused kernel would go unseen.
        with _ONE_AT_A_TIME, torch.enable_grad(), unfused, FunctionMode(), range_mode():
            returned = self._call(keywords, weights)
        results = _by_name(returned, list(returns), updated)
        for call in current.get().built_in_calls:
            call.settle(results, got or {})
        return {name: _output(t, returns[name], own[name], before.get(name)) for name, t in results.items()}

    def _call(self, keywords: dict[str, Any], weights: Tensors) -> Any:
        args = tuple(keywords.pop(name) for name in self._by_position if name in keywords)
        if not self._is_module:
            return self._function(*args, **keywords)
        # Copies, so that no case leaves anything in the module for the next.
        state = {name: t.cpu().clone() for name, t in self._function.named_buffers()}
        return torch.func.functional_call(self._function, state | dict(weights), args, keywords)


def _by_name(returned: Any, names: list[str], in_place: dict[str, Tensor]) -> dict[str, Tensor]:
    if isinstance(returned, Mapping) and set(returned) <= set(names):
        results = in_place | dict(returned)
    else:
        returned = list(returned.values()) if isinstance(returned, Mapping) else returned
        values = [
            each
            for each in (returned if isinstance(returned, list | tuple) else [returned])
            if each is not None
        ]
        order = names if len(values) == len(names) else [name for name in names if name not in in_place]
        results = in_place | dict(zip(order, values, strict=False))
        if len(values) != len(order):
            raise ReferenceFault(
                f"The reference returns {len(values)} values, but `returns` has {len(names)}: "
                f"{', '.join(names)}."
            )
    for name in names:
        if not isinstance(results.get(name), torch.Tensor):
            raise ReferenceFault(f"The reference must return a tensor for {name}, not {results.get(name)!r}.")
        if results[name].is_complex():
            raise ReferenceFault(f"The reference returns complex numbers for {name}. Use torch.view_as_real.")
    return {name: results[name].detach() for name in names}


def _output(t: Tensor, format: str, own_mark: int, before: Before | None) -> Output:
    own_type = t.dtype
    is_sub_byte = format in ("e2m1", "e2m3", "e3m2")  # PyTorch cannot compute in these, so they stay values.
    dtype = torch.float32 if is_sub_byte else getattr(torch, TYPES[format])
    if dtype.itemsize == t.element_size() == 1 and t.dtype != dtype and torch.uint8 in (dtype, t.dtype):
        t = t.view(dtype) if dtype.is_floating_point or t.dtype.is_floating_point else t  # They are codes.
    x, exact = read(t), is_exact(t) and (t.dtype == dtype or not t.dtype.is_floating_point)
    is_open = x.packed == anything(t.dtype).packed if not exact and t.dtype != torch.bool else None
    if not exact and dtype in (torch.float32, torch.bfloat16):
        x = _with_underflow(x)
    if is_sub_byte or (dtype in NARROW and not (exact and t.dtype == dtype)):
        x, exact = rounded(x, format), False
    elif t.dtype != dtype:
        x = converted(x, dtype)
    value, kept = t.to(dtype), None
    if marks.has(t):
        bits = marks.read(t)
        is_marked = (bits & (own_mark | marks.UNWRITTEN | marks.UNORDERED)) != 0
        is_open = is_marked if is_open is None else is_open | is_marked
        if before is not None and before.values.shape == value.shape:
            kept = ((bits & marks.KEPT) == before.places) & (_codes(value) == _codes(before.values))
    if current.get().is_lost:
        is_open, kept = np.ones(t.shape, bool), None
    unjudged = np.asarray(is_open) if is_open is not None and is_open.any() else None
    return Output(np.require(x.packed, requirements="C"), value, exact, unjudged, kept, own_type)


def _with_underflow(x: Range) -> Range:
    """A regrouped product may underflow before its last factor, which is at most 2^20 if it is moderate."""
    low, high, _ = x.ends()
    is_tiny = (low < 2.0**-80) & (high > -(2.0**-80)) & (low < high)
    return choose(is_tiny, widened(x, 0, 2.0**-106), x) if is_tiny.any() else x


def _codes(t: Tensor) -> Array:
    return t.view(getattr(torch, f"int{8 * t.element_size()}")).numpy()
