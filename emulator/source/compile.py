"""Compiles CUDA source for the emulator. Used as a compiler launcher: compile.py [ccache] CXX ARGS...

It preprocesses, rewrites the pieces of CUDA syntax that no macro can express, and compiles the result.
Rewriting after the preprocessor reaches headers and macros too, and keeps every line where it was.
"""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from advice import advice, skipped_tests
from device_code import device_functions, path_edits, shift_edits
from scanning import OPAQUE, after_brackets, blank, rewrite
from syntax import launch_edits, qualifier_edits, shared_edits


def needs_paths(source: str, command: list[str]) -> bool:
    """Whether it matters when lanes reconverge. Marking every statement slows a kernel down."""
    if "-DLB_EMULATOR_64_LANES" in command or "/hip/hip_runtime.h" in source:
        return True
    if source.count("__activemask") < 2:  # One is its definition.
        return False
    code = OPAQUE.sub(blank, source)
    return any("__activemask" in code[body : after_brackets(code, body)] for body in device_functions(code))


def translate(source: str, command: list[str], mark_lambdas: bool) -> str:
    languages = {name for name in ("CUDA", "HIP") if f"-DLB_EMULATOR_{name}" in command}
    tests = skipped_tests(source, languages)
    if needs_paths(source, command):
        source = rewrite(source, [partial(path_edits, mark_lambdas=mark_lambdas)])
    if "CUDA" in languages:
        source = rewrite(source, [shift_edits])
    notes = (
        f"[[maybe_unused]] static const bool lb_skips{number} ="
        f' ::lb::emu::note_skipped_test("{macro}", "{place}");\n'
        for number, (macro, place) in enumerate(tests)
    )
    return rewrite(source, [shared_edits, qualifier_edits, launch_edits]) + "".join(notes)


def without(arguments: list[str], flags: set[str], flags_with_value: set[str]) -> list[str]:
    return [
        argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if argument not in flags | flags_with_value and previous not in flags_with_value
    ]


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, encoding="latin-1", check=False)


def report(result: subprocess.CompletedProcess[str], source: str) -> int:
    lines = [f"lastbit: {advice(source, result.stderr)}\n"] if result.returncode != 0 else []
    sys.stderr.buffer.write("".join([result.stderr, *lines]).encode("latin-1"))
    return result.returncode


def main(command: list[str]) -> int:
    source = command[command.index("-c") + 1]
    target = command[command.index("-o") + 1]
    rewritten = Path(target).with_suffix(".ii")
    common = without(command, set(), {"-c", "-o", "-x"})

    preprocessed = run([*common, "-DLB_EMULATOR_REWRITES", "-E", "-x", "c++", source])
    if status := report(preprocessed, preprocessed.stdout):
        return status

    flags = without(common, {"-MD"}, {"-MT", "-MF", "-include", "-isystem"})
    flags = [flag for flag in flags if not flag.startswith(("-I", "-D", "-U"))]
    # A lambda may be used in a constant expression without saying so, and cannot be once it is marked.
    for mark_lambdas in (True, False):
        try:
            rewritten.write_text(translate(preprocessed.stdout, command, mark_lambdas), encoding="latin-1")
        except SyntaxError as error:
            print(f"lastbit: in {source}, {error}", file=sys.stderr)
            return 1
        compiled = run([*flags, "-c", str(rewritten), "-o", target])
        if compiled.returncode == 0 or not re.search("constexpr|constant.expression", compiled.stderr):
            break
    if compiled.returncode == 0:
        rewritten.unlink()
    return report(compiled, preprocessed.stdout)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
