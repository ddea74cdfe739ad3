"""Judging the user's function."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from . import _core
from ._arrays import Framework, arrays_named
from ._fork_server import ForkServer
from ._job import Job, Promises
from ._preconditions import InPlace, Layouts, Values, spell_in_place, spell_layouts, spell_values
from ._report import Identification, NotRun, Report, require_passed
from ._settings import settings_of
from ._signature import Signature
from ._where import require

Kernel: TypeAlias = Callable[..., object]
Refuses: TypeAlias = type[BaseException] | Iterable[type[BaseException]]
Result = TypeVar("Result")

KEYWORDS_OF_FLAGS = {"seed": "draw_seed", "time": "seconds"}


def check(
    op: str,
    fn: Kernel,
    *,
    framework: Framework = "numpy",
    device: str = "cpu",
    values: Values = "any",
    layouts: Layouts = "any",
    in_place: InPlace | None = None,
    where: Callable[..., object] | None = None,
    cases: int | None = None,
    seconds: float | None = None,
    draw_seed: int = 0,
    large: bool = False,
    refuses: Refuses = (),
    current_stream: bool = True,
    repeatable: bool = False,
    batch_invariant: bool = False,
    timeout: float = 10,
    jobs: int | None = None,
    findings: str | os.PathLike[str] = "lastbit-findings",
    **parameters: Any,
) -> Report:
    """Calls `fn` on drawn cases, and judges its outputs. Returns the report, or raises Finding or NotRun.

    `fn` gets the op's inputs by position, and by keyword any parameter or `out_NAME` buffer that it names. It
    returns the outputs as an array, a tuple or a dict. Each of `parameters` is a value, a list or a range;
    `lastbit ops` lists them. An extent may also name another, which it then equals. `where` gets the
    parameters that it names, and only calls for which it is true are made. `values` and `layouts` hold for
    every tensor, or are a dict by name, and `in_place={"y": "x"}` gives an output an input's memory. Findings
    are saved under `findings`, and the next run replays them first.
    """
    __tracebackhide__ = True
    if large and seconds is not None:
        raise ValueError("large=True runs a number of cases. Use cases, and not seconds")
    if cases is None:
        cases = 200 if large else 1000 if seconds is None else 2**48
    require_between(
        cases=(cases, 1, 2**48), draw_seed=(draw_seed, 0, 2**64 - 1), seconds=(seconds or 1, 0.001, 1e7)
    )
    settings = settings_of(parameters)
    stated = {
        "values": spell_values(values),
        "layouts": spell_layouts(layouts),
        "in_place": spell_in_place(in_place),
    }
    space = make_space(op, settings, **stated)
    conditions = [] if where is None else [require(space, where)]
    job = make_job(fn, refuses, framework, device, Promises(current_stream, repeatable, batch_invariant))
    Signature(fn).require_fit(op, space.simplest())
    limits = [
        *settings,
        *conditions,
        *(f"{name}={word}" for name, word in stated.items() if word not in ("any", "")),
    ]
    folder = Path(findings) / folder_name(job, op)
    saved = [str(path) for path in sorted(folder.glob("*.json"))]
    session = make_session(job, timeout, jobs, folder, limits, in_place)
    with_subject(
        job, lambda subject: session.check(space, subject, saved, draw_seed, cases, seconds or 0, bool(large))
    )
    return require_passed(Report(*session.report(f"lastbit.check({op!r}, {job.name})")))


def replay(
    path: str | os.PathLike[str],
    fn: Kernel,
    *,
    framework: Framework = "numpy",
    device: str = "cpu",
    in_place: InPlace | None = None,
    refuses: Refuses = (),
    current_stream: bool = True,
    repeatable: bool = False,
    batch_invariant: bool = False,
    timeout: float = 10,
) -> Report:
    """Calls `fn` on a saved case, or on a folder of them. Returns the report, or raises Finding or NotRun."""
    __tracebackhide__ = True
    job = make_job(fn, refuses, framework, device, Promises(current_stream, repeatable, batch_invariant))
    pairs = spell_in_place(in_place)
    session = make_session(job, timeout, 1, Path(), [], in_place)
    with_subject(job, lambda subject: session.replay(os.fspath(path), pairs, subject))
    return require_passed(Report(*session.report(f"lastbit.replay({os.fspath(path)!r}, {job.name})")))


def identify(
    op: str,
    fn: Kernel,
    *,
    framework: Framework = "numpy",
    device: str = "cpu",
    values: Values = "any",
    cases: int = 400,
    draw_seed: int = 0,
    refuses: Refuses = (),
    timeout: float = 10,
    **parameters: Any,
) -> Identification:
    """Probes `fn` for the conventions that it has built in. `parameters` say how to call it.

    It describes and does not judge, so it raises NotRun but never Finding.
    """
    __tracebackhide__ = True
    require_between(
        cases=(cases, 1, 10**6), draw_seed=(draw_seed, 0, 2**64 - 1), timeout=(timeout, 0.001, 1e7)
    )
    space = make_space(op, settings_of(parameters), spell_values(values))
    job = make_job(fn, refuses, framework, device, Promises(False, False, False))
    Signature(fn).require_fit(op, space.simplest())
    return Identification(
        *with_subject(job, lambda subject: _core.identify(space, subject, timeout, draw_seed, cases))
    )


def require_between(**bounded: tuple[float, float, float]) -> None:
    for name, (value, least, most) in bounded.items():
        kind = type(least)
        if not isinstance(value, int | kind) or not least <= value <= most:
            noun = "an integer" if kind is int else "a number"
            raise ValueError(f"{name} must be {noun} from {least} to {most}")


def make_space(
    op: str, settings: list[str], values: str = "any", layouts: str = "any", in_place: str = ""
) -> _core.Space:
    __tracebackhide__ = True
    if not isinstance(op, str):
        raise TypeError(f"the first argument, the op, must be a string, and not a {type(op).__name__}")
    try:
        return _core.Space(op, settings, values, layouts, in_place)
    except _core.Error as error:
        names = {setting.partition("=")[0] for setting in settings}
        for flag, keyword in KEYWORDS_OF_FLAGS.items():
            if flag in names and flag not in make_space(op, []).simplest().parameter_names():
                raise _core.Error(f"{error}. The command line's --{flag} is {keyword}= here") from None
        raise


def make_job(fn: Kernel, refuses: Refuses, framework: str, device: object, promises: Promises) -> Job:
    __tracebackhide__ = True
    if not callable(fn):
        raise TypeError(f"the kernel must be a function, and not a {type(fn).__name__}")
    kinds = (refuses,) if isinstance(refuses, type) else tuple(refuses)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError("refuses takes types of exceptions")
    try:
        arrays_named(framework, str(device))
    except ImportError as error:
        raise NotRun(f"framework='torch' needs PyTorch: {error}") from None
    return Job(fn, kinds, framework, str(device), promises)


def make_session(
    job: Job, timeout: float, jobs: int | None, folder: Path, limits: list[str], in_place: InPlace | None
) -> _core.Session:
    if jobs is None:
        # On a GPU the jobs share one worker. On the CPU each has its own, and compiles everything again.
        jobs = 1 if job.device == "cpu" else min(8, len(os.sched_getaffinity(0)))
    require_between(timeout=(timeout, 0.001, 1e7), jobs=(jobs, 1, 1024))
    name = job.name if job.name.isidentifier() else "fn"
    options = {
        "framework": job.framework,
        "device": job.device,
        "in_place": dict(in_place) if in_place else None,
        **job.promises._asdict(),
    }
    defaults = replay.__kwdefaults__ or {}
    where = "".join(f", {key}={value!r}" for key, value in options.items() if value != defaults[key])
    return _core.Session(
        timeout, jobs, str(folder), limits, lambda path: f"lastbit.replay({path!r}, {name}{where})"
    )


def folder_name(job: Job, op: str) -> str:
    """The same whatever the parameters, so that changing them loses no saved case."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
    digest = hashlib.sha256(repr((test, job.name, op)).encode()).hexdigest()
    label = re.sub(r"\W+", "-", test.rpartition("::")[2] or job.name, flags=re.ASCII).strip("-")
    return f"{label[:60]}-{digest[:8]}"


def with_subject(job: Job, work: Callable[[_core.Subject], Result]) -> Result:
    """Works on another thread, so that this one is free for Ctrl-C and pytest-timeout."""
    __tracebackhide__ = True
    server = ForkServer.shared()
    with server.command_for(job) as command, ThreadPoolExecutor(1) as thread:
        future = thread.submit(lambda: work(server.start_subject(command)))
        try:
            error = future.exception()
        except BaseException:
            server.stop()
            raise
    if isinstance(error, _core.Error | NotRun):
        raise NotRun(str(error))
    return future.result()
