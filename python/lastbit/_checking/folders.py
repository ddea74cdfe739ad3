"""Names for the folders in which a kernel's findings are kept. They must not change when it is mended."""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import inspect
import os
import re
import sys
from pathlib import Path

from .._job import SCRIPT, name_of

MOST_DEPTH = 4  # Of wrappers. A function may also hold itself.


def current_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]


def folder_name(fn: object, *key: object) -> str:
    test, name = current_test(), name_of(fn)
    digest = hashlib.sha256(repr((test, name, *key)).encode()).hexdigest()
    label = re.sub(r"\W+", "-", test.rpartition("::")[2] or name, flags=re.ASCII).strip("-")
    return f"{label[:60]}-{digest[:8]}"


def identity(value: object, depth: int = 0) -> object:
    """Tells apart kernels of one name: lambdas, and those that a factory, a class or `partial` has made.

    A kernel that passed for another would clear that one's findings. A named function's code is left out.
    """

    def of_each(values: dict[str, object]) -> list[object]:
        return [(name, identity(inner, depth + 1)) for name, inner in sorted(values.items())]

    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, int | float | str):
        return value
    if depth > MOST_DEPTH:
        return None
    if isinstance(value, tuple | list):
        return [identity(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return of_each({name: inner for name, inner in value.items() if isinstance(name, str)})
    if isinstance(value, functools.partial):
        return of_each({"function": value.func, "arguments": value.args, **value.keywords})
    if inspect.ismethod(value):
        return of_each({"function": value.__func__, "self": value.__self__})
    if inspect.isfunction(value):
        code, held = value.__code__, {"defaults": value.__defaults__, **(value.__kwdefaults__ or {})}
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is not yet assigned.
                held[name] = cell.cell_contents
        if code.co_name == "<lambda>":
            held |= {"names": code.co_names, "constants": code.co_consts}
        return module_of(value), value.__qualname__, of_each(held)
    if isinstance(value, type) or inspect.isbuiltin(value) or inspect.ismodule(value):
        return getattr(value, "__module__", None), value.__name__
    # Other objects, such as loggers and fixtures, differ from run to run. Triton's wrappers have `fn`.
    if not (callable(value) or dataclasses.is_dataclass(value) or hasattr(value, "fn")):
        is_dtype = type(value).__name__.lower().endswith("dtype")
        return str(value) if is_dtype else type(value).__name__
    # Of a library's wrapper only what it wraps, since the rest is state that a call may change.
    wrapped = [name for name in ("_orig_mod", "__wrapped__", "fn") if hasattr(value, name)]
    if wrapped:
        return identity(getattr(value, wrapped[0]), depth + 1)
    public = {name: inner for name, inner in getattr(value, "__dict__", {}).items() if name[0] != "_"}
    return module_of(type(value)), name_of(value), of_each(public)


def module_of(function: object) -> str:
    if function.__module__ not in SCRIPT:
        return function.__module__
    return Path(getattr(sys.modules["__main__"], "__file__", "")).stem
