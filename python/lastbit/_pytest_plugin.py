"""pytest shows nothing of a test that passes, so this lists the passes that have caveats in its summary."""

from collections.abc import Generator
from typing import Any

import pytest

from ._report import Report, caveat_listeners


class Caveats:
    def __init__(self) -> None:
        self.pending: list[str] = []
        self.by_test: dict[str, list[str]] = {}

    def listen(self, report: Report) -> None:
        self.pending += report.caveats

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        # An attribute of a test's report travels with it from an xdist worker.
        (yield).get_result().lastbit_caveats = self.pending
        self.pending = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if caveats := getattr(report, "lastbit_caveats", None):
            self.by_test.setdefault(report.nodeid, []).extend(caveats)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.by_test:
            terminalreporter.section("lastbit: passes with caveats", yellow=True)
        for test, caveats in sorted(self.by_test.items()):
            terminalreporter.line(test)
            for caveat in dict.fromkeys(caveats):
                terminalreporter.line(f"  {caveat}")


def pytest_configure(config: pytest.Config) -> None:
    caveats = Caveats()
    config.pluginmanager.register(caveats)
    caveat_listeners.append(caveats.listen)
    config.add_cleanup(lambda: caveat_listeners.remove(caveats.listen))
