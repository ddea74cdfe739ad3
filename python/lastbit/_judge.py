"""Judging outputs that were recorded earlier, as `lastbit check --input --got` does."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _core
from ._arrays import FORMATS, NUMPY, UNPACKED_FP4, Array, arrays_for, type_name
from ._checking.plan import make_space
from ._given import Given, plain_array
from ._op.definition import Op
from ._op.recorded import Recorded
from ._op.reference import allowances_in
from ._report import Report, require_passed
from ._signature import pack_nibbles


def judge(
    op: str | Op,
    /,
    *inputs: Array,
    got: Any,
    findings: str | os.PathLike[str] = "lastbit-findings",
    **parameters: Any,
) -> Report:
    """Judges what a kernel gave for these inputs. Returns the report, or raises Finding or NotRun.

    The inputs and parameters are as in `run`. `got` is an array, a tuple in the op's order, or a dict.
    """
    __tracebackhide__ = True
    if isinstance(op, Op):
        allow = allowances_in(parameters.pop("allow", ()))
        recorded = Recorded(op, inputs, outputs_given(got, list(op.returns)), parameters, allow)
        session = _core.Session(findings=os.fspath(findings), limits=recorded.limits)
        recorded.judge(session)
        return require_passed(Report(*session.report(f"lastbit.judge({op.name!r})")))

    given = Given(op, inputs, parameters, on_host)
    written = [spec.name for spec in given.specs if spec.is_written]
    if buffers := [name for name in parameters if name.startswith("out_")]:
        raise TypeError(f"judge writes nothing, so it takes no {buffers[0]}. Give outputs as got=")
    outputs = {name: on_host(array) for name, array in outputs_given(got, written).items()}
    session = _core.Session(findings=os.fspath(findings), limits=given.settings)
    with tempfile.TemporaryDirectory(prefix="lastbit-") as folder:
        try:
            session.judge(
                make_space(op, given.settings),
                [as_file(Path(folder, f"the input {name}"), name, x) for name, x in given.tensors.items()],
                [as_file(Path(folder, f"the output {name}"), name, y) for name, y in outputs.items()],
            )
        except _core.Error as error:
            # What is left of a file's path is what to call its array.
            raise _core.Error(str(error).replace(f"{folder}/", "")) from None
    return require_passed(Report(*session.report(f"lastbit.judge({op!r})")))


def outputs_given(got: Any, written: list[str]) -> dict[str, Array]:
    __tracebackhide__ = True
    if not isinstance(got, Mapping):
        items = got if isinstance(got, tuple | list) else [got]
        if len(items) > len(written):
            raise ValueError(f"got has {len(items)} outputs, for {', '.join(written)}")
        got = dict(zip(written, items, strict=False))
    outputs = {}
    for name, value in got.items():
        if value is None:
            continue
        if not str(name).isidentifier() or (array := plain_array(name, value)) is None:
            raise TypeError(f"got must give arrays by name, and {name!r} is a {type(value).__name__}")
        outputs[name] = array
    if not outputs:
        raise ValueError(f"got has no output. The outputs: {', '.join(written)}")
    return outputs


def on_host(array: Array) -> Array:
    arrays = arrays_for(array)
    if arrays is NUMPY:
        return array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array
    if array.dtype.itemsize > 4:
        return arrays.to_numpy(array.detach())  # No op takes it, and as_file says so.
    return arrays.to_numpy(arrays.bits(array)).view(NUMPY.dtype(type_name(array.dtype)))


def as_file(path: Path, name: str, array: Array) -> str:
    """Writes the elements in order, and gives the command line's words for such a file."""
    kind, shape = type_name(array.dtype), "x".join(map(str, array.shape or [1]))
    format = {"bool": "u8", UNPACKED_FP4: "e2m1"}.get(kind) or FORMATS.get(kind)
    if format is None:
        raise TypeError(f"{path.name} is {kind}, which no op takes. Give it as the kernel saw it")
    elements = pack_nibbles(array) if kind == UNPACKED_FP4 else NUMPY.bits(array)
    np.ascontiguousarray(elements).tofile(path)
    return f"{name}={path}:{format}:{shape}"
