"""What a run found, and the exceptions."""

import json
import warnings
from collections.abc import Callable
from typing import Any, TypeVar


class Report:
    """Prints as the command line's. `data` is the JSON form, `html` the page (docs/reference/reports.md)."""

    __module__ = "lastbit"

    def __init__(self, text: str, json_text: str, html: str, packed: str) -> None:
        self.text = text.rstrip()
        self.html = html
        self.packed = packed  # For a page of many reports.
        self.data: dict[str, Any] = json.loads(json_text)
        self.status: str = self.data["status"]
        self.findings: list[dict[str, Any]] = self.data["findings"]
        self.caveats: list[str] = self.data["caveats"]
        self.passed: int = sum(run["passed"] for run in self.data["runs"])
        self.failed: int = sum(run["failed"] for run in self.data["runs"])
        self.refused: int = sum(run["refused"] for run in self.data["runs"])
        self.slips: list[str] = []  # In the check's own arguments, which may explain a finding.

    def __repr__(self) -> str:
        return self.text


class Identification:
    """Prints as the command line's. `data` is the JSON form (docs/reference/reports.md)."""

    __module__ = "lastbit"

    def __init__(self, text: str, json_text: str) -> None:
        self.text = text.rstrip()
        self.data: dict[str, Any] = json.loads(json_text)
        readings = self.data["conventions"].items()
        self.conventions: dict[str, str] = {
            name: reading["values"][0] for name, reading in readings if reading["status"] == "told"
        }
        self.presets: list[str] = [
            preset["name"] for preset in self.data["presets"] if not preset["differences"]
        ]
        # What to add to a check of this kernel.
        self.parameters: dict[str, str] = dict(word.split("=", 1) for word in self.data["settings"])
        self.unexplained: int = self.data["unexplained"]

    def __repr__(self) -> str:
        return self.text


class Finding(AssertionError):
    """The kernel is wrong."""

    __module__ = "lastbit"
    report: Report


class NotRun(Exception):
    """Nothing was shown: the kernel could not be started, or it refused most cases."""

    __module__ = "lastbit"
    report: Report | None = None


class Unsupported(Exception):
    """Raised by a kernel, to refuse a case. Refusals are counted and shown, and are never passes."""

    __module__ = "lastbit"


class PartlyJudged(UserWarning):
    """A pass says little: a main output was left out, or much was refused or could not be judged."""

    __module__ = "lastbit"


Result = TypeVar("Result", Report, NotRun)

# Each is told of every report, and of every kernel that gave none.
listeners: list[Callable[[Report | NotRun], None]] = []


def announce(result: Result) -> Result:
    for listener in listeners:
        listener(result)
    return result


def error_in(finding: dict[str, Any]) -> str | None:
    """The first line of why a kernel gave no result, if it raised or returned the wrong thing."""
    causes = (fact["text"] for fact in finding["facts"] if fact["label"] == "cause")
    return next(causes, "").partition("\n")[0] if finding["kind"] == "error" else None


def headline_of(finding: dict[str, Any]) -> str:
    return ": ".join(filter(None, [finding["headline"], error_in(finding)]))


def require_passed(report: Report) -> Report:
    __tracebackhide__ = True
    if announce(report).status == "passed":
        if report.data["partly_judged"]:
            warnings.warn("\n".join(report.caveats), PartlyJudged, stacklevel=3)
        return report
    # pytest's summary shows the first line alone.
    headlines = "; ".join(dict.fromkeys([*report.slips, *map(headline_of, report.findings)]))
    facts = (fact for finding in report.findings for fact in finding["facts"])
    for advice in dict.fromkeys(
        fact["text"].partition("\n")[0] for fact in facts if fact["label"] == "allow"
    ):
        headlines += f"; {advice}"
    failure = (
        Finding(f"{headlines}\n\n{report}")
        if report.status == "finding"
        else NotRun(f"too little was judged\n\n{report}")
    )
    failure.report = report
    raise failure
