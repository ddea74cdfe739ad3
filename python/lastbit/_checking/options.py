"""The options that check, fuzz, same, replay and identify share (docs/reference/python.md)."""

import dataclasses
import difflib
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from .._arrays import Framework
from .._job import Promises
from .._preconditions import InPlace, Layouts, Values

Function = TypeVar("Function", bound=Callable[..., object])
Folder: TypeAlias = str | os.PathLike[str]

MOST_CASES = 2**48
BOUNDS: dict[str, tuple[float, float]] = {
    "draw_seed": (0, 2**64 - 1),
    "seconds": (0.001, 1e7),
    "timeout": (0.001, 1e7),
    "jobs": (1, 1024),
}


@dataclasses.dataclass(frozen=True)
class Options:
    framework: Framework = "numpy"
    device: str = "cpu"
    plugin: Folder | None = None
    values: Values | None = None  # "any" for a built-in op, and "moderate" for the user's own.
    layouts: Layouts = "any"
    in_place: InPlace | None = None
    where: Callable[..., object] | None = None
    allow: Sequence[str] = ()
    configs: Sequence[Mapping[str, object]] | None = None
    cases: int | None = None
    seconds: float | None = None
    draw_seed: int | None = None
    large: bool = False
    refuses: type[BaseException] | Iterable[type[BaseException]] = ()
    current_stream: bool = True
    repeatable: bool = False
    batch_invariant: bool = False
    timeout: float = 10
    jobs: int | None = None
    findings: Folder = "lastbit-findings"

    def __post_init__(self) -> None:
        if self.large and self.seconds is not None:
            raise ValueError("large=True runs a number of cases. Use cases, and not seconds")
        for name, (least, most) in BOUNDS.items():
            if getattr(self, name) is not getattr(Options, name):
                require_between(name, getattr(self, name), least, most)

    @property
    def promises(self) -> Promises:
        return Promises(self.current_stream, self.repeatable, self.batch_invariant)

    def count(self, usual: int, least: int = 1, most: int = MOST_CASES) -> int:
        """How many cases to draw. `seconds` alone sets no limit."""
        if self.cases is None:
            return usual if self.seconds is None else most
        require_between("cases", self.cases, least, most)
        return self.cases

    def of_the_kernel(self) -> dict[str, object]:
        """How the kernel is called and what it is held to, as plain values, but for the defaults."""
        plain = {
            "framework": self.framework,
            "device": str(self.device),
            "plugin": self.plugin and os.fspath(self.plugin),
            "in_place": dict(self.in_place) if self.in_place else None,
            **{name: bool(value) for name, value in self.promises._asdict().items()},
        }
        return {name: value for name, value in plain.items() if value != getattr(Options, name)}


ALL = tuple(field.name for field in dataclasses.fields(Options))
OF_REPLAY = (
    *Promises._fields,
    "framework",
    "device",
    "in_place",
    "configs",
    "refuses",
    "timeout",
    "plugin",
    "allow",
)
OF_IDENTIFY = ("framework", "device", "values", "cases", "draw_seed", "refuses", "timeout")


def require_between(name: str, value: object, least: float, most: float) -> None:
    kind = type(least)
    if not isinstance(value, int | kind) or not least <= value <= most:
        noun = "an integer" if kind is int else "a number"
        raise ValueError(f"{name} must be {noun} from {least} to {most}")


def split(keywords: Mapping[str, Any], names: Sequence[str] = ALL) -> tuple[Options, dict[str, Any]]:
    """The options among a call's keywords, and the rest, which are the op's parameters."""
    options = Options(**{name: value for name, value in keywords.items() if name in names})
    return options, {name: value for name, value in keywords.items() if name not in names}


def suggestion(keyword: str, names: Iterable[str]) -> str:
    """A sentence to append, if one of `names` is like the keyword."""
    by_lower_case = {name.lower(): name for name in names}
    near = difflib.get_close_matches(keyword.lower(), by_lower_case, 1, cutoff=0.75)
    return f" Did you mean {by_lower_case[near[0]]}=?" if near else ""


def listing(names: Sequence[str]) -> Callable[[Function], Function]:
    """Shows these options in the signature of a function that takes **keywords, for help() and notebooks."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        options = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=getattr(Options, name))
            for name in names
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=[*own, *options, rest])  # type: ignore[attr-defined]
        return function

    return decorate
