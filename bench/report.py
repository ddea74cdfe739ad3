"""Turns the JSON of bench.measure into the table of a Markdown page, and an SVG plot beside that page."""

import argparse
import json
import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from typing import Any
from xml.etree import ElementTree

OURS = "lastbit"
PLAIN_LAUNCH = "no early start"  # Ours, launched as the peers and the copy are.
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    OURS: "#9ccbea",
    "eager": "#000000",
    "torch.compile": "#d55e00",
    "Triton": "#009e73",
    "torchao": "#cc79a7",
    "Liger": "#e69f00",
}
COLUMNS = [OURS, PLAIN_LAUNCH, *list(COLOURS)[1:]]
TABLE = re.compile(r"(?<=<!-- bench.report -->\n).*(?=<!-- end -->)", re.DOTALL)


@dataclass
class Line:
    """One row of the results, or the geometric mean of several."""

    op: str
    call: str
    shape: str
    target: int
    copy_rate: float  # GB/s
    microseconds: dict[str, float]
    failed: set[str]

    def percent(self, name: str) -> float:
        return 100 * self.microseconds["copy"] / self.microseconds[name]


def line_of(rows: list[dict[str, Any]]) -> Line:
    first = rows[0]
    timed = [name for name in first["microseconds"] if all(name in row["microseconds"] for row in rows)]
    return Line(
        first["op"],
        first["call"],
        f"mean of {len(rows)}" if first["averaged"] else "x".join(map(str, first["shape"])),
        first["target"],
        geometric_mean(row["bytes"] / row["microseconds"]["copy"] / 1e3 for row in rows),
        {name: geometric_mean(row["microseconds"][name] for row in rows) for name in timed},
        {name for row in rows for name in row["failures"]},
    )


def lines_of(results: dict[str, Any]) -> list[Line]:
    runs = groupby(results["rows"], lambda row: (row["op"], row["call"], row["averaged"] or row["shape"]))
    return [line_of(list(rows)) for _, rows in runs]


def cell(line: Line, name: str) -> str:
    if name not in line.microseconds:
        return "failed" if name in line.failed else ""
    fastest = min(taken for other, taken in line.microseconds.items() if other in COLOURS)
    figure = f"{line.percent(name):.1f}"
    return f"**{figure}**" if name in COLOURS and line.microseconds[name] == fastest else figure


def table(results: dict[str, Any]) -> str:
    software = ", ".join(f"{name} {version}" for name, version in results["software"].items())
    rows = [["op", "call", "shape", "copy, GB/s", "lastbit, µs", "target", *COLUMNS]]
    rows.append(["---"] * 3 + ["--:"] * (len(rows[0]) - 3))
    for line in lines_of(results):
        target = f"{line.target}{' (missed)' if line.percent(OURS) < line.target else ''}"
        figures = [f"{line.copy_rate:,.0f}", f"{line.microseconds[OURS]:.1f}", target]
        rows.append(
            [f"`{line.op}`", line.call, line.shape, *figures, *(cell(line, name) for name in COLUMNS)]
        )
    return f"{results['device']}; {software}.\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def plot(results: dict[str, Any]) -> str:
    """A bar for each of our kernels, with a dot for each peer."""
    lines = lines_of(results)
    most = max(100, *(line.percent(name) for line in lines for name in line.microseconds))
    left, top, width, step = 390, 62, 500, 19
    bottom = top + step * len(lines)
    size = {
        "viewBox": f"0 0 {left + width + 20} {bottom + 28}",
        "font-family": "sans-serif",
        "font-size": "12",
    }
    svg = ElementTree.Element("svg", size, xmlns="http://www.w3.org/2000/svg")

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        spelled = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(svg, tag, spelled).text = text

    def x_of(percent: float) -> int:
        return left + round(width * percent / most)

    def mark(name: str, x: int, y: int, start: int) -> None:
        if name == OURS:
            add("rect", x=start, y=y - 7, width=x - start, height=14, fill=COLOURS[name])
        else:
            add("circle", cx=x, cy=y, r=4.5, fill=COLOURS[name], stroke="white")

    add("rect", width="100%", height="100%", fill="white")
    add("text", f"Speed in percent of a device copy, {results['device']}", x=left, y=20, font_weight="bold")
    x = left + 14
    for name in COLOURS:
        mark(name, x if name == OURS else x - 4, 40, x - 14)
        add("text", name, x=x + 5, y=44)
        x += 7 * len(name) + 34
    for percent in range(0, int(most) + 1, 25):
        add("path", d=f"M{x_of(percent)} {top}V{bottom}", stroke="#dddddd")
        add(
            "text",
            "100 (copy)" if percent == 100 else str(percent),
            x=x_of(percent),
            y=bottom + 16,
            text_anchor="middle",
        )
    for index, line in enumerate(lines):
        y = top + step * index + step // 2
        add("text", f"{line.op} {line.call}", x=8, y=y + 4)
        add("text", line.shape, x=left - 8, y=y + 4, text_anchor="end", fill="#555555")
        for name in COLOURS:
            if name in line.microseconds:
                mark(name, x_of(line.percent(name)), y, left)
    add("path", d=f"M{x_of(100)} {top}V{bottom}", stroke="black", stroke_dasharray="3 3")
    ElementTree.indent(svg, "")
    return ElementTree.tostring(svg, "unicode") + "\n"


def write_atomically(path: Path, text: str) -> None:
    unfinished = path.with_name(path.name + ".part")
    unfinished.write_text(text, "utf-8")
    unfinished.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("page", type=Path, help="its table is replaced; the plot gets its name, with .svg")
    options = parser.parse_args()
    try:
        results, page = json.loads(options.json.read_text()), options.page.read_text("utf-8")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not isinstance(results, dict) or results.get("format") != "lastbit-peers" or not results["rows"]:
        parser.error(f"{options.json} holds no rows from bench.measure")
    if not TABLE.search(page):
        parser.error(
            f"{options.page} needs the lines <!-- bench.report --> and <!-- end --> around its table"
        )
    write_atomically(options.page, TABLE.sub(lambda _: table(results), page))
    write_atomically(options.page.with_suffix(".svg"), plot(results))


if __name__ == "__main__":
    main()
