"""Edits the bodies of device functions, so that they run as on a GPU. marks.h has what is put in."""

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

LAMBDA = re.compile(
    r"(?:[=(,{]|\breturn)\s*\[[^][;]*\]\s*(?:<[^;{}()]*>\s*)?(?=[({]|mutable\b|__device__\b|__attribute__\b)"
)
TYPE_HEAD = re.compile(r"\b(?:struct|class|union|enum)\b[^()]*\Z")
CONSTANT = re.compile(r"\b(?:constexpr|consteval|static_assert)\b")
LABEL = re.compile(r"(?:case\b(?:[^:;(]|::|\([^;]*?\))*?|\w+\s*)(?<!:):(?!:)")
KEYWORD = re.compile(r"(?:if(?:\s+constexpr)?|else|for|while|do|switch|try|catch)\b")
ASSIGNMENT = re.compile(r"(?:\*\s*)?\w+(?:\s*(?:\[[^;]*?\]|\.\w+|->\w+))*\s*[-+*/|&^]?=(?!=)")
SHIFT = re.compile(r"(?<![<>])(?:<<|>>)(?![<>=]|\s*(?:\d\w*\s*[]);,&|^]|\.\.\.|[<>]))")


def body_after(code: str, head: int) -> int | None:
    """The opening brace of the function whose head goes on at `head`, if this is its definition."""
    has_initializers = False
    for at in outside_brackets(code, head):
        if code[at] in ";)}" or (code[at] == "=" and not re.search(r"operator\W*$|<[^>]*$", code[head:at])):
            break
        has_initializers |= code[at] == ":" and ":" not in (code[at - 1], code[at + 1])
        if code[at] == "{" and not (has_initializers and code[before_space(code, at) - 1] not in ")}."):
            return None if TYPE_HEAD.search(code, head, at) else at
    return None


def device_functions(code: str) -> list[int]:
    bodies = (body_after(code, match.end()) for match in re.finditer(r"\b__(?:device|global)__\b", code))
    return sorted({body for body in bodies if body is not None})


def head_of(code: str, body: int) -> str:
    start = body - 1
    while start >= 0 and code[start] not in ";{}":
        start = (opening_bracket(code, start) if code[start] == ")" else start) - 1
    return code[start + 1 : body]


class Marker:
    """Marks the statements of one function. A mark goes right after the token before its statement, since
    nothing may come between a loop and its #pragma."""

    def __init__(self, code: str, body: int) -> None:
        self.code = code
        self.statements = 0
        self.has_store = False
        self.edits: list[Edit] = []
        self.insert(body + 1, f" const ::lb::emu::Frame lb_frame({body});")
        self.block(body, 0)

    def insert(self, at: int, text: str) -> None:
        self.edits.append((at, at, text))

    def keyword(self, at: int) -> tuple[str, int]:
        match = KEYWORD.match(self.code, after_space(self.code, at))
        return (match.group().split()[0], match.end()) if match else ("", at)

    def parentheses(self, at: int) -> int:
        return after_brackets(self.code, after_space(self.code, at))

    # Each of these returns the end of what it has marked.

    def block(self, brace: int, loops: int) -> int:
        at = brace + 1
        while self.code[after_space(self.code, at)] != "}":
            at = self.statement(at, loops)
        return after_space(self.code, at) + 1

    def branch(self, at: int, loops: int) -> int:
        self.insert(at, " {")
        end = self.statement(at, loops)
        self.insert(end, " }")
        return end

    def loop_body(self, at: int, loops: int) -> int:
        self.insert(at, f" {{ const ::lb::emu::Frame::Round lb_round{loops}(lb_frame, {loops});")
        end = self.statement(at, loops + 1)
        self.insert(end, " }")
        return end

    def statement(self, at: int, loops: int) -> int:
        code = self.code
        start = after_space(code, at)
        while code.startswith("[[", start):
            start = after_space(code, after_brackets(code, start))
        if code[start] == "{":
            return self.block(start, loops)
        if label := LABEL.match(code, start):
            ends_block = code[after_space(code, label.end())] == "}"
            return label.end() if ends_block else self.statement(label.end(), loops)
        word, end = self.keyword(start)
        self.statements += 1
        mark = "loop" if word in ("for", "while", "do") else "statement"
        self.insert(at, f" lb_frame.{mark}({loops}, {self.statements});")
        if word == "if":
            end = self.branch(self.parentheses(end), loops)
            word, after_else = self.keyword(end)
            return self.branch(after_else, loops) if word == "else" else end
        if word in ("for", "while"):
            return self.loop_body(self.parentheses(end), loops)
        if word == "switch":
            return self.statement(self.parentheses(end), loops)
        if word == "do":
            start = self.loop_body(end, loops)
        end = find_outside_brackets(code, start, ";}")
        if word in ("try", "catch", "else") or code[end] == "}":
            raise SyntaxError("no statement of device code")
        self.store(start, end)
        return end + 1

    def store(self, start: int, end: int) -> None:
        """Lets every lane read the right side of an assignment before any stores it."""
        code = self.code
        if (match := ASSIGNMENT.match(code, start, end)) is None:
            return
        value = code[match.end() : end].strip()
        is_one_value = find_outside_brackets(code, start, ",;") == end and not value.startswith("{")
        if is_one_value and re.search(r"[*[]", value) and re.search(r"[*>[]", match.group()[:-2]):
            self.insert(match.end(), " lb_frame.stored(")
            self.insert(end, ")")
            self.has_store = True


def path_edits(code: str, mark_lambdas: bool) -> list[Edit]:
    """Lets each thread know where it is in the source: see path.h."""
    bodies = set(device_functions(code))
    for body in list(bodies) if mark_lambdas else []:
        lambdas = LAMBDA.finditer(code, body, after_brackets(code, body))
        bodies |= {inner for match in lambdas if (inner := body_after(code, match.end())) is not None}
    edits = []
    for body in sorted(bodies):
        head = head_of(code, body)
        if CONSTANT.search(head):
            continue
        try:
            marker = Marker(code, body)
        except SyntaxError:
            continue  # An initializer, or an error that the compiler will name.
        # A function of one statement is as good as a part of its caller's.
        if marker.statements > 1 or "__global__" in head or marker.has_store:
            edits += marker.edits
    return edits


def may_close_templates(code: str, at: int) -> bool:
    """Whether the >> at `at` follows two < that nothing has closed."""
    unclosed = 0
    while code[at := at - 1] not in ";([{}" and unclosed < 2:
        if code[at] in ")]":
            at = opening_bracket(code, at)
        elif code[at] == "<" and "<" not in (code[at - 1], code[at + 1]) and code[at + 1] != "=":
            unclosed += 1
    return unclosed == 2 or (code[at] == "}" and "<" in head_of(code, opening_bracket(code, at)))


def shift_edits(code: str) -> list[Edit]:
    """Gives a shift by the width or more the result that it has on a GPU."""
    places = {
        match.start()
        for body in device_functions(code)
        for match in SHIFT.finditer(code, body, after_brackets(code, body))
        if word_before(code, match.start()) != "operator"
        and not code.endswith("...", 0, before_space(code, match.start()))
        and (match.group() == "<<" or not may_close_templates(code, match.start()))
    }
    return [(at, at, " << ::lb::emu::Shift() ") for at in places]
