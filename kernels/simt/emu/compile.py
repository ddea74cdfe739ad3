"""Compiles CUDA source for the emulator. Used as a compiler launcher: compile.py [ccache] CXX ARGS...

It preprocesses, rewrites the pieces of CUDA syntax that no macro can express, and compiles the result.
Rewriting after the preprocessor reaches headers and macros too, and keeps every line where it was.
"""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

# Literals and line markers, whose contents must not be taken for code.
OPAQUE = re.compile(
    r"""^\#.*$ | R"(\w*)\((?s:.*?)\)\1" | "(?:\\.|[^"\\\n])*" | (?<![0-9A-Fa-f])'(?:\\.|[^'\\\n])+'""",
    re.MULTILINE | re.VERBOSE,
)
ATTRIBUTE = re.compile(r"\b(?:__attribute__|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
BRACKETED = re.compile(r"\[[^][]*\]|<[^<>]*>|\([^()]*\)|\{[^{}]*\}")
STATIC = "[[maybe_unused]] static auto&"

Edit = tuple[int, int, str]


def blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match.group())


def partner(code: str, at: int, pair: str, step: int) -> int:
    """The position of the bracket that matches the one at `at`, searching in the direction of `step`."""
    depth = 0
    while True:
        depth += (code[at] == pair[0]) - (code[at] == pair[1])
        if depth == 0:
            return at
        at += step


def declared_names(declaration: str) -> list[str]:
    bare = ATTRIBUTE.sub(" ", declaration)
    while BRACKETED.search(bare):
        bare = BRACKETED.sub(" ", bare)
    return [re.findall(r"\w+", part)[-1] for part in bare.split(",")]


def shared_edits(code: str) -> list[Edit]:
    edits = []
    for match in re.finditer(r"\b__shared__\b", code):
        start = max(code.rfind(mark, 0, match.start()) for mark in ";{}") + 1
        end = match.end()
        while code[end] != ";":
            end = partner(code, end, "{}", 1) + 1 if code[end] == "{" else end + 1
        # Line markers lie between statements, and must stay.
        start = end - len(code[start:end].lstrip())
        declaration = re.sub(r"\b(?:__shared__|static|extern)\b", "", code[start:end])
        names = declared_names(declaration)
        if re.search(r"\bextern\b", code[start:end]):
            alias = f"lb_shared_{names[0]}"
            typedef = re.sub(rf"\b{names[0]}\b", alias, ATTRIBUTE.sub("", declaration))
            text = f"typedef {typedef}; {STATIC} {names[0]} = *({alias}*)::lb::emu::dynamic_shared()"
        else:
            holder = f"lb_shared_{names[0]}"
            text = f"struct {holder} {{ {declaration}; }}" + "".join(
                f"; {STATIC} {name} ="
                f' ::lb::emu::shared<decltype({holder}::{name})>("{name}", alignof({holder}))'
                f"; [[maybe_unused]] const bool lb_uses_{name} = ::lb::emu::use_shared(&{name})"
                for name in names
            )
        edits.append((start, end, text))
    return edits


def opening_edits(code: str, at: int, statement: str) -> list[Edit]:
    """Puts a statement first in the function whose head goes on at `at`, if this is its definition."""
    while code[at] not in "{;":
        at = partner(code, at, "()", 1) + 1 if code[at] == "(" else at + 1
    return [(at + 1, at + 1, f" ::lb::emu::{statement};")] if code[at] == "{" else []


def kernel_edits(code: str) -> list[Edit]:
    edits = []
    for match in re.finditer(r"\b__global__\b", code):
        edits += [
            (match.start(), match.end(), ""),
            *opening_edits(code, match.end(), "begin_kernel(__func__)"),
        ]
    for match in re.finditer(r"\b__launch_bounds__\s*\(", code):
        end = partner(code, match.end() - 1, "()", 1) + 1
        bounds = " ".join(code[match.end() - 1 : end].split())
        edits += [(match.start(), end, ""), *opening_edits(code, end, f"check_launch_bounds{bounds}")]
    return edits


def kernel_start(code: str, end: int) -> int:
    """Where the expression that names a kernel begins, given where it ends."""
    at = end - 1
    while code[at].isspace():
        at -= 1
    if code[at] == ")":
        return partner(code, at, ")(", -1)
    if code[at] == ">":
        at = partner(code, at, "><", -1) - 1
    while code[at].isalnum() or code[at] in "_:":
        at -= 1
    return at + 1


def launch_edits(code: str) -> list[Edit]:
    edits = []
    for match in re.finditer(r"(?<!operator)<<<", code):
        start = kernel_start(code, match.start())
        close = re.compile(r">>>(?=\s*\()").search(code, match.end())
        if close is None:
            raise ValueError("a <<< has no matching >>>")
        kernel = " ".join(code[start : match.start()].split())
        call = f"[&](const auto&... lb_arguments) {{ {kernel}(lb_arguments...); }}"
        edits.append((start, match.end(), "::lb::emu::launcher(::lb::emu::LaunchConfig("))
        edits.append((close.start(), close.end(), f"), {call})"))
    return edits


def rewrite(source: str, rules: list[Callable[[str], list[Edit]]]) -> str:
    code = OPAQUE.sub(blank, source)
    for start, end, text in sorted((edit for rule in rules for edit in rule(code)), reverse=True):
        lost_lines = source.count("\n", start, end) - text.count("\n")
        source = source[:start] + text + "\n" * lost_lines + source[end:]
    return source


def without(arguments: list[str], flags: set[str], flags_with_value: set[str]) -> list[str]:
    return [
        argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if argument not in flags | flags_with_value and previous not in flags_with_value
    ]


def main(command: list[str]) -> int:
    source = command[command.index("-c") + 1]
    target = command[command.index("-o") + 1]
    rewritten = Path(target).with_suffix(".ii")
    common = without(command, set(), {"-c", "-o", "-x"})

    preprocess = [*common, "-DLB_EMULATOR_REWRITES", "-E", "-x", "c++", source]
    result = subprocess.run(preprocess, stdout=subprocess.PIPE, encoding="latin-1", check=False)
    if result.returncode != 0:
        return result.returncode
    rewritten.write_text(
        rewrite(result.stdout, [shared_edits, kernel_edits, launch_edits]), encoding="latin-1"
    )

    flags = without(common, {"-MD"}, {"-MT", "-MF", "-include", "-isystem"})
    flags = [flag for flag in flags if not flag.startswith(("-I", "-D", "-U"))]
    status = subprocess.run([*flags, "-c", str(rewritten), "-o", target], check=False).returncode
    if status == 0:
        rewritten.unlink()
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
