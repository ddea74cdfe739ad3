"""Turns a test suite into a nightly job, writes one page for it, and lists the passes that have caveats."""

import shlex
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import _core
from ._checking.options import Options
from ._checking.suite import Suite, suites
from ._report import NotRun, Report, listeners


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("lastbit").addoption
    add("--lastbit-fuzz", type=float, metavar="SECONDS", help="Turn each check into a fuzz of this length")
    add("--lastbit-corpus", default=Suite.corpus, metavar="DIR", help=f"Fuzzing's state ({Suite.corpus})")
    add("--lastbit-shard", default=Suite.shard, metavar="I/N", help="Be the I-th of N runs that fuzz")
    add("--lastbit-html", metavar="FILE", help="Write one page for every check of the run")


def pytest_configure(config: pytest.Config) -> None:
    option, start = config.option, config.invocation_params.dir
    page = None if option.lastbit_html is None else start / option.lastbit_html
    try:
        Options(seconds=option.lastbit_fuzz)
    except ValueError as error:
        raise pytest.UsageError(f"--lastbit-fuzz: {error}") from None
    try:
        _core.parse_shard("--lastbit-shard", option.lastbit_shard)
        if page:
            page.parent.mkdir(parents=True, exist_ok=True)
            page.write_text("")  # Now, and not after a night's work, if it cannot be written.
    except (ValueError, OSError) as error:
        raise pytest.UsageError(str(error)) from None
    # Tests may change the working folder, and a night's corpus must not follow them.
    is_asked_for = option.lastbit_fuzz is not None or option.lastbit_corpus != Suite.corpus
    corpus = start / option.lastbit_corpus if is_asked_for else Suite.corpus
    results = Results(config, page)
    config.pluginmanager.register(results)
    suite = Suite(option.lastbit_fuzz, corpus, option.lastbit_shard)
    suites.append(suite)
    listeners.append(results.listen)
    config.add_cleanup(lambda: suites.remove(suite))
    config.add_cleanup(lambda: listeners.remove(results.listen))


class Results:
    """Gathers them in the process that runs a test, and shows them in the one that has the terminal."""

    def __init__(self, config: pytest.Config, page: Path | None) -> None:
        self.config, self.page = config, page
        self.pending: dict[str, list[str]] = {"caveats": [], "packed": []}
        self.passes: list[str] = []
        self.caveats: dict[str, list[str]] = {}
        self.packed: list[tuple[str, str]] = []

    def listen(self, result: Report | NotRun) -> None:
        if isinstance(result, Report) and result.status == "passed":
            self.pending["caveats"] += result.caveats
            self.passes.append(result.text)
        if self.page:
            packed = result.packed if isinstance(result, Report) else _core.pack_not_run(str(result))
            self.pending["packed"].append(packed)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        # An attribute of a test's report travels with it from an xdist worker.
        report.lastbit = self.pending
        if self.passes and report.passed:
            report.sections.append(("lastbit", "\n\n".join(self.passes)))  # pytest -rP prints these.
        self.pending, self.passes = {"caveats": [], "packed": []}, []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        results = getattr(report, "lastbit", {})
        if caveats := results.get("caveats"):
            self.caveats.setdefault(report.nodeid, []).extend(caveats)
        self.packed += [(report.nodeid, packed) for packed in results.get("packed", [])]

    def pytest_sessionfinish(self) -> None:
        if self.page and not hasattr(self.config, "workerinput"):
            command = shlex.join(["pytest", *map(str, self.config.invocation_params.args)])
            in_order = sorted(self.packed, key=lambda entry: entry[0])
            self.page.write_text(_core.page_of(in_order, command), encoding="utf-8")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.caveats:
            terminalreporter.section("lastbit: passes with caveats", yellow=True)
        for test, caveats in sorted(self.caveats.items()):
            terminalreporter.line(test)
            for caveat in dict.fromkeys(caveats):
                terminalreporter.line(f"  {caveat}")
        if self.page:
            terminalreporter.line(f"lastbit: the page is {self.page}")
