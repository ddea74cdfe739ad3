"""Tells a worker that is compiling from one that hangs. The harness keeps the clock, and asks."""

import contextlib
import functools
import mmap
import os
import re
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from types import FrameType

from . import _torch_compile

# Parts of the paths of code that compiles or imports, and of code that times kernels to tune them.
COMPILERS = (
    "<frozen importlib",
    "/triton/backends/",
    "/triton/compiler/",
    "/triton/runtime/build.py",
    "/triton/runtime/driver.py",
    _torch_compile.COMPILER,
    "/torch/utils/cpp_extension.py",
    "/cupy/cuda/compiler.py",
    "/jax/_src/compiler.py",
    "/numba/core/compiler",
)
TUNERS = ("/triton/testing.py", _torch_compile.TUNER)
COMPILER_PROGRAM = re.compile(
    r"(g?cc|[gc]\+\+|cc1|cc1plus|lto1.*|collect2|as|ld(\.\w+)?|(amd)?clang.*|ll[cd]|opt|hipcc"
    r"|nvcc|nvc\+\+|cudafe\+\+|cicc|ptxas|tileiras|nvlink|fatbinary|icp?x|gfortran|rustc|zig)(-[\d.]+)?"
)
TICK_SECONDS = 0.05
# A tuner times a kernel for about 0.1 s. One that stays this long in one place waits for a kernel that hangs.
STUCK_TICKS = 40


def flag_path(folder: Path, worker: int) -> Path:
    """One byte, which the worker sets while its stack is in a compiler."""
    return folder / f"compiling-{worker}"


def is_compiling(folder: Path, worker: int) -> bool:
    with contextlib.suppress(FileNotFoundError):
        if flag_path(folder, worker).read_bytes() == b"\1":
            return True
    return runs_a_compiler(worker)


def runs_a_compiler(worker: int) -> bool:
    """Whether a compiler is among the worker's descendants, and it or one of its own is not asleep."""
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):  # It has just ended.
            start, _, rest = Path("/proc", pid, "stat").read_text(errors="replace").rpartition(")")
            state, parent, *_ = rest.split()
            children[int(parent)].append((int(pid), start.partition("(")[2], state))

    def is_at_work(parent: int, in_compiler: bool) -> bool:
        for pid, program, state in children.pop(parent, []):
            compiles = in_compiler or COMPILER_PROGRAM.fullmatch(program) is not None
            if (compiles and state in "RD") or is_at_work(pid, compiles):
                return True
        return False

    return is_at_work(worker, False)


def frames_in(parts: tuple[str, ...], frame: FrameType | None) -> list[FrameType]:
    """The innermost comes first."""
    found = []
    while frame is not None:
        if any(part in frame.f_code.co_filename for part in parts):
            found.append(frame)
        frame = frame.f_back
    return found


def watch(folder: Path) -> None:
    """In a worker, keeps the flag up to date with this thread's stack."""
    with flag_path(folder, os.getpid()).open("w+b") as file:
        file.truncate(1)
        flag = mmap.mmap(file.fileno(), 1)
    thread = threading.get_ident()

    class ClearsOnReturn:
        """Dies with the frame that holds it. If the kernel then hangs with the GIL, no tick comes."""

        __del__ = staticmethod(functools.partial(flag.__setitem__, 0, 0))

        def __call__(self, *event: object) -> None:
            """It is held as a trace function, for want of another place."""

    def tick(is_stuck: bool) -> object:
        """Where a tuner is, if one runs."""
        innermost = sys._current_frames().get(thread)
        compilers, tuners = frames_in(COMPILERS, innermost), frames_in(TUNERS, innermost)
        excused = compilers or ([] if is_stuck else tuners)
        if excused and excused[-1].f_trace is None:
            excused[-1].f_trace = ClearsOnReturn()
        flag[0] = bool(excused)
        return (id(tuners[0]), tuners[0].f_lasti) if tuners and not compilers else None

    def keep_ticking() -> None:
        last, ticks_in_place = None, 0
        while True:
            time.sleep(TICK_SECONDS)
            place = tick(ticks_in_place >= STUCK_TICKS)
            ticks_in_place = ticks_in_place + 1 if place is not None and place == last else 0
            last = place

    threading.Thread(target=keep_ticking, daemon=True).start()
