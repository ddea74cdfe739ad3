"""The user's own condition on a call: where=lambda rows, cols: ..."""

import inspect
from collections.abc import Callable

from . import _core


def require(space: _core.Space, wheres: list[Callable[..., object]]) -> list[str]:
    """Narrows the space to the calls for which each is true, and gives a report's words for that."""
    __tracebackhide__ = True
    conditions = [condition(space, where) for where in wheres]
    if conditions:
        space.require(lambda call: all(holds(call) for holds, _ in conditions))
    return [words for _, words in conditions]


def condition(space: _core.Space, where: Callable[..., object]) -> tuple[Callable[[_core.Call], bool], str]:
    __tracebackhide__ = True
    if not callable(where):
        raise TypeError(f"where must be a function, and not a {type(where).__name__}")
    known = space.simplest().parameter_names()
    names = []
    for argument in inspect.signature(where).parameters.values():
        by_name = argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY)
        if argument.kind == argument.VAR_KEYWORD:
            names = known
        elif by_name and argument.name in known:
            names.append(argument.name)
        elif argument.default is argument.empty:
            raise TypeError(
                f"where cannot be given '{argument.name}'. It gets, by name, any of: {', '.join(known)}"
            )

    def holds(call: _core.Call) -> bool:
        try:
            return bool(where(**{name: call.parameter(name) for name in names}))
        except ZeroDivisionError:
            return False  # Some drawn extents are 0, as nobody expects in 4096 % cols == 0.

    return holds, f"where({', '.join(names)})"
