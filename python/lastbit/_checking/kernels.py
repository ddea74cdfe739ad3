"""The function that a run judges, and any that it is compared with: their workers, and the run's session."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeAlias, TypeVar

from .. import _core
from .._arrays import arrays_named
from .._fork_server import ForkServer
from .._hooks.configs import by_name
from .._job import Job
from .._op.definition import Op
from .._op.reference import allowances_in, interrupt_references, spell_allow
from .._op.weights import taking_weights
from .._report import NotRun, Report, announce
from .options import Folder, Options

Kernel: TypeAlias = Callable[..., object]
Workers: TypeAlias = tuple[Callable[[], Iterable[_core.Subject]], Callable[[], object]]  # To start, to stop.
Result = TypeVar("Result")

SECONDS_TO_STOP = 5


class Kernels:
    def __init__(
        self,
        fn: Kernel | None,
        options: Options,
        old: Kernel | None = None,
        op: str | Op = "",
        asked_for: Iterable[str] = (),
    ) -> None:
        """With no `fn`, the kernel is that of `options.plugin`."""
        __tracebackhide__ = True
        self.options, self.op, self.asked_for = options, op, tuple(asked_for)
        self.configs = by_name(options.configs)
        refuses = options.refuses
        self.refuses = (refuses,) if isinstance(refuses, type) else tuple(refuses)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in self.refuses):
            raise TypeError("refuses takes types of exceptions")
        if options.plugin is not None and (fn is not None or old is not None or self.configs):
            raise TypeError("plugin= stands in for the function, and takes no other function and no configs")
        self.job = self.job_of(fn, is_old=False) if options.plugin is None else None
        self.name = self.job.name if self.job else f"plugin={os.fspath(options.plugin or '')!r}"
        self.old = None if old is None else self.job_of(old, is_old=True)
        self.interrupt: Callable[[], None] | None = None  # Asks work that can end well to do so.

    def job_of(self, fn: Kernel | None, is_old: bool) -> Job:
        __tracebackhide__ = True
        if not callable(fn):
            raise TypeError(f"the kernel must be a function, and not a {type(fn).__name__}")
        framework, device = self.options.framework, str(self.options.device)
        try:
            arrays_named(framework, device)
        except ImportError as error:
            raise announce(NotRun(f"framework='torch' needs PyTorch: {error}")) from None
        return Job(
            self.as_called(fn),
            self.refuses,
            self.configs,
            framework,
            device,
            self.options.promises,
            is_old,
            self.asked_for,
        )

    def as_called(self, fn: Kernel) -> Kernel:
        return taking_weights(fn, self.op.weight_paths) if isinstance(self.op, Op) else fn

    def replay_arguments(self) -> str:
        """What follows the path in a call of lastbit.replay."""

        def variable(job: Job, otherwise: str) -> str:
            return job.name if job.name.isidentifier() else otherwise

        options = self.options.of_the_kernel()
        words = [variable(self.job, "fn")] if self.job else []
        words += [f"same_as={variable(self.old, 'old')}"] if self.old else []
        words += [f"op={self.op.variable()}"] if isinstance(self.op, Op) else []
        words += [spell_allow(allowances_in(self.options.allow))] if self.options.allow else []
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
        usual_jobs = 1 if self.job and self.job.device == "cpu" else min(8, len(os.sched_getaffinity(0)))
        replay_arguments = (
            self.replay_arguments()
        )  # It looks at the caller's frames, which are this thread's.

        def in_session(subject: _core.Subject, baseline: _core.Subject | None = None) -> Report:
            session = _core.Session(
                timeout=self.options.timeout,
                jobs=self.options.jobs or usual_jobs,
                findings=os.fspath(findings),
                limits=list(limits),
                replay_arguments=replay_arguments,
                configs=list(self.configs),
                may_autotune=self.job is not None and self.job.framework == "torch",
                baseline=baseline,
            )
            work(session, subject)
            return Report(*session.report(call))

        return self.with_subjects(in_session)

    def with_subjects(self, work: Callable[..., Result]) -> Result:
        """Works on another thread, so that this one is free for Ctrl-C and pytest-timeout."""
        __tracebackhide__ = True
        with contextlib.ExitStack() as stack:
            start, stop = self.workers(stack) if self.job else self.plugin_worker()
            thread = stack.enter_context(ThreadPoolExecutor(1))
            future = thread.submit(lambda: work(*start()))
            try:
                error = future.exception()
            except BaseException:
                try:
                    if self.interrupt:
                        self.interrupt()
                        wait([future], SECONDS_TO_STOP)
                finally:
                    stop()
                    interrupt_references()
                raise
        if isinstance(error, _core.Error | NotRun):
            raise announce(NotRun(str(error)))
        return future.result()

    def workers(self, stack: contextlib.ExitStack) -> Workers:
        server = ForkServer.shared()
        commands = [stack.enter_context(server.command_for(job)) for job in (self.job, self.old) if job]
        return lambda: map(server.start_subject, commands), server.stop

    def plugin_worker(self) -> Workers:
        __tracebackhide__ = True
        path, subject_name = os.fspath(self.options.plugin or ""), ""
        if ":" in path and not os.path.exists(path):
            path, _, subject_name = path.rpartition(":")
        try:
            subject = _core.open_plugin(
                path, subject_name, self.op.name if isinstance(self.op, Op) else self.op
            )
        except _core.Error as error:
            raise announce(NotRun(str(error))) from None
        return lambda: [subject], subject.stop
