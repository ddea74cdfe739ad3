"""Lets the mutants of one op share a compilation, which is the greater part of their cost.

    overlay.py plan                    prints the groups, as calls for CMake
    overlay.py write FOLDER MUTANT...  writes a group's edited sources into FOLDER

An edited function gets a copy of its body for each mutant, and the plugin's `lb_mutant` picks one at run
time. A mutant whose edit lies elsewhere, or may be evaluated by the compiler, is a group of its own.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

from mutate import FOLDER, Edit, Mutant, MutantError, all_mutants, apply, read_mutant

ROOT = FOLDER.parents[1]
NOT_CODE = re.compile(
    r"""^\#.*$ | //.*$ | /\*(?s:.*?)\*/ | "(?:\\.|[^"\\\n])*" """, re.MULTILINE | re.VERBOSE
)
FUNCTION_HEAD = re.compile(r"[)}]\s*(?:const|noexcept)?\s*$")

Span = tuple[int, int]


def function_bodies(source: str) -> list[Span]:
    """What lies between the braces of each function that is not constexpr, nor inside another."""
    code = NOT_CODE.sub(lambda match: " " * len(match.group()), source)
    bodies = []
    head_start = depth = start = 0
    for mark in re.finditer(r"[{};]", code):
        if depth > 0:
            depth += {"{": 1, "}": -1, ";": 0}[mark.group()]
            if depth > 0:
                continue
            if not re.search(r"\bconst(expr|eval)\b", code[head_start:start]):
                bodies.append((start, mark.start()))
        elif mark.group() == "{" and FUNCTION_HEAD.search(code[max(mark.start() - 40, 0) : mark.start()]):
            depth, start = 1, mark.end()
            continue
        elif mark.group() != ";" and code.count("(", head_start, mark.start()) > 0:
            continue  # Braces among a function's parameters or a constructor's initializers.
        head_start = mark.end()
    return bodies


def edits_by_body(mutant: Mutant, source: str) -> dict[Span, list[Edit]] | None:
    """Nothing unless every edit lies inside a function's body."""
    bodies = function_bodies(source)
    found = defaultdict(list)
    for edit in mutant.edits(source):
        body = next(((start, end) for start, end in bodies if start <= edit.start and edit.end <= end), None)
        if body is None:
            return None
        found[body].append(Edit(edit.start - body[0], edit.end - body[0], edit.text))
    return found


def switched(source: str, mutants: dict[int, Mutant]) -> str:
    copies: dict[Span, list[tuple[int, list[Edit]]]] = defaultdict(list)
    for number, mutant in mutants.items():
        by_body = edits_by_body(mutant, source)
        if by_body is None:
            raise MutantError(f"{mutant.path}: its edit has moved out of a function. Run CMake again")
        for span, edits in by_body.items():
            copies[span].append((number, edits))
    switches = []
    for (start, end), versions in copies.items():
        # Each copy keeps the original's line numbers, which the emulator's reports quote.
        line = "\n#line {}\n".format(source.count("\n", 0, start) + 1)
        body = source[start:end]
        mutated = (f"if (lb_mutant == {n}) {{{line}{apply(body, edits)}}} else " for n, edits in versions)
        switches.append(Edit(start, end, f"{''.join(mutated)}{{{line}{body}}}"))
    return 'extern "C" const int lb_mutant;\n#line 1\n' + apply(source, switches)


def write(folder: Path, mutants: list[Mutant]) -> None:
    files = {}
    for file in {mutant.file for mutant in mutants}:
        source = (ROOT / file).read_text()
        if len(mutants) == 1:
            files[folder / file] = apply(source, mutants[0].edits(source))
        else:
            files[folder / file] = switched(source, {n: m for n, m in enumerate(mutants) if m.file == file})
    for path in folder.rglob("*"):
        if path.is_file() and path not in files:
            path.unlink()
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def sources_of(mutant: Mutant) -> set[str]:
    """By default an edited header is compiled into kernels/*/<op>*.cu, less ops with longer names."""
    if mutant.sources or mutant.file.endswith((".cu", ".cpp")):
        return set(mutant.sources or [mutant.file])
    longer = tuple(op.stem for op in ROOT.glob(f"properties/ops/{mutant.op}?*.cpp"))
    sources = ROOT.glob(f"kernels/*/{mutant.op}*.cu")
    return {str(source.relative_to(ROOT)) for source in sources if not source.name.startswith(longer)}


def can_share(mutant: Mutant) -> bool:
    try:
        return edits_by_body(mutant, (ROOT / mutant.file).read_text()) is not None
    except (MutantError, FileNotFoundError):
        return False  # Building it will say what is wrong, and the other mutants are spared.


def plan() -> None:
    groups = defaultdict(list)
    for mutant in all_mutants():
        groups[mutant.op if can_share(mutant) else mutant.name.replace("/", ".")].append(mutant)
    for group, mutants in groups.items():
        names = " ".join(mutant.name for mutant in mutants)
        edited = " ".join(sorted({mutant.file for mutant in mutants}))
        sources = " ".join(sorted(set().union(*map(sources_of, mutants))))
        print(f"lastbit_mutants({group} MUTANTS {names} EDITED {edited} SOURCES {sources})")


if __name__ == "__main__":
    try:
        if sys.argv[1] == "plan":
            plan()
        else:
            write(Path(sys.argv[2]), [read_mutant(Path(path)) for path in sys.argv[3:]])
    except MutantError as error:
        sys.exit(str(error))
