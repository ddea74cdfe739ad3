"""The fenced blocks of the manual. What follows a block's opening fence says how test_manual.py tests it:

sh                        Runs each line, among the files and plugins that the pages name, with few cases.
                          A command that needs a GPU must get as far as asking for one.
sh except PROGRAM: WHY    The same, without the lines that start with PROGRAM.
python                    Runs the page's blocks as one pytest file.
c, cpp                    Compiles it as the body of a function, or of a kernel on the emulator.
json                      Replays a case, or holds some keys of one to the schema.
LANGUAGE from PATH        Finds its lines in that file, in order.
text printed by: COMMAND  Finds its lines in the output. Counts may differ, and ... stands for any text.
LANGUAGE untested: WHY    Nothing.
"""

import re
from dataclasses import dataclass

from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *(```+|~~~+)(\S*) *(.*?)\n(.*?)^ *\1 *$", re.DOTALL | re.MULTILINE)
RUNNABLE = {"sh", "python", "c", "cpp", "json"}
MARKS = {
    "untested": r"untested: (\S+ \S.*)",
    "except": r"except (\S+): \S+ \S.*",
    "from": r"from (\S+)",
    "printed": r"printed by: (.+)",
}


@dataclass
class Block:
    page: str
    line: int
    language: str
    mark: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def marked(self, kind):
        """What follows a mark of this kind, if the block has one."""
        match = re.fullmatch(MARKS[kind], self.mark)
        return match and match[1]

    @property
    def runs(self):
        return (self.language in RUNNABLE and not self.mark) or (
            self.language == "sh" and self.marked("except")
        )

    @property
    def is_accounted_for(self):
        return bool(self.runs or any(map(self.marked, ("untested", "from", "printed"))))

    def commands(self):
        lines = (line.strip() for line in self.text.replace("\\\n", " ").splitlines())
        commands = [line for line in lines if line and not line.startswith("#")]
        return [command for command in commands if command.split()[0] != self.marked("except")]


def blocks_of(page, text):
    return [
        Block(page, text.count("\n", 0, match.start()) + 1, match[2], match[3].strip(), match[4])
        for match in FENCE.finditer(text)
    ]


def all_blocks():
    return [block for page in PAGES for block in blocks_of(str(page.relative_to(ROOT)), page.read_text())]


def prose_of(page):
    return FENCE.sub("", page.read_text())


def links_of(page):
    """The path and the anchor of each link into the project. Either may be empty."""
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))


def missing_line(block, whole, counts_vary=False):
    """The first line of the block that `whole` lacks, in order. Spacing is free, and `...` is any text."""

    def plain(line):
        line = " ".join(line.split())
        return re.sub(r"\b(?:[0-9a-f]{10}|(?!0x)\d[\d,x]*)\b", "N", line) if counts_vary else line

    rest = iter(map(plain, whole.splitlines()))
    for line in filter(None, map(plain, block.text.splitlines())):
        pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
        if line != "..." and not any(re.fullmatch(pattern, candidate) for candidate in rest):
            return line
    return None
