"""`values`, `layouts` and `in_place` as the words of the command line, so that one parser reads both."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

# any, finite, moderate, no_nan, masked, positive, pow2, or several.
OwnValues: TypeAlias = str | Sequence[str]
OwnLayouts: TypeAlias = Literal["any", "aligned", "contiguous", "sliced", "strided", "column_major"]
Values: TypeAlias = OwnValues | Mapping[str, OwnValues]
Layouts: TypeAlias = OwnLayouts | Mapping[str, OwnLayouts]
InPlace: TypeAlias = Mapping[str, str]


def spell_values(values: Values) -> str:
    __tracebackhide__ = True

    def spell(own: object) -> str:
        names: Sequence[Any] = own if isinstance(own, list | tuple) else [own]
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError(f"values must be a string or a list of strings, and not {own!r}")
        return ",".join(names)

    return spell_each(values, spell)


def spell_layouts(layouts: Layouts) -> str:
    __tracebackhide__ = True

    def spell(own: object) -> str:
        if not isinstance(own, str):
            raise TypeError(f"layouts must be a string, and not a {type(own).__name__}")
        return own

    return spell_each(layouts, spell)


def spell_in_place(in_place: InPlace | None) -> str:
    __tracebackhide__ = True
    if in_place is not None and not isinstance(in_place, Mapping):
        raise TypeError(f'in_place must be a dict such as {{"y": "x"}}, and not {in_place!r}')
    return spell_each(in_place, str) if in_place else ""


def spell_each(stated: object, spell: Callable[[object], str]) -> str:
    if not isinstance(stated, Mapping):
        return spell(stated)
    return ",".join(f"{name}={spell(own)}" for name, own in stated.items()) or "any"
