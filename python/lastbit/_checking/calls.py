"""The public calls that judge a function. Their options are those of `Options`."""

import dataclasses
import os
from types import EllipsisType
from typing import Any

from .. import _core
from .._op.definition import Op
from .._op.reference import allowances_in
from .._op.stating import bind_for_saved
from .._preconditions import spell_in_place
from .._report import Identification, Report, require_passed
from .kernels import Kernel, Kernels
from .options import ALL, OF_IDENTIFY, OF_REPLAY, Folder, listing, split, suggestion
from .plan import Plan
from .suite import suites


@listing(ALL)
def check(op: str | Op, fn: Kernel | None = None, **parameters: Any) -> Report:
    """Calls `fn` on drawn cases, and judges its outputs. Returns the report, or raises Finding or NotRun.

    `fn` gets the op's inputs by position, and by keyword any parameter or `out_NAME` buffer that it names. It
    returns the outputs as an array, a tuple or a dict. Each of `parameters` is a value, a list or a range;
    `lastbit ops` lists them. An extent may also name another, which it then equals. `where` gets the
    parameters that it names, and only calls for which it is true are made. `values` and `layouts` hold for
    every tensor, or are a dict by name, and `in_place={"y": "x"}` gives an output an input's memory. Each
    case takes one dict of `configs`, whose items `fn` gets by keyword. Findings are saved under `findings`,
    and the next run replays them first.

    `op` is a built-in op's name, or comes from `lastbit.op`. `plugin="mine.so"` may stand in for `fn`.
    """
    __tracebackhide__ = True
    return require_passed(check_as_the_suite_says(Plan(op, fn, *split(parameters))))


@listing(ALL)
def same(op: str | Op, old: Kernel, new: Kernel, **parameters: Any) -> Report:
    """As `check`, but requires of `new` the bits that `old` gives, right or wrong.

    NaNs are equal, and elements that the op leaves open are skipped.
    """
    __tracebackhide__ = True
    if old is None:
        raise TypeError("the old kernel must be a function, and not None")
    return require_passed(check_as_the_suite_says(Plan(op, new, *split(parameters), old)))


@listing([name for name in ALL if name != "large"])
def fuzz(
    op: str | Op,
    fn: Kernel | None = None,
    *,
    corpus: Folder | None = None,
    shard: str | None = None,
    **parameters: Any,
) -> Report:
    """As `check`, on new cases each time, for `seconds`. Each bug is one finding, kept until it is fixed.

    Kernels may share a `corpus` (lastbit-corpus). `shard="2/4"` is the second of four runs that share the
    work, which `lastbit merge` joins.
    """
    __tracebackhide__ = True
    options, parameters = split(parameters)
    if options.large:
        raise ValueError("fuzz has no large tier. Use check(..., large=True)")
    if options.seconds is None and options.cases is None:
        raise TypeError("fuzz needs seconds=, or cases=")
    suite, plan = suites[-1], Plan(op, fn, options, parameters)
    return require_passed(
        plan.fuzz(suite.corpus if corpus is None else corpus, suite.shard if shard is None else str(shard))
    )


@listing(OF_REPLAY)
def replay(
    path: Folder,
    fn: Kernel | None = None,
    *,
    op: Op | EllipsisType | None = None,
    same_as: Kernel | None = None,
    **keywords: Any,
) -> Report:
    """Calls `fn` on a saved case, or on a folder of them. Returns the report, or raises Finding or NotRun.

    `op` is needed for a case of the user's own op. `same_as` is the old kernel, for a finding of `same`.
    """
    __tracebackhide__ = True
    options, others = split(keywords, OF_REPLAY)
    if others:
        keyword, names = min(others), ["op", "same_as", *OF_REPLAY]
        raise TypeError(
            f"replay takes no {keyword!r}.{suggestion(keyword, names)} Its options: {', '.join(names)}"
        )
    if op is ...:  # As pasted from a finding, if no variable held the op.
        raise TypeError(
            "in place of the dots in op=..., put the op that was checked: the same call of lastbit.op, "
            "or a variable that holds its result"
        )
    if op is not None and not isinstance(op, Op):
        raise TypeError("op= takes what lastbit.op returns. A case of a built-in op needs none")
    own = None if op is None else bind_for_saved(op, path, allowances_in(options.allow))
    kernels = Kernels(fn, dataclasses.replace(options, jobs=1), same_as, op or "")
    file, pairs = os.fspath(path), spell_in_place(options.in_place)
    call = f"lastbit.replay({file!r}, {kernels.name})"
    return require_passed(
        kernels.report_on(lambda session, subject: session.replay(file, pairs, subject, own), call)
    )


@listing(OF_IDENTIFY)
def identify(op: str, fn: Kernel, **parameters: Any) -> Identification:
    """Probes `fn` for the conventions that it has built in. `parameters` say how to call it.

    It describes and does not judge, so it raises NotRun but never Finding.
    """
    __tracebackhide__ = True
    if isinstance(op, Op):
        raise TypeError(
            "identify takes a built-in op. The conventions of your own are those of its reference"
        )
    options, parameters = split(parameters, OF_IDENTIFY)
    seed, probes = options.draw_seed or 0, options.count(400, most=10**6)
    plan = Plan(op, fn, dataclasses.replace(options, current_stream=False), parameters)
    return Identification(
        *plan.kernels.with_subjects(
            lambda subject: _core.identify(plan.space, subject, options.timeout, seed, probes)
        )
    )


def check_as_the_suite_says(plan: Plan) -> Report:
    __tracebackhide__ = True
    suite = suites[-1]
    if suite.fuzz_seconds is None or plan.options.large:
        return plan.check()
    plan.options = dataclasses.replace(plan.options, seconds=suite.fuzz_seconds, cases=None, draw_seed=None)
    return plan.fuzz(suite.corpus, suite.shard)
