"""Checks each correct kernel of this folder, and fails unless all of them pass (docs/evidence/zoo.md)."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
LAUNCHER = re.compile(r"^((?://.*\n)*)HONEST_KERNEL\((\w+), (\w+),", re.MULTILINE)
GIVEN = re.compile(r"^// given `(.+?)`: \S", re.MULTILINE)
ROW = "{:42} {:8} {:8} {:>7} {:>8}"


@dataclass(frozen=True)
class Kernel:
    op: str
    name: str
    arguments: list[str]
    is_hip: bool

    def plugin(self, gpu: bool) -> str:
        if self.is_hip:
            return "honest_amd.emu.so"
        return "honest_nvidia.cuda.so" if gpu else "honest_nvidia.emu.so"


@dataclass(frozen=True)
class Result:
    verdict: str
    output: str
    seconds: int
    backend: str = ""
    cases: int = 0


def all_kernels() -> list[Kernel]:
    return [
        Kernel(op, f"{op}/{name}", " ".join(GIVEN.findall(comment)).split(), source.suffix == ".hip")
        for source in sorted([*FOLDER.glob("*.cu"), *FOLDER.glob("*.hip")])
        for comment, op, name in LAUNCHER.findall(source.read_text())
    ]


def check(kernel: Kernel, options: argparse.Namespace) -> Result:
    command = [
        *(str(options.build / "bin/lastbit"), "check", kernel.op, *kernel.arguments),
        *("--plugin", str(options.build / "tests/honest" / kernel.plugin(options.gpu))),
        *(("--cases", str(options.cases)) if options.time is None else ("--time", str(options.time))),
        *("--seed", str(options.seed), "--jobs", "1"),
        *("--timeout", "120"),  # So that a busy machine makes no finding.
    ]
    start = time.monotonic()
    # In an empty folder, no finding of an earlier run is replayed.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        done = subprocess.run(
            [*command, "--json", path],
            cwd=folder,
            env={**os.environ, "HONEST_KERNEL": kernel.name},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        runs = json.loads(path.read_text())["runs"] if path.exists() else []
    output = f"$ HONEST_KERNEL={kernel.name} {shlex.join(command)}\n{done.stdout}"
    seconds = round(time.monotonic() - start)
    if not runs:
        return Result("NOT RUN", output, seconds)
    (run,) = runs
    verdict = {0: "pass", 1: "FINDING"}.get(done.returncode, "NOT RUN")
    if verdict == "pass" and run["refused"] > 0:
        verdict = "REFUSED"  # It has a precondition that is not stated.
    return Result(verdict, output, seconds, run["backend"].split()[0], run["passed"] + run["failed"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="kernels, as in 'softmax/*'")
    parser.add_argument(
        "--build", type=lambda path: Path(path).resolve(), default=FOLDER.parents[1] / "build"
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--cases", type=int, default=1000, help="for each kernel")
    length.add_argument("--time", type=float, help="seconds for each kernel")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="kernels checked at once")
    parser.add_argument("--gpu", action="store_true", help="run the CUDA kernels on the GPU")
    parser.add_argument("--verbose", action="store_true", help="show the reports of passes too")
    options = parser.parse_args()
    kernels = [k for k in all_kernels() if any(fnmatch(k.name, pattern) for pattern in options.patterns)]
    if not kernels:
        parser.error(f"no kernel matches {' or '.join(options.patterns)}")
    if not (options.build / "bin/lastbit").exists():
        parser.error(f"{options.build} has no bin/lastbit: build it, or name another folder with --build")

    start = time.monotonic()
    passed = cases = 0
    print(ROW.format("kernel", "backend", "verdict", "cases", "seconds"))
    with ThreadPoolExecutor(options.jobs) as pool:
        for kernel, result in zip(kernels, pool.map(lambda k: check(k, options), kernels), strict=True):
            print(ROW.format(kernel.name, result.backend, result.verdict, result.cases, result.seconds))
            if result.verdict != "pass" or options.verbose:
                print(result.output)
            sys.stdout.flush()
            passed += result.verdict == "pass"
            cases += result.cases
    seconds = time.monotonic() - start
    print(f"{passed} of {len(kernels)} kernels passed: {cases:,} cases judged in {seconds:.0f} s")
    return 0 if passed == len(kernels) else 1


if __name__ == "__main__":
    sys.exit(main())
