"""Turns the JSON of bench.measure into the tables of a Markdown page, and an SVG plot beside that page."""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

OURS = "lastbit"
PLAIN_LAUNCH = "no early start"  # Ours, launched as the peers and the copy are.
EXACT = "exact"  # Ours, with math=exact on a row that has math=fast.
# Okabe and Ito's colours, and Tol's, which colour-blind readers can tell apart.
COLOURS = {
    OURS: "#9ccbea",
    "eager": "#000000",
    "torch.compile": "#d55e00",
    "Triton": "#009e73",
    "torchao": "#cc79a7",
    "Liger": "#e69f00",
    "vLLM": "#0072b2",
    "SGLang": "#882255",
    "FlashInfer": "#999933",
    "QuACK": "#332288",
}
PEERS = list(COLOURS)[1:]
TABLE = re.compile(r"(?<=<!-- bench.report -->\n).*(?=<!-- end -->)", re.DOTALL)


@dataclass
class Line:
    op: str
    call: str
    shape: str
    target: int
    copy_rate: float  # GB/s
    microseconds: dict[str, float]
    failed: set[str]
    serving: bool

    def percent(self, name: str) -> float:
        return 100 * self.microseconds["copy"] / self.microseconds[name]

    def lead(self) -> float:
        """Over the best peer, in points."""
        peers = [self.percent(name) for name in PEERS if name in self.microseconds]
        return self.percent(OURS) - max(peers, default=0)


def lines_of(results: dict[str, Any]) -> list[Line]:
    return [
        Line(
            row["op"],
            row["call"],
            "x".join(map(str, row["shape"])),
            row["target"],
            row["bytes"] / row["microseconds"]["copy"] / 1e3,
            row["microseconds"],
            set(row["failures"]),
            row.get("serving", False),
        )
        for row in results["rows"]
    ]


def cell(line: Line, name: str) -> str:
    if name not in line.microseconds:
        return "failed" if name in line.failed else ""
    fastest = min(taken for other, taken in line.microseconds.items() if other in COLOURS)
    figure = f"{line.percent(name):.1f}"
    return f"**{figure}**" if name in COLOURS and line.microseconds[name] == fastest else figure


def markdown(rows: list[list[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(rows[0]) - text_columns)
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], rule, *rows[1:]])


def drawn_table(drawn: dict[str, Any]) -> str:
    rows = [["op", "slow with", "calls", "median", "tenth percentile", "least"]]
    for one in drawn["summary"]:
        name = "**all**" if one["op"] == "all" else f"`{one['op']}`"
        kind = next((kind["trait"] for kind in one["slow_kinds"]), "")
        figures = (f"{one[key]:.1f}" for key in ("median", "tenth_percentile", "least"))
        rows.append([name, kind, str(one["calls"]), *figures])
    slowest = min(drawn["rows"], key=lambda row: row["percent_of_copy"])
    return f"{markdown(rows, 2)}\nThe seed was {drawn['seed']}. The slowest call was `{slowest['call']}`.\n"


def peers_table(lines: list[Line]) -> str:
    tried = {name for line in lines for name in (*line.microseconds, *line.failed)}
    names = [name for name in (OURS, PLAIN_LAUNCH, EXACT, *PEERS) if name in tried]
    has_targets = any(line.target for line in lines)
    heads = ["copy, GB/s", "lastbit, µs", "target"] if has_targets else ["lastbit, µs"]
    rows = [["op", "call", "shape", *heads, *names]]
    for line in lines:
        taken = line.microseconds[OURS]
        target = f"{line.target}{' (missed)' if line.percent(OURS) < line.target else ''}"
        figures = [f"{line.copy_rate:,.0f}", f"{taken:.1f}", target] if has_targets else [f"{taken:#.4g}"]
        rows.append([f"`{line.op}`", line.call, line.shape, *figures, *(cell(line, name) for name in names)])
    losses = [-line.lead() for line in lines if line.lead() < 0]
    verdict = f"A peer is ahead on {len(losses)} of these {len(lines)} rows"
    return f"{markdown(rows, 3)}\n{verdict}{f', by at most {max(losses):.1f} points' if losses else ''}.\n"


def tables(results: dict[str, Any]) -> str:
    software = ", ".join(f"{name} {version}" for name, version in results["software"].items())
    parts = [f"{results['device']}; {software}.\n"]
    if results.get("drawn"):
        parts += ["## Drawn calls\n", drawn_table(results["drawn"])]
    for heading, serving in ("## Beside serving engines\n", True), ("## Beside training libraries\n", False):
        if lines := [line for line in lines_of(results) if line.serving == serving]:
            parts += [heading, peers_table(lines)]
    return "\n".join(parts)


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
    x = 22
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
    parser.add_argument("page", type=Path, help="its tables are replaced; the plot gets its name, with .svg")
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
    write_atomically(options.page, TABLE.sub(lambda _: tables(results), page))
    write_atomically(options.page.with_suffix(".svg"), plot(results))


if __name__ == "__main__":
    main()
