"""A function, packed so that another process can run it.

What can be imported travels by name. Lambdas, closures and what a script or notebook defines go by value.
"""

import contextlib
import contextvars
import functools
import importlib.util
import inspect
import io
import linecache
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from . import _torch_compile
from ._hooks.configs import Configs
from ._patches import Patches
from ._report import NotRun, announce

# Slow to import, and safe to fork after: they do not touch the GPU.
PRELOADED = ("torch", "torch.fx.experimental.symbolic_shapes", "triton", _torch_compile.PACKAGE)
LEAST_COMPILATIONS = 64
SCRIPT = ("__main__", "__mp_main__")  # The second is its name in a child that multiprocessing has spawned.
PROCESS_STATE = (contextvars.ContextVar, threading.local, type(threading.Lock()), type(threading.RLock()))


class Promises(NamedTuple):
    current_stream: bool
    repeatable: bool
    batch_invariant: bool


class Job:
    def __init__(
        self,
        fn: Callable[..., object],
        refuses: tuple[type[BaseException], ...],
        configs: Configs,
        framework: str,
        device: str,
        promises: Promises,
        is_old: bool,
        asked_for: tuple[str, ...],
    ) -> None:
        self.name = name_of(fn)
        self.is_old = is_old  # It is the kernel that `same` compares with.
        self.asked_for = asked_for
        self.framework = framework
        self.device = device
        self.promises = Promises(*map(bool, promises))
        self.folder = os.getcwd()
        self.path = list(sys.path)
        self.arguments = list(sys.argv)
        self.preloaded = [name for name in PRELOADED if name in sys.modules]
        if device != "cpu" and "triton" in self.preloaded:
            self.preloaded.append("lastbit.ptx._preload")
        self.compilations = max(LEAST_COMPILATIONS, _torch_compile.recompile_limit())
        self.files = module_files()
        packed = io.BytesIO()
        pickler = Pickler(packed)
        try:
            with spawned_script_by_value():
                pickler.dump((fn, refuses, configs))
        except Exception as error:
            wrapped = "".join(f" {wrapper}." for wrapper in pickler.wrappers)
            failure = NotRun(
                f"{self.name} cannot be sent to a worker process: {error}.{wrapped} Define it at the top "
                "level of a module that can be imported, or have it create what cannot be pickled"
            )
            raise announce(failure) from error
        self.packed = packed.getvalue()
        self.patches = Patches(pickler.modules)

    def load(self) -> tuple[Callable[..., object], tuple[type[BaseException], ...], Configs]:
        os.chdir(self.folder)
        sys.path[:] = self.path
        sys.argv[:] = self.arguments
        importlib.invalidate_caches()
        sys.meta_path.append(KnownFiles(self.files))
        self.patches.repeat_imports()
        fn, refuses, configs = pickle.loads(self.packed)
        return fn, refuses, configs


@contextlib.contextmanager
def spawned_script_by_value() -> Iterator[None]:
    """cloudpickle knows a script only as __main__."""
    script = sys.modules["__main__"]
    is_new = script.__name__ == SCRIPT[1] and SCRIPT[1] not in cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        if is_new:
            cloudpickle.register_pickle_by_value(script)
            stack.callback(cloudpickle.unregister_pickle_by_value, script)
        yield


def name_of(fn: object) -> str:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return str(getattr(fn, "__name__", type(fn).__name__))


def module_files() -> dict[str, str | None]:
    files = {}
    for name, module in list(sys.modules.items()):
        # Not by getattr, which would wake a lazy module.
        spec = inspect.getattr_static(module, "__spec__", None)
        if isinstance(spec, ModuleSpec) and name != "__main__":
            files[name] = spec.origin if spec.has_location else None
    return files


class KnownFiles(MetaPathFinder):
    """Finds modules that were loaded from a path, as pytest's --import-mode=importlib loads tests."""

    def __init__(self, files: dict[str, str | None]) -> None:
        self.files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if file := self.files.get(name):
            return importlib.util.spec_from_file_location(name, file)
        is_package = any(other.startswith(f"{name}.") for other in self.files)
        return ModuleSpec(name, None, is_package=True) if is_package else None


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """The wrappers of Triton, torch.compile and functools.cache are made again from what they wrap."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()  # Those that the worker will import.
        self.wrappers: list[str] = []  # A decorator may hold what cannot be pickled.
        self.homes: dict[int, tuple[str, str]] = {}  # By id, a module and the name that the object has there.

    def note_function(self, function: Any) -> None:
        """A library's wrapper goes by value with what it wraps, and may use that library's locks or
        context variables, as np.errstate's does. Those go by name."""
        self.modules.add(function.__module__)
        namespace: dict[str, Any] = function.__globals__
        module = str(namespace.get("__name__"))
        if module in SCRIPT or module not in sys.modules or vars(sys.modules[module]) is not namespace:
            return
        if hasattr(function, "__wrapped__") and module != function.__module__:
            self.wrappers.append(f"{name_of(function)} is wrapped by a decorator from {module}")
        for name in namespace.keys() & set(function.__code__.co_names):
            if isinstance(namespace[name], PROCESS_STATE):
                self.homes[id(namespace[name])] = (module, name)

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self.homes:
            return import_name, self.homes[id(obj)]
        if inspect.ismodule(obj):
            self.modules.add(obj.__name__)
            # cloudpickle knows only plain modules, and torch's settings are in modules of other types.
            if type(obj) is not ModuleType and sys.modules.get(obj.__name__) is obj:
                return importlib.import_module, (obj.__name__,)
        elif inspect.isfunction(obj):
            self.note_function(obj)
        kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(obj).__mro__}
        if "triton.KernelInterface" in kinds:
            return reduce_triton(obj, kinds)
        if "functools._lru_cache_wrapper" in kinds:
            return reduce_by_name(obj, obj) or (cache_again, (obj.__wrapped__, obj.cache_parameters()))
        if _torch_compile.is_compiled_module(obj):
            return _torch_compile.reduce(obj)
        if _torch_compile.is_compiled_function(obj):
            return reduce_by_name(obj, obj) or _torch_compile.reduce(obj)
        return super().reducer_override(obj)


def reduce_by_name(obj: object, function: Any) -> Any:
    module, name = function.__module__, function.__name__
    is_importable = module not in SCRIPT and getattr(sys.modules.get(module), name, None) is obj
    return (import_name, (module, name)) if is_importable else None


def import_name(module: str, name: str) -> object:
    return getattr(importlib.import_module(module), name)


def cache_again(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def reduce_triton(kernel: Any, kinds: set[str]) -> Any:
    function = kernel
    while not inspect.isfunction(function):
        function = function.fn
    if by_name := reduce_by_name(kernel, function):
        return by_name
    if kernel.fn is not function:
        return NotImplemented  # An autotuner or heuristics, which are plain data around a kernel.
    if "triton.InterpretedFunction" in kinds:
        options = getattr(kernel, "kwargs", {})
    else:
        names = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
        options = {name: getattr(kernel, name) for name in names}
    return jit_again, (function, linecache.getlines(function.__code__.co_filename), options)


def jit_again(function: Any, lines: list[str], options: dict[str, Any]) -> object:
    import triton

    # Triton reads the source, and a notebook's cells are in no file.
    filename = function.__code__.co_filename
    linecache.cache[filename] = (sum(map(len, lines)), None, lines, filename)
    return triton.jit(function, **options)
