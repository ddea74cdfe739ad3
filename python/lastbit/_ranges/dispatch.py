"""Finds the way to run each ATen operation on ranges."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from .complex_numbers import complex_step
from .rules import REWRITES, RULES, Call, mark_from_any, tensors_in
from .state import ReferenceFault

Plan = Callable[["RangeMode", Call], Any]

# They make views, or ask about shapes, though their schemas do not say so.
_HARMLESS = """
    _unsafe_view unsafe_split unsafe_split_with_sizes is_same_size sym_size sym_numel sym_stride is_pinned
    sym_storage_offset _has_compatible_shallow_copy_type _assert_tensor_metadata _assert_async set_
"""


class RangeMode(TorchDispatchMode):  # type: ignore[misc]
    is_hidden = False

    def __init__(self) -> None:
        super().__init__()
        self.decomposing: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return cls.is_hidden  # To hide a mode from Dynamo, PyTorch imports it, which takes seconds.

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        plan = _plan(op)
        if plan is None:
            return op(*args, **kwargs) if kwargs else op(*args)
        tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
        return plan(self, Call(op, args, kwargs or {}, tensors))

    def inside(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """PyTorch suspends a mode while it handles a step. This resumes it."""
        _push_mode(self)
        try:
            return function(*args, **kwargs)
        finally:
            _pop_mode()


class _HiddenRangeMode(RangeMode):
    is_hidden = True
    __torch_dispatch__ = RangeMode.__torch_dispatch__


def range_mode() -> RangeMode:
    """Within a reference under torch.compile, Dynamo would compile the mode itself."""
    return _HiddenRangeMode() if "torch._dynamo" in sys.modules else RangeMode()


@contextlib.contextmanager
def outside() -> Iterator[None]:
    """Within this, PyTorch runs as it does with no reference around it."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


@functools.cache
def _plan(op: Any) -> Plan | None:
    """None if the operation computes nothing."""
    name, schema = op.overloadpacket.__name__, op._schema
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"):
        return lambda mode, call: mode.inside(op.decompose, *call.args, **call.kwargs)
    if op.namespace == "prims":
        return lambda mode, call: mode.inside(op.impl_aten, *call.args, **call.kwargs)
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    if is_view or name in _HARMLESS.split() or op.namespace == "profiler":
        return None
    if torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name:
        return _random
    if name.startswith("_foreach_"):
        return functools.partial(_for_each, name.removeprefix("_foreach_"))
    if schema.is_mutable and name != "copy_" and (functional := _functional(op)):
        return functools.partial(_mutate, functional)
    if op.namespace != "aten":
        return _decompose
    return functools.partial(_compute, name, REWRITES.get(name), RULES.get(op.__name__) or RULES.get(name))


def _compute(name: str, rewrite: Any, rule: Any, mode: RangeMode, call: Call) -> Any:
    if _is_complex(call):
        rewrite, rule = lambda *args, **kwargs: complex_step(name, call), None
        if name.removeprefix("new_").startswith(("zeros", "ones", "empty")):
            return call.run()
    if rewrite and (out := mode.inside(rewrite, *call.args, **call.kwargs)) is not NotImplemented:
        return out
    return rule(call) if rule else _decompose(mode, call)


def _is_complex(call: Call) -> bool:
    for t in call.tensors:
        if t.dtype.is_complex:
            return True
    dtype = call.kwargs.get("dtype")
    return (dtype is not None and dtype.is_complex) or (bool(call.args) and type(call.args[-1]) is complex)


def _decompose(mode: RangeMode, call: Call) -> Any:
    op = call.op
    if not op._schema.is_mutable and call.tensors and all(map(call.is_integer, call.tensors)):
        out = call.run()
        if not any(t.dtype.is_floating_point or t.dtype.is_complex for t in tensors_in([out])):
            mark_from_any(call, out)
            return out
    # A decomposition may end in a primitive, which is the same operation again.
    if op in decomposition_table and op not in mode.decomposing:
        # The kernels of losses take each step in the tensor's own type, so their wrappers must not widen it.
        function = decomposition_table[op]
        function = inspect.unwrap(function) if "_loss" in call.name else function
        mode.decomposing.append(op)
        try:
            out = mode.inside(function, *call.args, **call.kwargs)
        finally:
            mode.decomposing.pop()
        if out is not NotImplemented:
            return out
    on = " on complex numbers" if _is_complex(call) else ""
    within = f", which {mode.decomposing[0]} needs" if mode.decomposing and mode.decomposing[0] != op else ""
    raise ReferenceFault(
        f"lastbit has no rule for {op}{on}{within}. Write that step of the reference in simpler operations."
    )


def _random(mode: RangeMode, call: Call) -> Any:
    raise ReferenceFault(
        f"The reference draws random numbers, by {call.op}. Pass them in as a tensor, or turn dropout off: "
        "for a module, call .eval()."
    )


def _functional(op: Any) -> Any:
    """The operation that returns what an in-place or `out=` one writes."""

    def inputs(each: Any) -> list[str]:
        return [str(argument.type) for argument in each._schema.arguments if not argument.is_out]

    name = op.overloadpacket.__name__
    name = name.replace("__i", "__") if name.endswith("__") else name.removesuffix("_")
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    overloads = [getattr(packet, each) for each in packet.overloads()] if packet else []
    alike = (each for each in overloads if not each._schema.is_mutable and inputs(each) == inputs(op))
    return next(alike, None)


def _mutate(functional: Any, mode: RangeMode, call: Call) -> Any:
    kwargs = dict(call.kwargs)
    outs = [kwargs.pop(argument.name) for argument in call.op._schema.arguments if argument.is_out]
    is_factory = len(call.tensors) == len(outs)
    if outs and is_factory and any(each.name == "dtype" for each in functional._schema.arguments):
        kwargs["dtype"] = outs[0].dtype
    results = tensors_in([mode.__torch_dispatch__(functional, (), call.args, kwargs)])
    for target, result in zip(outs or call.args[:1], results, strict=True):
        if outs and target.shape != result.shape:
            target.resize_(result.shape)
        if not torch.can_cast(result.dtype, target.dtype):
            raise RuntimeError(f"result type {result.dtype} can't be cast to the output type {target.dtype}")
        mode.__torch_dispatch__(torch.ops.aten.copy_.default, (), (target, result))
    return tuple(outs) if len(outs) > 1 else (outs or call.args)[0]


def _for_each(name: str, mode: RangeMode, call: Call) -> Any:
    given = call.named()
    # The one-tensor forms call addcmul's number `value`, and take it by name.
    is_fused = name.startswith("addc") and len(given) > 3
    options = {"value": given.popitem()[1]} if is_fused else {}
    options |= {key: given.pop(key) for key in call.kwargs if key in given}
    count = len(call.args[0] if isinstance(call.args[0], list) else call.args[1])

    def nth(value: Any, index: int) -> Any:
        return value[index] if isinstance(value, list | tuple) else value

    single = getattr(torch.ops.aten, {"maximum_": "clamp_min_", "minimum_": "clamp_max_"}.get(name, name))
    results = [
        mode.inside(
            single, *(nth(value, i) for value in given.values()), **{k: nth(v, i) for k, v in options.items()}
        )
        for i in range(count)
    ]
    return None if name.endswith("_") else results
