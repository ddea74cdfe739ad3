"""Inputs for which any values will not do."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._preconditions import OwnLayouts, OwnValues


@dataclasses.dataclass(frozen=True)
class Input:
    """A tensor with preconditions of its own, or drawn by `fill(rng, shape)` with a NumPy generator.

    `unused` gets other arguments by name, and gives a mask. Those elements are NaN for the kernel, and 0 for
    the reference.
    """

    __module__ = "lastbit"
    spec: str
    _: dataclasses.KW_ONLY
    values: OwnValues | None = None
    layouts: OwnLayouts | None = None
    fill: Callable[[np.random.Generator, tuple[int, ...]], Any] | None = None
    unused: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        for name in ("fill", "unused"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise TypeError(f"{name} must be a function, and not {getattr(self, name)!r}")
        if self.fill is not None and self.values is not None:
            raise TypeError("a tensor that fill draws is taken as it is, so it cannot have values= too")


@dataclasses.dataclass(frozen=True)
class Index:
    """Indexes or lengths from 0 to `below` - 1, where `below` is an extent, a number or arithmetic on them.

    `unique` holds in the whole tensor, and `sorted` along each row. `skip` is a value that is mixed in.
    """

    __module__ = "lastbit"
    spec: str
    below: str | int
    unique: bool = False
    sorted: bool = False
    skip: int | None = None

    def __post_init__(self) -> None:
        if self.skip is not None and not (isinstance(self.skip, int) and -(2**63) <= self.skip < 2**63):
            raise TypeError(f"skip must be an integer such as -1, and not {self.skip!r}")


@dataclasses.dataclass(frozen=True)
class Offsets:
    """Offsets that rise from 0 to `total`, as cu_seqlens does. A segment may be empty."""

    __module__ = "lastbit"
    spec: str
    total: str | int


Stated: TypeAlias = Input | Index | Offsets


class Rule(NamedTuple):
    """How the harness draws such an input."""

    below: str = ""
    unique: bool = False
    sorted: bool = False
    skip: int | None = None
    total: str = ""
    fill: Callable[[int, list[int]], Any] | None = None


def as_tensor(name: str, value: object) -> Stated | None:
    """None for a parameter."""
    stated = Input(value) if isinstance(value, str) and "[" in value else value
    if not isinstance(stated, Stated):
        return None
    if not isinstance(stated.spec, str):
        raise TypeError(f'{name} needs a string such as "bf16[M, N]", and not {stated.spec!r}')
    return stated


def bound_of(stated: Stated) -> str | None:
    if isinstance(stated, Input):
        return None
    return str(stated.below if isinstance(stated, Index) else stated.total)


def rule_of(name: str, stated: Stated, is_scalar: bool) -> Rule | None:
    if isinstance(stated, Index):
        return Rule(str(stated.below), bool(stated.unique), bool(stated.sorted), stated.skip)
    if isinstance(stated, Offsets):
        return Rule(total=str(stated.total))
    if (fill := stated.fill) is None:
        return None

    def draw(seed: int, dims: list[int]) -> Any:
        shape = () if is_scalar else tuple(dims)
        return flat(f"the fill of {name}", fill(np.random.default_rng(seed), shape), shape, np.float64)

    return Rule(fill=draw)


def flat(source: str, array: Any, shape: tuple[int, ...], dtype: type) -> Any:
    """What a function of the user's gave, broadcast to the tensor's shape, in one dimension."""
    if array is None:
        raise TypeError(f"{source} must return an array, and returned None")
    array = np.asarray(array.detach().cpu().double() if hasattr(array, "detach") else array).astype(dtype)
    try:
        return np.ascontiguousarray(np.broadcast_to(array, shape)).reshape(-1)
    except ValueError:
        raise ValueError(
            f"{source} gave the shape {list(array.shape)}, which does not broadcast to {list(shape)}"
        ) from None
