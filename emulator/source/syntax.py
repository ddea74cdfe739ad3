"""Turns CUDA's own syntax into plain C++. emulator.h has what is put in its place."""

import re

from scanning import (
    Edit,
    after_brackets,
    after_space,
    before_space,
    find_outside_brackets,
    opening_bracket,
    outside_brackets,
    word_before,
)

ATTRIBUTE = re.compile(r"\b(?:__attribute__|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
BRACKETED = re.compile(r"\[[^][]*\]|<[^<>]*>|\([^()]*\)|\{[^{}]*\}")
STATIC = "[[maybe_unused]] static auto&"
# Some formatters put spaces inside these, which nvcc accepts.
LAUNCH_OPENS = re.compile(r"<< ?<(?!<)")
LAUNCH_CLOSES = re.compile(r">\s*>\s*>(?=\s*\()")
# Words that may stand before a launch, and are no part of it.
STATEMENT_WORDS = {"if", "constexpr", "else", "for", "while", "do", "switch", "return"}
# Arguments that have no type of their own, and so cannot be passed on.
UNTYPED = re.compile(r"0|__null|NULL|\{[^;]*\}")


def declared_names(declaration: str) -> list[str]:
    bare = ATTRIBUTE.sub(" ", declaration)
    while BRACKETED.search(bare):
        bare = BRACKETED.sub(" ", bare)
    return [re.findall(r"\w+", part)[-1] for part in bare.split(",")]


def shared_edits(code: str) -> list[Edit]:
    edits = []
    for match in re.finditer(r"\b__shared__\b", code):
        start = max(code.rfind(mark, 0, match.start()) for mark in ";{}") + 1
        end = find_outside_brackets(code, match.end(), ";")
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
    at = find_outside_brackets(code, at, "{;")
    return [(at + 1, at + 1, f" ::lb::emu::{statement};")] if code[at] == "{" else []


def qualifier_edits(code: str) -> list[Edit]:
    edits = [(match.start(), match.end(), "") for match in re.finditer(r"\b__(?:device|global)__\b", code)]
    for match in re.finditer(r"\b__global__\b", code):
        edits += opening_edits(code, match.end(), "begin_kernel(__func__)")
    for match in re.finditer(r"\b__launch_bounds__\s*\(", code):
        end = after_brackets(code, match.end() - 1)
        bounds = " ".join(code[match.end() - 1 : end].split())
        edits += [(match.start(), end, ""), *opening_edits(code, end, f"check_launch_bounds{bounds}")]
    return edits


def template_start(code: str, at: int) -> int:
    """The < that the > at `at` closes."""
    depth = 0
    while True:
        if code[at] in ")]}":
            at = opening_bracket(code, at)
        elif code[at] in ";([{":
            raise SyntaxError("the template arguments of a launch cannot be read: put each in parentheses")
        elif code[at - 1 : at + 1] in ("<<", "->", "<=", ">="):
            at -= 1
        elif code[at] == ">":
            depth += 1
        elif code[at] == "<" and word_before(code, at)[:1].isidentifier() and (depth := depth - 1) == 0:
            return at
        at -= 1


def kernel_start(code: str, start: int) -> int:
    """Where the expression that names a kernel begins, given where it ends."""
    has_name = False  # Whether what has been passed begins with a name.
    while True:
        end = before_space(code, start)
        word = word_before(code, end)
        if joint := re.search(r"(?:::|->|\.|\btemplate)\Z", code[max(end - 9, 0) : end]):
            start, has_name = end - len(joint.group()), False
        elif has_name or word in STATEMENT_WORDS:
            return start
        elif word:
            start, has_name = end - len(word), True
        elif code[end - 1] == ">":
            start = template_start(code, end - 1)
        elif code[end - 1] in ")]":
            opening = opening_bracket(code, end - 1)
            if word_before(code, opening) in STATEMENT_WORDS - {"else", "do", "return"}:
                return start
            start = opening
        else:
            return start


def split_arguments(code: str, opening: int) -> list[tuple[int, int]]:
    spans = []
    while code[opening] != ")":
        start, opening = opening + 1, find_outside_brackets(code, opening + 1, ",)")
        spans.append((start, opening))
    return spans


def call_of(kernel: str, code: str, opening: int) -> tuple[str, list[Edit]]:
    """A function that calls the kernel, and the edits of the launch's arguments, which open at `opening`."""
    spans = split_arguments(code, opening)
    arguments = [" ".join(code[start:end].split()) for start, end in spans]
    untyped = [UNTYPED.fullmatch(argument) is not None for argument in arguments]
    # A comma may also lie between template arguments, and a pack is any number of arguments.
    is_countable = all(text.count("<") <= text.count(">") and "..." not in text for text in arguments)
    if not any(untyped) or not is_countable:
        return f"(const auto&... lb_arguments) {{ {kernel}(lb_arguments...); }}", []
    names = [f"lb_argument{number}" for number in range(len(spans))]
    parameters = ", ".join(f"[[maybe_unused]] const auto& {name}" for name in names)
    passed = ", ".join(
        text if moves else name for text, name, moves in zip(arguments, names, untyped, strict=True)
    )
    edits = [
        (after_space(code, start), before_space(code, end), "0")
        for (start, end), moves in zip(spans, untyped, strict=True)
        if moves
    ]
    return f"({parameters}) {{ {kernel}({passed}); }}", edits


def launch_edits(code: str) -> list[Edit]:
    edits = []
    for match in LAUNCH_OPENS.finditer(code):
        if word_before(code, match.start()) == "operator":
            continue
        start = kernel_start(code, match.start())
        stop = next(
            at
            for at in outside_brackets(code, match.end())
            if code[at] == ";" or LAUNCH_CLOSES.match(code, at)
        )
        if (close := LAUNCH_CLOSES.match(code, stop)) is None:
            raise SyntaxError("a <<< has no matching >>>")
        kernel = " ".join(code[start : match.start()].split())
        # A name may be a template or overloaded, so it stays in the call. The rest is computed once.
        is_computed = re.search(r"\]$|[\w>)\]] ?\([^<>]*\)$", kernel) is not None
        call, moved = call_of("lb_kernel" if is_computed else kernel, code, after_space(code, close.end()))
        captures = f"[&, lb_kernel = {kernel}]" if is_computed else "[&]"
        edits.append((start, match.end(), " ::lb::emu::launcher(::lb::emu::LaunchConfig("))
        edits += [(close.start(), close.end(), f"), {captures}{call})"), *moved]
    return edits
