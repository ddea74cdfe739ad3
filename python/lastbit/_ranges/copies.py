"""New tensors, casts, copies and selections."""

from typing import Any

import numpy as np
import torch

from . import marks
from .arithmetic import ANYTHING, Range, apply, constant, points, select
from .formats import converted, holds
from .origins import copy_origin
from .planes import fills_storage
from .rules import Call, computed, operand, rewrite, rule
from .shadows import attach, integer_ends, is_exact, read, write
from .state import Dtype, Tensor, current


@rule("zeros zeros_like new_zeros ones ones_like new_ones eye zero _efficientzerotensor")
def _exact(call: Call) -> Tensor:
    out = call.run()
    return torch.zeros(out.shape, dtype=out.dtype) if out._is_zerotensor() else out


@rule("empty empty_like new_empty empty_strided new_empty_strided empty_permuted")
def _unwritten(call: Call) -> Tensor:
    out = call.run()
    out.untyped_storage().fill_(0)
    if out.dtype.is_floating_point:
        attach(out, ANYTHING)
    elif not out.dtype.is_complex:  # Ranges would cost the integers that are written later their low bits.
        marks.write(out, marks.UNWRITTEN)
    return out


def number_in(value: float, dtype: Dtype) -> Range | None:
    """A number once it is stored in a tensor. None if that is exact."""
    if not dtype.is_floating_point:
        return None
    x = converted(constant(value), dtype)
    return None if x.is_decided() else x


@rule("full full_like new_full scalar_tensor")
def _full(call: Call) -> Tensor:
    out = call.run()
    if x := number_in(call.args[-1], out.dtype):
        attach(out, x)
    return out


@rewrite("fill")
def _fill(x: Tensor, value: Any) -> Tensor:
    return torch.empty_like(x).copy_(value) if isinstance(value, torch.Tensor) else torch.full_like(x, value)


@rule("arange")
def _arange(call: Call) -> Tensor:
    out, given = call.run(), call.named()
    if out.dtype.is_floating_point:
        offsets = apply("multiply", points(np.arange(len(out))), given.get("step", 1))
        attach(out, converted(apply("add", offsets, given.get("start", 0)), out.dtype))
    return out


@computed("linspace")
def _linspace(start: Any, end: Any, steps: int, **options: Any) -> Range:
    """Counted from either end."""
    first, last = operand(start, torch.float32), operand(end, torch.float32)
    stride, index = (last - first) / max(steps - 1, 1), points(np.arange(steps))
    return first if steps == 1 else (first + index * stride) | (last - (steps - 1 - index) * stride)  # type: ignore[no-any-return]


def cast(x: Tensor, dtype: Dtype) -> Range | None:
    """None if PyTorch's own result is exact."""
    if holds(dtype, x.dtype):
        return None if is_exact(x) else read(x)
    if is_exact(x) and not (x.dtype.is_floating_point or dtype.is_floating_point):
        return None
    return converted(read(x), dtype)


@rule("_to_copy clone lift_fresh_copy")
def _to(call: Call) -> Tensor:
    out, x = call.run(), call.args[0]
    if result := cast(x, out.dtype):
        attach(out, result)
        copy_origin(x, out)
    if current.get().has_marks:
        marks.write(out, marks.read(x))
    return out


@rule("copy_")
def _copy(call: Call) -> Tensor:
    target, source = call.args[:2]
    result = cast(source, target.dtype)
    call.run()
    write(target, result)
    if fills_storage(target):
        copy_origin(source, target)
    if current.get().has_marks:
        marks.write(target, marks.read(source))
    return target


rewrite("copy")(lambda target, source, non_blocking=False: torch.empty_like(target).copy_(source))


def _select(out: Tensor, condition: Tensor, chosen: Any, other: Any) -> Tensor:
    def is_kept(x: Any) -> bool:
        if isinstance(x, torch.Tensor):
            return is_exact(x) and (holds(out.dtype, x.dtype) or not out.dtype.is_floating_point)
        return number_in(x, out.dtype) is None

    if not (is_exact(condition) and is_kept(chosen) and is_kept(other)):
        result = select(read(condition), operand(chosen, out.dtype), operand(other, out.dtype))
        attach(out, result if current.get().may_skip_casts else converted(result, out.dtype))
    if current.get().has_marks:
        low, high = integer_ends(condition)
        first, second = (marks.read(x) if isinstance(x, torch.Tensor) else 0 for x in (chosen, other))
        either = np.where(low == high, np.where(low, first, second), (first | second) & ~marks.KEPT)
        marks.write(out, either | marks.of_each([condition]))
    return out


rule("where")(lambda call: _select(call.run(), *call.args))
rule("masked_fill")(lambda call: _select(call.run(), call.args[1], call.args[2], call.args[0]))
