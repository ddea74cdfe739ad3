"""Compiling CUDA to PTX, with a cache, since each worker imports the test's module again."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from .._report import NotRun
from ._device import architecture_of
from ._module import Module

# Its initializer in the PTX gives the kernel's mangled name.
MARKER = "lastbit_instantiated"


def find_nvcc() -> str:
    for program in (os.environ.get("CUDACXX"), "nvcc"):
        if program and (found := shutil.which(program)):
            return found
    raise NotRun("there is no nvcc here. See docs/guides/no-gpu.md for the command that installs it")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lastbit", "ptx")


class Compilation(NamedTuple):
    command: list[str]
    source: Path

    def nvcc(self, *arguments: object) -> str:
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode != 0:
            raise ValueError(f"nvcc cannot compile {self.source}:\n{done.stderr.strip()}")
        return done.stdout

    def ptx(self, appended: str = "") -> str:
        with tempfile.TemporaryDirectory(prefix="lastbit-") as folder:
            unit, output = Path(folder, "unit.cu"), Path(folder, "unit.ptx")
            unit.write_text(f'#include "{self.source}"\n{appended}\n')
            # Preprocessed, it holds every header and the compiler's own macros.
            inputs = [*self.command, self.nvcc("--version"), self.nvcc("-E", unit).replace(folder, "")]
            cached = cache_folder() / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()}.ptx"
            with contextlib.suppress(OSError):
                return cached.read_text()
            self.nvcc("-ptx", unit, "-o", output)
            ptx = output.read_text(errors="replace")
        with contextlib.suppress(OSError):  # A cache that cannot be written only costs time.
            cached.parent.mkdir(parents=True, exist_ok=True)
            partial = cached.with_suffix(f".{os.getpid()}")
            partial.write_text(ptx)
            partial.replace(cached)
        return ptx

    def instantiate(self, name: str) -> tuple[str, str]:
        ptx = self.ptx(f"__device__ void* {MARKER} = (void*)&{name};")
        marker = re.search(rf"^.*\b{MARKER} = (?:generic\()?([\w$]+).*$", ptx, re.MULTILINE)
        if marker is None:
            raise KeyError(f"{name} is no kernel of {self.source}")
        return ptx.replace(marker[0], ""), marker[1]


def compile(
    source: str | os.PathLike[str],
    *,
    include: Iterable[str | os.PathLike[str]] = (),
    define: Mapping[str, object] | None = None,
    flags: Iterable[str] = (),
    device: str = "ptx",
) -> Module:
    """The kernels of a CUDA source, compiled by nvcc. None of its host code runs.

    A template that the source does not instantiate is compiled when it is first named. Give the `flags` of
    your real build, since some, such as --use_fast_math, change the results.
    """
    path = Path(source).resolve(strict=True)
    if isinstance(include, str | os.PathLike) or isinstance(flags, str):
        raise TypeError("include and flags are lists")
    number = architecture_of(device).number
    command = [
        find_nvcc(),
        f"-arch=compute_{number}{'a' * (number == 90)}",
        "-lineinfo",
        "--expt-relaxed-constexpr",
    ]
    command += [f"-I{Path(folder).resolve()}" for folder in include]
    command += [f"-D{name}={value}" for name, value in (define or {}).items()]
    compilation = Compilation([*command, *flags], path)
    return Module(compilation.ptx(), compilation.instantiate)
