"""A kernel and the cases that it is to take, ready to be checked or fuzzed."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .. import _core
from .._hooks.configs import taken_by
from .._op.definition import Op
from .._op.misstated import misstated_returns
from .._op.reference import allowances_in
from .._op.stating import state
from .._preconditions import spell_in_place
from .._report import NotRun, Report, error_in
from .._settings import settings_of
from .._signature import Signature
from .._where import require
from .folders import current_test, folder_name, identity
from .kernels import Kernel, Kernels
from .options import ALL, MOST_CASES, Folder, Options, suggestion

KEYWORDS_OF_FLAGS = {"seed": "draw_seed", "time": "seconds"}


class Plan:
    def __init__(
        self,
        op: str | Op,
        fn: Kernel | None,
        options: Options,
        parameters: Mapping[str, Any],
        old: Kernel | None = None,
    ) -> None:
        __tracebackhide__ = True
        self.op = op.name if isinstance(op, Op) else op
        self.own_op = op if isinstance(op, Op) else None
        self.fn, self.old, self.options = fn, old, options
        self.space, self.limits = space_of(op, options, parameters)
        self.kernels = Kernels(fn, options, old, op, parameters)
        self.require_fit()
        # The same whatever the parameters, so that changing them loses no saved case.
        compared = [self.kernels.old.name] if self.kernels.old else []
        compared += [] if self.kernels.job else [self.kernels.name]
        self.findings = Path(options.findings) / folder_name(fn, self.op, *compared)
        self.saved = [str(path) for path in sorted(self.findings.glob("*.json"))]

    def require_fit(self) -> None:
        __tracebackhide__ = True
        if self.fn is None:
            return
        call = self.space.simplest()
        for config in list(self.kernels.configs.values()) or [{}]:
            if taken := config.keys() & {*call.parameter_names(), *(fields[0] for fields in call.tensors())}:
                raise ValueError(f"configs cannot set {min(taken)}, which {self.op} has. Give it to the op")
            Signature(self.kernels.as_called(self.fn)).require_fit(self.op, call, config)
            if self.old is not None:
                signature = Signature(self.kernels.as_called(self.old))
                signature.require_fit(self.op, call, taken_by(signature, config))

    def describe(self, verb: str) -> str:
        names = f"{self.kernels.old.name}, {self.kernels.name}" if self.kernels.old else self.kernels.name
        return f"lastbit.{'same' if self.old else verb}({self.op!r}, {names})"

    def report_on(
        self, work: Callable[[_core.Session, _core.Subject], None], verb: str, findings: Folder
    ) -> Report:
        __tracebackhide__ = True
        report = self.kernels.report_on(work, self.describe(verb), findings, self.limits)
        if self.own_op and (errors := [error for error in map(error_in, report.findings) if error]):
            report.slips = misstated_returns(self.own_op, self.space.simplest(), errors)
        return report

    def check(self) -> Report:
        __tracebackhide__ = True
        seed, seconds = self.options.draw_seed or 0, self.options.seconds or 0
        large = bool(self.options.large)
        cases = self.options.count(200 if large else 1000)

        def work(session: _core.Session, subject: _core.Subject) -> None:
            subject.require_takes(self.space)
            session.check(self.space, subject, self.saved, seed, cases, seconds, large)

        return self.report_on(work, "check", self.findings)

    def fuzz(self, corpus: Folder, shard: str) -> Report:
        __tracebackhide__ = True
        options, kernels = self.options, self.kernels
        seed = secrets.randbits(32) if options.draw_seed is None else options.draw_seed
        cases = options.count(MOST_CASES, least=0)
        name = folder_name(self.fn, self.op, identity(self.fn), identity(self.old), options.of_the_kernel())
        night = _core.Night(str(corpus), name, current_test(), kernels.replay_arguments(), shard)

        def work(session: _core.Session, subject: _core.Subject) -> None:
            subject.require_takes(self.space)
            kernels.interrupt = session.interrupt
            session.fuzz(self.space, subject, self.saved, night, seed, cases, options.seconds or 0)

        try:
            return self.report_on(work, "fuzz", night.findings_folder())
        except NotRun as error:
            night.give_up(str(error).partition("\n")[0])
            raise


def space_of(op: str | Op, options: Options, parameters: Mapping[str, Any]) -> tuple[_core.Space, list[str]]:
    """The cases that a run may draw, and a report's words for their limits."""
    __tracebackhide__ = True
    require_no_misspelling(op, parameters)
    stated = state(op, parameters, options.values, options.layouts, allowances_in(options.allow))
    settings, in_place = settings_of(stated.parameters), spell_in_place(options.in_place)
    space = make_space(stated.op, settings, stated.values, stated.layouts, in_place)
    wheres = [
        where for where in (op.where if isinstance(op, Op) else None, options.where) if where is not None
    ]
    limits = [*settings, *require(space, wheres), *stated.limits]
    return space, limits + ([f"in_place={in_place}"] if in_place else [])


def require_no_misspelling(op: str | Op, parameters: Mapping[str, Any]) -> None:
    """A keyword that is like no other is left to the harness, which lists the op's parameters."""
    __tracebackhide__ = True
    if isinstance(op, Op):
        name, known = op.name, [*op.parameters, *op.sizes]
    elif isinstance(op, str):
        name, known = op, _core.parameters_of(op)
    else:
        return
    for keyword, value in parameters.items():
        is_unknown = keyword not in (*known, *ALL, *KEYWORDS_OF_FLAGS) and value is not None
        if is_unknown and (near := suggestion(keyword, [*known, *ALL])):
            raise _core.Error(f"{name} has no parameter '{keyword}'.{near}")


def make_space(
    op: str | _core.Op, settings: list[str], values: str = "any", layouts: str = "any", in_place: str = ""
) -> _core.Space:
    __tracebackhide__ = True
    if not isinstance(op, str | _core.Op):
        raise TypeError(
            f"the first argument, the op, must be a string, and not a {type(op).__name__}. "
            "For a reference of your own, pass what lastbit.op returns"
        )
    try:
        if isinstance(op, str):
            return _core.Space(op, settings, values, layouts, in_place)
        return _core.Space.of(op, settings, values, layouts, in_place)
    except _core.Error as error:
        names = {setting.partition("=")[0] for setting in settings}
        for flag, keyword in KEYWORDS_OF_FLAGS.items():
            if flag in names and flag not in make_space(op, []).simplest().parameter_names():
                raise _core.Error(f"{error}. The command line's --{flag} is {keyword}= here") from None
        raise
