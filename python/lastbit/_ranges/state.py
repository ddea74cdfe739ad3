"""What one run of a reference knows besides its tensors."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Array: TypeAlias = Any
Tensor: TypeAlias = Any
Dtype: TypeAlias = Any


class ReferenceFault(ValueError):
    """The reference cannot be run on ranges. The message says what to change."""


@dataclass
class Run:
    may_skip_casts: bool = True
    allow: frozenset[str] = frozenset()
    formats: frozenset[str] = frozenset()  # Of the op's tensors.
    numbers: dict[float, Array] = field(default_factory=dict)  # The ranges of floats that Python computed.
    failed: list[tuple[str, tuple[int, ...]]] = field(default_factory=list)
    built_in_calls: list[Any] = field(default_factory=list)  # Those of lastbit.ref on ranges.
    required: bool = False  # A requirement was put to the test.
    has_marks: bool = False
    is_lost: bool = False  # A shape hung on an undecided value, so nothing after it is known.


current: ContextVar[Run] = ContextVar("lastbit_run")


def allows(name: str) -> bool:
    return name in current.get().allow
