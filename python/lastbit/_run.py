"""Our kernels and the reference, on the caller's arrays."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

from . import _core
from ._arrays import Array
from ._given import Given, is_tracing
from ._plan import plan_of


def run(op: str, /, *inputs: Array, backend: str | None = None, **parameters: Any) -> dict[str, Array]:
    """Computes the op's outputs, in the framework and on the device of the first input.

    Tensors on a GPU go to our kernels where they lie, on the current stream, with no wait. Host arrays go
    to the reference, unless `backend` is emu, emu64, ptx, cuda or hip. Further inputs may be given by name,
    and `out_NAME=array` takes an output. Without `packed_rows`, pack_scales_grouped waits, to read `ks`.
    """
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(op, str):
        return run_now(op, inputs, backend, parameters)
    if inputs and isinstance(first := inputs[0], torch.Tensor):
        tensor = first
    else:
        tensor = next((value for value in parameters.values() if isinstance(value, torch.Tensor)), None)
    if tensor is not None and not is_recorded(torch, tensor):
        outputs: dict[str, Array] = plans_of(op, backend)(*inputs, **parameters)
        return outputs
    if tensor is not None:
        from .torch import _traced

        if _traced.takes(op, [*inputs, *parameters.values()]):
            return _traced.run(op, inputs, backend, parameters)
    # One graph break, in place of one at each use of an address.
    compute = torch.compiler.disable(run_now) if is_compiling() else run_now
    return compute(op, inputs, backend, parameters)


def is_compiling() -> bool:
    compiler: Any = sys.modules.get("torch.compiler")
    return hasattr(compiler, "is_compiling") and compiler.is_compiling()


def is_recorded(torch: Any, tensor: Array) -> bool:
    """Whether PyTorch wants the call as a registered op, and not its values."""
    if is_compiling() or tensor.is_meta or is_tracing(torch):
        return True
    return type(tensor) is not torch.Tensor and isinstance(tensor, torch._subclasses.FakeTensor)


def plan_run(op: str, backend: str | None, /, *inputs: Array, **parameters: Any) -> _core.Plan:
    given = Given(op, inputs, parameters)
    names = [spec.name for spec in given.specs if spec.is_written]
    return plan_of(given, backend, lambda outputs: dict(zip(names, outputs)))  # noqa: B905 (it is slower)


@functools.cache
def plans_of(op: str, backend: str | None) -> _core.PlanCache:
    return _core.PlanCache(op, functools.partial(plan_run, op, backend), sys.modules["torch"])


def run_now(
    op: str, inputs: Sequence[Array], backend: str | None, parameters: dict[str, Any]
) -> dict[str, Array]:
    outputs: dict[str, Array] = plan_run(op, backend, *inputs, **parameters)(*inputs, **parameters)
    return outputs
