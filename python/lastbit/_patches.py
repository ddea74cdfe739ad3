"""A worker imports modules afresh, without what the caller's process has patched into them."""

import ast
import importlib
import importlib.util
import inspect
import linecache
import sys
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType


class Patches:
    """Made in the caller's process, and used in the worker. `modules` are those that the function uses."""

    def __init__(self, modules: Iterable[str]) -> None:
        self.imports = callers_imports()
        self.functions = {
            (module, name): source_of(value)
            for module in modules
            if module in sys.modules
            and module.partition(".")[0] not in {"__main__", *sys.stdlib_module_names}
            for name, value in list(vars(sys.modules[module]).items())
            if type(value) is FunctionType and package_of(value.__globals__) != module.partition(".")[0]
        }

    def repeat_imports(self) -> None:
        for name in self.imports:
            try:
                importlib.import_module(name)
            except Exception as error:  # The function may well not need it.
                print(f"lastbit: the worker cannot import {name}: {error!r}", file=sys.stderr)

    def lost(self) -> list[str]:
        """A caveat for each function that is another one here."""
        return [
            f"the kernel ran without the patch of {module}.{name}: a worker imports {module} afresh. "
            "Make the patch inside the kernel"
            for (module, name), source in self.functions.items()
            if name in (here := getattr(sys.modules.get(module), "__dict__", {}))
            and source_of(here[name]) != source
        ]


def package_of(namespace: dict[str, object]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def source_of(function: object) -> tuple[str, str] | None:
    if type(function) is not FunctionType:
        return None
    return package_of(function.__globals__), function.__code__.co_name


def callers_imports() -> list[str]:
    """The modules that the file which called us has imported at its top level, in order."""
    frame: FrameType | None = inspect.currentframe()
    while frame is not None and package_of(frame.f_globals) == __package__:
        frame = frame.f_back
    if frame is None:
        return []
    lines = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
    try:
        names = list(imported_by(ast.parse("".join(lines)), frame.f_globals.get("__package__")))
    except (SyntaxError, ImportError):
        names = []
    # A notebook's earlier cells have left only names.
    names += [value.__name__ for value in list(frame.f_globals.values()) if inspect.ismodule(value)]
    return [name for name in dict.fromkeys(names) if is_imported(name)]


def imported_by(node: ast.AST, package: str | None) -> Iterator[str]:
    """Also gives the names after `from ... import`, which may be modules."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
    elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from imported_by(child, package)


def is_imported(name: str) -> bool:
    """One that is still being imported may be what called us, and would call us again."""
    spec = inspect.getattr_static(sys.modules.get(name), "__spec__", None)
    return name != "__main__" and spec is not None and not getattr(spec, "_initializing", False)
