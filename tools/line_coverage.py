"""Prints the share of the kernels' lines that a fuzz corpus runs: line_coverage.py BUILD_FOLDER CORPUS.

It builds the emulator backend with gcov's counters, replays the corpus, and lists the lines that never ran.
A line of a template counts once, as run if any instance ran it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def is_kernel_source(path: Path) -> bool:
    in_kernels = path.parent.parent == ROOT / "kernels" and path.parent.name != "plugin"
    return in_kernels or path.parent == ROOT / "include/lastbit/device"


def replay(build: Path, corpus: Path) -> list[Path]:
    """Returns gcov's data files."""
    subprocess.run(
        ["cmake", "--build", build, "--target", "lastbit", "lastbit_gcov"], check=True, stdout=sys.stderr
    )
    objects = build / "fuzz/CMakeFiles/lastbit_gcov_objects.dir"
    for stale in objects.rglob("*.gcda"):
        stale.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(corpus / "inputs", Path(scratch) / "inputs")
        command = [
            str(build / "bin/lastbit"),
            "fuzz",
            "--cases",
            "0",
            "--corpus",
            scratch,
            "--timeout",
            "300",
        ]
        subprocess.run([*command, "--plugin", build / "fuzz/gcov.so"], check=True, stdout=sys.stderr)
    return sorted(objects.rglob("*.gcda"))


def lines_run(build: Path, data: list[Path]) -> dict[tuple[Path, int], bool]:
    run: dict[tuple[Path, int], bool] = defaultdict(bool)
    reports = subprocess.run(["gcov", "--json-format", "--stdout", *data], check=True, capture_output=True)
    for report in reports.stdout.splitlines():
        for file in json.loads(report)["files"]:
            if is_kernel_source(path := (build / file["file"]).resolve()):
                for line in file["lines"]:
                    run[path, line["line_number"]] |= line["count"] > 0
    return run


def main(build: Path, corpus: Path) -> None:
    run = lines_run(build, replay(build, corpus))
    for path, number in sorted(place for place, ran in run.items() if not ran):
        print(f"{path.relative_to(ROOT)}:{number}: {path.read_text().splitlines()[number - 1].strip()}")
    print(f"{sum(run.values())} of {len(run)} lines ran: {sum(run.values()) / len(run):.1%}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
