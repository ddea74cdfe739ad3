"""Checks each mutant with several seeds, and prints the table of docs/evidence/zoo.md."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from for_ptx import build_for_ptx, is_for_nvidia
from mutate import FOLDER, Mutant, all_mutants

MOST_ROWS = 2
MOST_NONZERO = 3


@dataclass
class Catch:
    """What a check that stops at its first failing case found."""

    cases: int
    output: str
    findings: list[dict[str, Any]]
    saved: dict[str, Any]

    @property
    def shape(self) -> list[int]:
        params = self.saved["params"]
        return [
            params[name]
            for name in ("batch", "tokens", "rows", "max_pages", "cols", "m", "n", "k")
            if name in params
        ]

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def nonzero(self) -> int:
        """In the input that has most. E8M0 has no zero, so there a scale of 1 stands for it."""
        counts = []
        for name, tensor in self.saved["tensors"].items():
            runs = (word.partition("*") for line in tensor.get("data", []) for word in line.split())
            blank = 0x7F if name.endswith("scales") or self.saved["params"].get("dtype") == "e8m0" else 0
            counts.append(
                sum(int(length or 1) for code, _, length in runs if int(code, 16) not in (0, blank))
            )
        return max(counts)

    @property
    def is_small(self) -> bool:
        """Only a value fault is held to a size."""
        is_value_fault = self.findings[0]["kind"] == "wrong-value"
        return not is_value_fault or (self.rows <= MOST_ROWS and self.nonzero <= MOST_NONZERO)


def plugin_of(build: Path, mutant: Mutant) -> Path:
    return build / "mutants" / f"{mutant.name}.so"


def honest_twin(build: Path, mutant: Mutant) -> list[str]:
    """The arguments that name the kernel which the mutant is an edit of."""
    file = Path(mutant.sources[0] if mutant.sources else mutant.file)
    if file.parent.name != "honest_twins":
        return ["--backend", "emu,emu64"]
    return ["--plugin", str(build / "mutants/honest_twins" / f"{file.stem}.so")]


def hunt(
    build: Path, mutant: Mutant, folder: Path, seed: int = 0, shrink: bool = True, plugin: Path | None = None
) -> Catch | None:
    """A default check up to its first failing case. The findings are left in `folder`."""
    report = folder / "report.json"
    command = [
        build / "bin/lastbit",
        "check",
        mutant.op,
        "--plugin",
        plugin or plugin_of(build, mutant),
        *mutant.options,
    ]
    command += [
        "--seed",
        seed,
        "--jobs",
        1,
        "--fail-fast",
        "--json",
        report,
        "--findings",
        folder / "findings",
    ]
    # On a busy machine, a slow case must not pass for a catch.
    command += [] if any("hangs" in pattern for pattern in mutant.reports) else ["--timeout", 300]
    # As many as the two emulators get together.
    command += ["--cases", 2000] if plugin and "--large" not in mutant.options else []
    command += [] if shrink else ["--no-shrink"]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return None
    if result.returncode != 1:
        raise RuntimeError(f"{mutant.name} could not be checked: {result.stderr}")
    runs, findings = (json.loads(report.read_text())[key] for key in ("runs", "findings"))
    cases = sum(run["passed"] + run["failed"] for run in runs)
    return Catch(cases, result.stdout, findings, json.loads(Path(findings[0]["case"]).read_text()))


def baseline_fails(build: Path, plugin: Path, case: Path | str) -> bool:
    command = [build / "bin/lastbit-baseline", plugin, case]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode not in (0, 1):
        raise RuntimeError(result.stderr)
    return result.returncode == 1


@dataclass
class Row:
    mutant: Mutant
    seeds: int
    catches: list[Catch]
    shrunk: list[Catch]
    by_baseline: bool | None

    @property
    def missed(self) -> bool:
        return len(self.catches) < self.seeds

    @property
    def too_large(self) -> bool:
        return not self.mutant.needs and not all(catch.is_small for catch in self.shrunk)

    def cells(self) -> list[str]:
        cases = [catch.cases for catch in self.catches]
        largest = max(
            self.shrunk, key=lambda catch: (not catch.is_small, catch.rows, catch.nonzero), default=None
        )
        return [
            self.mutant.name,
            f"{len(cases)}/{self.seeds}" + " MISSED" * self.missed,
            f"{statistics.median(cases):.0f}" if cases else "",
            str(max(cases, default="")),
            "x".join(map(str, largest.shape)) if largest else "",
            f"{largest.nonzero}{' TOO LARGE' if self.too_large else ''}" if largest else "",
            {True: "caught", False: "missed", None: ""}[self.by_baseline],
        ]


def measure(mutant: Mutant, options: argparse.Namespace) -> Row:
    row = Row(mutant, options.seeds, [], [], None)
    with tempfile.TemporaryDirectory() as folder:
        plugin = build_for_ptx(options.build, mutant, Path(folder)) if options.backend == "ptx" else None
        for seed in range(options.seeds):
            # One that needs a large case is slow to shrink, and is held to no size.
            shrink = len(row.shrunk) < min(options.shrink, 1 if mutant.needs else math.inf)
            if catch := hunt(options.build, mutant, Path(folder), options.first_seed + seed, shrink, plugin):
                row.catches.append(catch)
                row.shrunk += [catch] if shrink else []
        if row.shrunk and options.baseline and plugin is None:
            # Shrinking resets options that lastbit's data can do without, and normal values may need.
            drawn = hunt(options.build, mutant, Path(folder), options.first_seed + 1, shrink=False)
            cases = [catch.findings[0]["case"] for catch in (row.shrunk[0], drawn) if catch]
            plugin = plugin_of(options.build, mutant)
            row.by_baseline = any(baseline_fails(options.build, plugin, case) for case in cases)
    return row


def summary(rows: list[Row]) -> list[str]:
    cases = sorted(catch.cases for row in rows for catch in row.catches)
    caught = sum(len(row.catches) == row.seeds for row in rows)
    lines = [f"lastbit: {caught} of {len(rows)} mutants caught with each of {rows[0].seeds} seeds"]
    if cases:
        lines.append(
            f"cases until caught: median {statistics.median(cases):.0f}, "
            f"95th percentile {cases[len(cases) * 95 // 100]}, most {cases[-1]}"
        )
    of_values = [row for row in rows if any(c.findings[0]["kind"] == "wrong-value" for c in row.shrunk)]
    if of_values:
        small = sum(all(catch.is_small for catch in row.shrunk) for row in of_values)
        too_large = sum(row.too_large for row in of_values)
        lines.append(
            f"value faults: {small} of {len(of_values)} shrink to {MOST_ROWS} rows and {MOST_NONZERO} "
            f"non-zero elements, {len(of_values) - small - too_large} say why not, {too_large} do not"
        )
    if judged := [row.by_baseline for row in rows if row.by_baseline is not None]:
        lines.append(f"baseline: {sum(judged)} of {len(judged)} caught")
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="mutants to check, as in 'cast/*'")
    parser.add_argument("--build", type=Path, default=FOLDER.parents[1] / "build")
    parser.add_argument("--backend", choices=["emu", "ptx"], default="emu", help="ptx builds each with nvcc")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--shrink", type=int, default=math.inf, metavar="N", help="shrink for N seeds only")
    parser.add_argument("--no-baseline", dest="baseline", action="store_false")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    mutants = [m for m in all_mutants() if any(fnmatch(m.name, pattern) for pattern in options.patterns)]
    mutants = [mutant for mutant in mutants if options.backend == "emu" or is_for_nvidia(mutant)]
    if not mutants or options.seeds < 1:
        parser.error("no mutant matches, or no seed is asked for")

    heads = ["mutant", "caught", "median", "most", "shrunk to", "non-zero", "baseline"]
    widths = [max(len(mutant.name) for mutant in mutants), 6, 6, 4, 11, 8, 8]

    def show(cells: list[str]) -> None:
        print(
            "|",
            " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)),
            "|",
            flush=True,
        )

    show(heads)
    show(["-" * width for width in widths])
    rows = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for row in pool.map(lambda mutant: measure(mutant, options), mutants):
            show(row.cells())
            rows.append(row)
    print("", *summary(rows), sep="\n")
    return int(any(row.missed or row.too_large for row in rows))


if __name__ == "__main__":
    sys.exit(main())
