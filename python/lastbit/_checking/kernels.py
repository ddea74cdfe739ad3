"""The function that a run judges, and any that it is compared with: their workers, and the run's session."""

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeAlias, TypeVar

from .. import _core
from .._arrays import arrays_named
from .._fork_server import ForkServer
from .._hooks.configs import by_name
from .._job import Job
from .._report import NotRun, Report, announce
from .options import Folder, Options

Kernel: TypeAlias = Callable[..., object]
Result = TypeVar("Result")

SECONDS_TO_STOP = 5


class Kernels:
    def __init__(self, fn: Kernel, options: Options, old: Kernel | None = None) -> None:
        __tracebackhide__ = True
        self.options = options
        self.configs = by_name(options.configs)
        refuses = options.refuses
        self.refuses = (refuses,) if isinstance(refuses, type) else tuple(refuses)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in self.refuses):
            raise TypeError("refuses takes types of exceptions")
        self.job = self.job_of(fn, is_old=False)
        self.old = None if old is None else self.job_of(old, is_old=True)
        self.interrupt: Callable[[], None] | None = None  # Asks work that can end well to do so.

    def job_of(self, fn: Kernel, is_old: bool) -> Job:
        __tracebackhide__ = True
        if not callable(fn):
            raise TypeError(f"the kernel must be a function, and not a {type(fn).__name__}")
        framework, device = self.options.framework, str(self.options.device)
        try:
            arrays_named(framework, device)
        except ImportError as error:
            raise announce(NotRun(f"framework='torch' needs PyTorch: {error}")) from None
        return Job(fn, self.refuses, self.configs, framework, device, self.options.promises, is_old)

    def replay_arguments(self) -> str:
        """What follows the path in a call of lastbit.replay."""

        def variable(job: Job, otherwise: str) -> str:
            return job.name if job.name.isidentifier() else otherwise

        options = self.options.of_the_kernel()
        words = [variable(self.job, "fn"), *([f"same_as={variable(self.old, 'old')}"] if self.old else [])]
        return ", ".join([*words, *(f"{name}={value!r}" for name, value in options.items())])

    def report_on(
        self,
        work: Callable[[_core.Session, _core.Subject], None],
        call: str,
        findings: Folder = "",
        limits: Sequence[str] = (),
    ) -> Report:
        __tracebackhide__ = True
        # On a GPU the jobs share one worker. On the CPU each has its own, and compiles everything again.
        usual_jobs = 1 if self.job.device == "cpu" else min(8, len(os.sched_getaffinity(0)))

        def in_session(subject: _core.Subject, baseline: _core.Subject | None = None) -> Report:
            session = _core.Session(
                timeout=self.options.timeout,
                jobs=self.options.jobs or usual_jobs,
                findings=os.fspath(findings),
                limits=list(limits),
                replay_arguments=self.replay_arguments(),
                configs=list(self.configs),
                may_autotune=self.job.framework == "torch",
                baseline=baseline,
            )
            work(session, subject)
            return Report(*session.report(call))

        return self.with_subjects(in_session)

    def with_subjects(self, work: Callable[..., Result]) -> Result:
        """Works on another thread, so that this one is free for Ctrl-C and pytest-timeout."""
        __tracebackhide__ = True
        server = ForkServer.shared()
        with contextlib.ExitStack() as stack:
            commands = [stack.enter_context(server.command_for(job)) for job in (self.job, self.old) if job]
            thread = stack.enter_context(ThreadPoolExecutor(1))
            future = thread.submit(lambda: work(*map(server.start_subject, commands)))
            try:
                error = future.exception()
            except BaseException:
                try:
                    if self.interrupt:
                        self.interrupt()
                        wait([future], SECONDS_TO_STOP)
                finally:
                    server.stop()
                raise
        if isinstance(error, _core.Error | NotRun):
            raise announce(NotRun(str(error)))
        return future.result()
