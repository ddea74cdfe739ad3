"""Finds its way in preprocessed C++, by brackets and a few words, and applies edits to it."""

import re
from collections.abc import Callable, Iterator

# Literals and line markers, whose contents must not be taken for code.
OPAQUE = re.compile(
    r"""^\#.*$ | R"(\w*)\((?s:.*?)\)\1" | "(?:\\.|[^"\\\n])*" | (?<![0-9A-Fa-f])'(?:\\.|[^'\\\n])+'""",
    re.MULTILINE | re.VERBOSE,
)
LINE_MARKER = re.compile(r'^# (\d+) "(.*)"(.*)$', re.MULTILINE)
BRACKET = re.compile(r"[][(){}]")
SPACE = re.compile(r"\s*")

# Replaces code[start:end] by the text. Insertions at one place keep their order.
Edit = tuple[int, int, str]
Rule = Callable[[str], list[Edit]]


def blank(match: re.Match[str]) -> str:
    if re.fullmatch(r"'\w'", match.group()):  # It misleads no rule, and may be a template's argument.
        return match.group()
    return re.sub(r"[^\n]", " ", match.group())


def after_space(code: str, at: int) -> int:
    match = SPACE.match(code, at)
    return match.end() if match else at


def before_space(code: str, end: int) -> int:
    while code[end - 1].isspace():
        end -= 1
    return end


def word_before(code: str, end: int) -> str:
    start = end = before_space(code, end)
    while code[start - 1].isalnum() or code[start - 1] == "_":
        start -= 1
    return code[start:end]


def after_brackets(code: str, at: int) -> int:
    """Just past the bracket that closes the one at `at`."""
    depth = 0
    for match in BRACKET.finditer(code, at):
        depth += 1 if match.group() in "([{" else -1
        if depth == 0:
            return match.end()
    raise SyntaxError("a bracket is never closed")


def opening_bracket(code: str, at: int) -> int:
    """The bracket that the one at `at` closes."""
    depth = 0
    for position in range(at, -1, -1):
        depth += (code[position] in ")]}") - (code[position] in "([{")
        if depth == 0:
            return position
    raise SyntaxError("a bracket is never opened")


def outside_brackets(code: str, at: int) -> Iterator[int]:
    """The positions from `at` on, but for what follows an opening bracket, up to its partner."""
    while at < len(code):
        yield at
        at = after_brackets(code, at) if code[at] in "([{" else at + 1
    raise SyntaxError("the source ends too early")


def find_outside_brackets(code: str, at: int, characters: str) -> int:
    return next(position for position in outside_brackets(code, at) if code[position] in characters)


def rewrite(source: str, rules: list[Rule]) -> str:
    """Applies the rules' edits, and keeps every line where it was."""
    code = OPAQUE.sub(blank, source)
    pieces, done = [], 0
    for start, end, text in sorted(
        (edit for rule in rules for edit in rule(code)), key=lambda edit: edit[:2]
    ):
        lost_lines = source.count("\n", start, end) - text.count("\n")
        pieces += [source[done:start], text, "\n" * lost_lines]
        done = end
    return "".join([*pieces, source[done:]])
