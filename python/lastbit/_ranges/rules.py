"""The table of rules, by the name of the ATen operation or overload, and the kinds of rule."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch

from . import marks
from .arithmetic import Range, constant
from .formats import HALVES, NARROW, holds, rounded
from .origins import set_origin
from .planes import NO_ORIGIN, Origin
from .shadows import is_exact, read, settle
from .state import Dtype, Tensor, current

Function: TypeAlias = Callable[..., Any]
Result: TypeAlias = Range | tuple[Range, Origin]  # Before its rounding.
F = TypeVar("F", bound=Function)
_IN_ANY_ORDER = {"sum", "mean", "prod", "amax", "amin", "any", "all", "logsumexp", "sort", "topk", "bincount"}


class Call(NamedTuple):
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: list[Tensor]

    @property
    def name(self) -> str:
        return self.op.overloadpacket.__name__  # type: ignore[no-any-return]

    def run(self) -> Any:
        return self.op(*self.args, **self.kwargs)

    def named(self) -> dict[str, Any]:
        names = (argument.name for argument in self.op._schema.arguments)
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    def is_exact(self) -> bool:
        return all(map(is_exact, self.tensors))

    def is_integer(self, out: Tensor) -> bool:
        """Whether the result comes from exact integers alone."""
        if out.dtype.is_floating_point:
            return False
        return not any(t.dtype.is_floating_point for t in self.tensors) and self.is_exact()


Rule: TypeAlias = Callable[[Call], Any]
RULES: dict[str, Rule] = {}  # Each runs the operation, and gives its results their ranges.
REWRITES: dict[str, Function] = {}  # Each is written in other operations.


def _entering(table: dict[str, Any], names: str, wrap: Callable[[Function], Any]) -> Callable[[F], F]:
    def enter(function: F) -> F:
        table.update(dict.fromkeys(names.split(), wrap(function)))
        return function

    return enter


def rule(names: str) -> Callable[[F], F]:
    return _entering(RULES, names, lambda function: function)


def rewrite(names: str) -> Callable[[F], F]:
    return _entering(REWRITES, names, lambda function: function)


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += [item for item in value if isinstance(item, torch.Tensor)]
    return found


def mark_from_any(call: Call, out: Any) -> None:
    if current.get().has_marks:
        bits = marks.of_any(call.tensors)
        for t in tensors_in([out]):
            marks.write(t, bits & ~marks.UNORDERED if call.name in _IN_ANY_ORDER else bits)


def mark_from_each(call: Call, out: Tensor) -> None:
    if current.get().has_marks:
        marks.write(out, marks.of_each(call.tensors))


def _finish(out: Tensor, result: Result) -> None:
    x, made_by = result if isinstance(result, tuple) else (result, NO_ORIGIN)
    settle(out, x)
    set_origin(out, made_by)


def computed(names: str, *, keeps_exact: bool = False) -> Callable[[F], F]:
    """The function takes the operation's own arguments."""

    def wrap(function: Function) -> Rule:
        def run(call: Call) -> Tensor:
            out = call.run()
            if out.numel() and not (call.is_exact() if keeps_exact else call.is_integer(out)):
                _finish(out, function(*call.args, **call.kwargs))
            mark_from_any(call, out)
            return out

        return run

    return _entering(RULES, names, wrap)


def operand(value: Any, dtype: Dtype, rounds_numbers: bool = True) -> Any:
    """A tensor or a number as a range. PyTorch may first convert it to the 16-bit type of the step."""
    if isinstance(value, torch.Tensor):
        x, may_round = read(value), dtype in HALVES and not holds(dtype, value.dtype)
    elif isinstance(value, int | float):
        x, may_round = constant(value), rounds_numbers and dtype in HALVES
    else:
        return value
    return rounded(x, NARROW[dtype], optional=True) if may_round else x


def elementwise(names: str, *, keeps_exact: bool = False, rounds_numbers: bool = True) -> Callable[[F], F]:
    """The function takes ranges in place of the tensors and numbers that are passed by position."""

    def wrap(function: Function) -> Rule:
        def run(call: Call) -> Tensor:
            out, args = call.run(), call.args
            if out.numel() and not (call.is_exact() if keeps_exact else call.is_integer(out)):
                is_pair = len(args) == 2
                dtype = torch.result_type(*args) if is_pair and out.dtype == torch.bool else out.dtype
                if is_pair and args[0] is args[1]:
                    operands = [operand(args[0], dtype)] * 2
                else:
                    operands = [operand(value, dtype, rounds_numbers) for value in args]
                _finish(out, function(*operands, **call.kwargs))
            mark_from_each(call, out)
            return out

        return run

    return _entering(RULES, names, wrap)


Dims = int | Sequence[int] | None


def dims_of(x: Tensor | Range, dim: int | Iterable[int] | None) -> list[int]:
    """None, or an empty list, means all."""
    rank = len(x.shape)
    dims = [dim] if isinstance(dim, int) else list(dim or range(rank))
    return sorted(each % rank for each in dims) if rank else []
