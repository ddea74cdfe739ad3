"""Compiles CUDA source for the emulator. Used as a compiler launcher: compile.py [ccache] CXX ARGS...

It preprocesses, rewrites the pieces of CUDA syntax that no macro can express, and compiles the result.
Rewriting after the preprocessor reaches headers and macros too, and keeps every line where it was.
"""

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


def translate(source: str, command: list[str]) -> str:
    languages = {name for name in ("CUDA", "HIP") if f"-DLB_EMULATOR_{name}" in command}
    tests = skipped_tests(source, languages)
    if needs_paths(source, command):
        source = rewrite(source, [partial(path_edits, mark_stores="-fsanitize=thread" not in command)])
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


def run_compiler(command: list[str], source: str = "") -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, capture_output=True, encoding="latin-1", check=False)
    sys.stderr.buffer.write(result.stderr.encode("latin-1"))
    if result.returncode != 0:
        sys.stderr.writelines(f"lastbit: {line}\n" for line in advice(source or result.stdout, result.stderr))
    return result


def main(command: list[str]) -> int:
    source = command[command.index("-c") + 1]
    target = command[command.index("-o") + 1]
    rewritten = Path(target).with_suffix(".ii")
    common = without(command, set(), {"-c", "-o", "-x"})

    result = run_compiler([*common, "-DLB_EMULATOR_REWRITES", "-E", "-x", "c++", source])
    if result.returncode != 0:
        return result.returncode
    try:
        rewritten.write_text(translate(result.stdout, command), encoding="latin-1")
    except SyntaxError as error:
        print(f"lastbit: in {source}, {error}", file=sys.stderr)
        return 1

    flags = without(common, {"-MD"}, {"-MT", "-MF", "-include", "-isystem"})
    flags = [flag for flag in flags if not flag.startswith(("-I", "-D", "-U"))]
    status = run_compiler([*flags, "-c", str(rewritten), "-o", target], result.stdout).returncode
    if status == 0:
        rewritten.unlink()
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
