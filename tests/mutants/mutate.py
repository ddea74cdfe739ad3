"""Reads mutants (docs/internals/testing.md) and applies one: mutate.py MUTANT SOURCE_ROOT OVERLAY_ROOT."""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
KEYS = ("file", "report", "options", "needs", "compile", "nvcc")


class MutantError(Exception):
    """A mutant is malformed, or no longer fits the code that it edits."""


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str


def apply(source: str, edits: list[Edit]) -> str:
    for edit in sorted(edits, key=lambda edit: -edit.start):
        source = source[: edit.start] + edit.text + source[edit.end :]
    return source


@dataclass
class Mutant:
    path: Path
    file: str
    reports: list[str]
    options: list[str]
    needs: str
    sources: list[str]
    nvcc_options: list[str]
    replacements: list[tuple[str, str]]

    @property
    def op(self) -> str:
        return self.path.parent.name

    @property
    def name(self) -> str:
        return f"{self.op}/{self.path.stem}"

    def edits(self, source: str) -> list[Edit]:
        """White space is ignored in matching, so that reformatting a kernel breaks no mutant."""
        edits = []
        for old, new in self.replacements:
            pattern = r"\s*".join(re.escape(token) for token in re.findall(r"\w+|\S", old))
            matches = list(re.finditer(pattern, source))
            if len(matches) != 1:
                raise MutantError(
                    f"{self.path}: '{old}' must occur once in {self.file}, and occurs {len(matches)} times"
                )
            edits.append(Edit(matches[0].start(), matches[0].end(), new))
        return edits


def read_mutant(path: Path) -> Mutant:
    values: dict[str, list[str]] = defaultdict(list)
    replacements: list[tuple[str, str]] = []
    for mark, group in groupby(path.read_text().splitlines(), key=lambda line: line[:1]):
        lines = list(group)
        code = " ".join(line[1:].strip() for line in lines)
        if mark == "-":
            replacements.append((code, ""))
        elif mark == "+" and replacements:
            replacements[-1] = (replacements[-1][0], code)
        elif mark not in ("#", ""):
            for line in lines:
                key, _, value = line.partition(": ")
                if key not in KEYS:
                    raise MutantError(
                        f"{path}: '{line}' is no comment, no edit and none of {', '.join(KEYS)}"
                    )
                values[key].append(value)
    if len(values["file"]) != 1 or not replacements:
        raise MutantError(f"{path}: a mutant needs one 'file:' line and at least one edit")
    return Mutant(
        path,
        file=values["file"][0],
        reports=values["report"],
        options=" ".join(values["options"]).split(),
        needs=" ".join(values["needs"]),
        sources=values["compile"],
        nvcc_options=values["nvcc"],
        replacements=replacements,
    )


def all_mutants() -> list[Mutant]:
    return [read_mutant(path) for path in sorted(FOLDER.glob("*/*.mutant"))]


def main(path: Path, source_root: Path, overlay_root: Path) -> None:
    mutant = read_mutant(path)
    source = (source_root / mutant.file).read_text()
    mutated = apply(source, mutant.edits(source))
    target = overlay_root / mutant.file
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(mutated)


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except MutantError as error:
        sys.exit(str(error))
