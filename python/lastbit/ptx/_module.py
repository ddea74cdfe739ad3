"""Launching the kernels of a PTX file from Python."""

import codecs
import ctypes
import difflib
import operator
import os
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._arrays import Array, arrays_for, as_array, host_bytes
from ._device import Launch, Memory, Program, executor, memory_of

if TYPE_CHECKING:
    from .. import _ptx

Extents: TypeAlias = int | Sequence[int]
# From a kernel's name in C++ to PTX that has it, and its name there.
Instantiate: TypeAlias = Callable[[str], tuple[str, str]]


def spelling(name: str) -> str:
    """Without what a demangler adds to a name: its return type, parameters and spaces, and 128's `u`."""
    name = re.sub(r"^void |\(anonymous namespace\)::", "", name)
    depth = 0
    for index, letter in enumerate(name):
        depth += (letter == "<") - (letter == ">")
        if letter == "(" and depth == 0:
            name = name[:index]
            break
    return re.sub(r"\b(\d+)[ul]+\b", r"\1", name).replace(" ", "")


class Module:
    """`module["name<float, 128>"][grid, block, shared](*arguments)` runs one of its kernels."""

    def __init__(self, ptx: str, instantiate: Instantiate | None = None) -> None:
        self._program = Program(ptx)
        self._instantiate = instantiate
        self._found: dict[str, Kernel] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Module, (self._program.ptx, self._instantiate)

    @property
    def names(self) -> list[str]:
        """Of its kernels, demangled."""
        return [executor().demangle(name) for name in self._program.kernels]

    def variable(self, name: str) -> Array:
        """The bytes of a `__device__` or `__constant__` variable, to read or write while the module lives."""
        for mangled, address, size in self._program.module.variables():
            if name in (mangled, spelling(executor().demangle(mangled))):
                return host_bytes(address, size)
        raise KeyError(f"the module has no variable {name}")

    def __getitem__(self, name: str) -> "Kernel":
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def _find(self, name: str) -> "Kernel":
        plain = dict(zip(self._program.kernels, self.names, strict=True))
        matches = [mangled for mangled in plain if name in (mangled, plain[mangled])] or [
            mangled for mangled in plain if f"::{spelling(plain[mangled])}".endswith(f"::{spelling(name)}")
        ]
        if len(matches) == 1:
            return Kernel(self._program, matches[0], name)
        if matches:
            raise KeyError(f"{name} may be any of: {'; '.join(plain[mangled] for mangled in matches)}")
        if self._instantiate is not None and "<" in name:
            ptx, mangled = self._instantiate(name)
            return Kernel(Program(ptx), mangled, name, self._program)
        nearest = difflib.get_close_matches(name, [spelling(one) for one in plain.values()], 5, cutoff=0)
        raise KeyError(f"the module has no kernel {name}. The nearest: {'; '.join(nearest) or 'none'}")


class Kernel:
    def __init__(self, program: Program, mangled: str, name: str, home: Program | None = None) -> None:
        """A kernel that was compiled later shares the variables of its `home`."""
        self._home = home or program
        self._program, self._kernel, self.name = program, program.kernels[mangled], name

    def __getitem__(self, shape: tuple[Extents, ...]) -> Callable[..., None]:
        if not isinstance(shape, tuple) or len(shape) not in (2, 3):
            raise TypeError(f"launch it as {self.name}[grid, block] or {self.name}[grid, block, shared]")
        grid, block = three_extents("grid", shape[0]), three_extents("block", shape[1])
        shared_bytes = extent("shared", shape[2]) if len(shape) == 3 else 0

        def launch(
            *arguments: object,
            uses: Iterable[Array] = (),
            cluster: Extents | None = None,
            cooperative: bool = False,
        ) -> None:
            """`uses` names the arrays whose addresses are inside a struct or a table."""
            parameters = self._kernel.parameters
            if len(arguments) != len(parameters):
                raise TypeError(f"{self.name} takes {len(parameters)} arguments, and got {len(arguments)}")
            memory = [memory_of(array, "an array in uses") for array in uses]
            packed = [
                pack(f"argument {index + 1} of {self.name}", parameter, argument, memory)
                for index, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True))
            ]
            blocks = (0, 0, 0) if cluster is None else three_extents("cluster", cluster)
            if self._home is not self._program:  # One variable may hold the address of another.
                memory += [Memory(*variable) for variable in self._home.module.variables()]
            copy_variables(self._home, self._program)
            Launch(
                self._program, self._kernel, grid, block, shared_bytes, packed, memory, blocks, cooperative
            ).run()
            copy_variables(self._program, self._home)

        return launch


def copy_variables(source: Program, target: Program) -> None:
    addresses = {name: address for name, address, _ in source.module.variables()}
    for name, address, size in target.module.variables():
        if source is not target and name in addresses:
            ctypes.memmove(address, addresses[name], size)


def extent(what: str, value: Any) -> int:
    if not 0 <= operator.index(value) < 2**32:
        raise ValueError(f"{what} must be from 0 to 2^32 - 1, and not {value}")
    return operator.index(value)


def three_extents(what: str, given: Extents) -> list[int]:
    extents = list(given) if isinstance(given, Sequence) else [given]
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"{what} has 1 to 3 extents, and not {len(extents)}")
    return [extent(what, value) for value in [*extents, 1, 1][:3]]


def pack(what: str, parameter: "_ptx.Parameter", value: Any, memory: list[Memory]) -> bytes:
    """Adds an array's memory to `memory`."""
    size, is_struct = parameter.bytes, parameter.type == "b8"
    is_float = parameter.type in ("f32", "f64")
    if isinstance(value, bytes | ctypes.Structure | np.void) or (is_struct and isinstance(value, np.generic)):
        packed = value.tobytes() if isinstance(value, np.generic) else bytes(value)
    elif isinstance(value, int | float | np.generic) and not is_struct:
        is_whole = isinstance(value, int | np.integer | np.bool_)
        if is_float or (not is_whole and parameter.type in ("b32", "b64")):
            return np.array(value, f"f{size}").tobytes()
        if not is_whole:
            raise TypeError(f"{what} is an integer or a pointer, and got {value!r}")
        if not -(1 << 8 * size - 1) <= int(value) < 1 << 8 * size:
            raise OverflowError(f"{what} has {8 * size} bits, and got {value}")
        return (int(value) % (1 << 8 * size)).to_bytes(size, "little")
    elif value is None and not is_float:
        packed = bytes(8)
    elif (array := as_array(value)) is not None and not is_float:
        if arrays_for(array).on_gpu:
            raise ValueError(f"{what} is on a GPU, and the executor takes the CPU's memory")
        memory.append(memory_of(array, what))
        packed = struct.pack("<Q", arrays_for(array).address(array))
    else:
        wanted = (
            "a number"
            if is_float
            else "a struct: give bytes, a ctypes.Structure or a NumPy scalar"
            if is_struct
            else "an integer or an array"
        )
        raise TypeError(f"{what} got a {type(value).__name__}, and is {wanted}")
    if len(packed) != size:
        raise TypeError(f"{what} has {size} bytes, and got a {type(value).__name__} of {len(packed)}")
    return packed


def load(path: str | os.PathLike[str]) -> Module:
    """The kernels of a PTX file, such as `nvcc -ptx -lineinfo` writes."""
    data = Path(path).read_bytes()
    # PowerShell's > writes UTF-16, and some editors begin UTF-8 with a mark.
    return Module(data.decode("utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig", "replace"))
