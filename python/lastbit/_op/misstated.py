"""Tells when a kernel's wrong type may be a slip in `returns`."""

from .. import _core
from .._arrays import specs_of, type_name
from .._signature import wrong_type
from .definition import Op
from .reference import OnRanges


def misstated_returns(op: Op, call: _core.Call, causes: list[str]) -> list[str]:
    """For each output at which the reference, run as a kernel, would fail with one of the same `causes`.

    That is no error by itself: a reference may stay in f32, for a kernel that must round to bf16.
    """
    specs = {spec.name: spec for spec in specs_of(call)}
    try:
        outputs = OnRanges(op).run((), call, dict.fromkeys(op.tensors, 0), None).outputs
    except Exception:
        return []  # It need not take zeros, and the finding stands without this.
    kinds = {name: type_name(output.own_type) for name, output in outputs.items()}
    return [
        f"{op.name} itself returns {kind}{f' for {name}' if len(kinds) > 1 else ''}, "
        f"but returns= says {specs[name].format}"
        for name, kind in kinds.items()
        if wrong_type(specs[name], kind) in causes
    ]
