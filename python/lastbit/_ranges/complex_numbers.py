"""Complex steps, as steps on their real and imaginary parts."""

from collections.abc import Callable
from typing import Any

import torch

from .indexing import MOVES, mapped, split
from .rules import Call, rewrite
from .state import Tensor

Parts = tuple[Any, Any]


def _parts(z: Any) -> Parts:
    if not isinstance(z, torch.Tensor):
        return z.real, z.imag
    if not z.is_complex():
        return z, torch.zeros_like(z)
    real, imaginary = torch.view_as_real(torch._conj(z) if z.is_conj() else z).unbind(-1)
    return real, -imaginary if z.is_conj() else imaginary


@rewrite("complex")
def _join(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


@rewrite("polar")
def _polar(length: Tensor, angle: Tensor) -> Tensor:
    return _join(length * angle.cos(), length * angle.sin())


def _multiply(a: Any, b: Any) -> Tensor:
    (p, q), (r, s) = _parts(a), _parts(b)
    return _join(p * r - q * s, p * s + q * r)


def _convert(z: Tensor, dtype: Any = None, **options: Any) -> Tensor:
    dtype = dtype or z.dtype
    real, imaginary = (part.to(dtype.to_real()) for part in _parts(z))
    return _join(real, imaginary) if dtype.is_complex else real.clone()


def _copy(target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    if target.is_complex():
        torch.view_as_real(target).copy_(torch.stack(_parts(source), -1))
        return target
    return target.copy_(_parts(source)[0])


def _by_parts(call: Call) -> Tensor:
    """For operations that are linear with real coefficients."""
    places, others = split(call)

    def part(which: int) -> Tensor:
        given = {name: mapped(lambda t: _parts(t)[which], value) for name, value in others.items()}
        given |= {name: _parts(others[name])[which] for name in ("other", "value") if name in others}
        return call.op(**given, **places)

    return _join(part(0), part(1))


_STEPS: dict[str, Callable[..., Any]] = {
    "mul": _multiply,
    "exp": lambda z: _polar(_parts(z)[0].exp(), _parts(z)[1]),
    "abs": lambda z: torch.view_as_real(z.resolve_conj()).square().sum(-1).sqrt(),
    "_conj_physical": lambda z: _join(_parts(z)[0], -_parts(z)[1]),
    "clone": _convert,
    "_to_copy": _convert,
    "copy_": _copy,
}
_LINEAR = {*MOVES.split(), "add", "sub", "neg", "sum", "mean", "cumsum"}


def complex_step(name: str, call: Call) -> Any:
    if name in _LINEAR:
        return _by_parts(call)
    return _STEPS[name](*call.args, **call.kwargs) if name in _STEPS else NotImplemented
