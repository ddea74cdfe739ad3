"""Python values as the NAME=VALUES words of the command line, so that one parser reads both."""

from collections.abc import Mapping

import numpy as np

from ._arrays import FORMATS, type_name


def spell(name: str, value: object) -> str:
    if isinstance(value, range | list | tuple | set | frozenset):
        if not value:
            raise ValueError(f"{name} has no values")
        if isinstance(value, range):
            first, last = sorted((value[0], value[-1]))
            return f"{first}..{last}:{abs(value.step)}"
        words = [spell(name, item) for item in value]
        # A set's order changes from run to run, and the cases must not.
        return ",".join(sorted(words) if isinstance(value, set | frozenset) else words)
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return repr(float(value))
    word = type_name(np.dtype(value) if isinstance(value, type) else value)
    return FORMATS.get(word, word)


def settings_of(parameters: Mapping[str, object]) -> list[str]:
    return [f"{name}={spell(name, value)}" for name, value in parameters.items() if value is not None]
