"""Applies a mutant's edit to a copy of one production file: mutate.py MUTANT SOURCE_ROOT OVERLAY_ROOT.

A mutant has `# comments`, one `file:` line, `report:` lines (patterns that its findings must match), and one
or more edits: `-` lines with the production code, then `+` lines with what replaces it. White space is
ignored in matching, so that reformatting a kernel breaks no mutant. An edited header is compiled into
kernels/<op>.cu, or into the source that a `compile:` line names.
"""

import re
import sys
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path


@dataclass
class Mutant:
    file: str
    reports: list[str]
    edits: list[tuple[str, str]]


def read_mutant(path: Path) -> Mutant:
    lines = path.read_text().splitlines()
    edits: list[tuple[str, str]] = []
    for mark, group in groupby(lines, key=lambda line: line[:1]):
        code = " ".join(line[1:].strip() for line in group)
        if mark == "-":
            edits.append((code, ""))
        elif mark == "+":
            edits[-1] = (edits[-1][0], code)
    (file,) = (line.removeprefix("file: ") for line in lines if line.startswith("file: "))
    return Mutant(
        file, [line.removeprefix("report: ") for line in lines if line.startswith("report: ")], edits
    )


def main(path: Path, source_root: Path, overlay_root: Path) -> None:
    mutant = read_mutant(path)
    source = (source_root / mutant.file).read_text()
    for old, new in mutant.edits:
        pattern = r"\s*".join(re.escape(token) for token in re.findall(r"\w+|\S", old))
        source, count = re.subn(pattern, new.replace("\\", "\\\\"), source)
        if count != 1:
            sys.exit(f"{path}: '{old}' must occur once in {mutant.file}, and occurs {count} times")
    target = overlay_root / mutant.file
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(source)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
