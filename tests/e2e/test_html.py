"""The page that --html writes."""

import json
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, read_json

MISBEHAVING = BUILD / "plugins/misbehaving.so"
COPY = ["cast", "to=f32", "--plugin", MISBEHAVING, "--jobs", 1, "--backend"]
HTML = ["--html", "page.html"]
MARKUP = "<img src=x onerror=\"alert('&amp;')\"><script>]]>--></style>"
CASE = {
    "format": "lastbit-case",
    "version": 1,
    "op": "cast",
    "params": {"rows": 1, "cols": 1, "to": "f32"},
    "tensors": {"x": {"data": ["3f800000"]}},
}


def page():
    """It is well-formed XML too, and so strict a parser notices a stray tag."""
    return ET.parse("page.html").getroot()


def text_of(element):
    return "".join(element.itertext())


def maps():
    return {figure.findtext("figcaption/b"): figure for figure in page().iterfind(".//figure[@class='map']")}


def cells(figure):
    """The style of each cell that is drawn as wrong."""
    return {
        (int(down), across): path.get("class")
        for path in figure.iterfind("svg/g/path")
        for start, down, end in re.findall(r"M(\d+) (\d+)H(\d+)", path.get("d"))
        for across in range(int(start), int(end))
    }


def boundaries(figure):
    """The rows and columns, in cells, before which a block starts."""
    width, height = map(int, re.findall(r"\d+", figure.find("svg/g").get("transform")))
    path = figure.find("svg/path[@class='blocks']").get("d")
    lines = {r"M0 (\d+)h": height, r"M(\d+) 0v": width}
    return [[int(at) / pixels for at in re.findall(line, path)] for line, pixels in lines.items()]


def heat(part, name):
    """What each cell of a heat map says, by its label."""
    rows = page().iterfind(f".//figure[@class='{part}']/div")
    (row,) = (row for row in rows if row.findtext("span") == name)
    return {cell.text: cell.get("title") for cell in row.iter("i")}


def judge_dump(lastbit, op, x, got):
    np.save("x.npy", x)
    np.save("got.npy", got)
    lastbit("check", *op.split(), "--input", "x.npy", "--got", "got.npy", *HTML, status=1)


def test_the_map_has_each_wrong_element_and_how_it_is_wrong(lastbit):
    x = np.ones((5, 40), np.float32)
    y = x.copy()
    y[1, 7], y[2, 8:10], y[4, 39] = np.nextafter(np.float32(1), 2), 3, np.nan
    judge_dump(lastbit, "cast", x, y)
    whole = maps()["As first seen"]
    assert cells(whole) == {(1, 7): "o", (2, 8): "f", (2, 9): "f", (4, 39): "n"}
    assert "y, 5x40: 4 of 200 wrong" in text_of(whole)
    assert len(cells(maps()["Shrunk"])) < 4


def test_a_large_map_is_binned_and_loses_no_lone_element(lastbit):
    x = np.ones((300, 1025), np.float32)
    y = x.copy()
    y[150, 500] = y[-4:, -1] = 3
    judge_dump(lastbit, "cast", x, y)
    whole = maps()["As first seen"]
    assert "A cell is 4x8 elements" in text_of(whole)
    assert cells(whole) == {(37, 62): "f some", (74, 128): "f"}


@pytest.mark.parametrize(
    ("op", "code", "lines"),
    [
        ("mx_quantize axis=rows", 0x78, [[], [32, 64]]),
        ("mx_quantize axis=cols", 0x78, [[32], []]),
        ("dynamic_quantize to=e4m3 group_rows=16 group=24", 0x7E, [[16, 32], [24, 48]]),
    ],
)
def test_the_lines_are_the_ops_blocks(lastbit, op, code, lines):
    q = np.full((40, 70), code, np.uint8)
    q[3, 33] = 0
    judge_dump(lastbit, op, np.ones(q.shape, np.float32), q)
    assert boundaries(list(maps().values())[-1]) == lines


@pytest.mark.parametrize(
    ("to", "got", "fields", "expected", "actual"),
    [
        ("e4m3", np.uint8([0xB9]), "sign exponent mantissa", "0 0111 000", "1 0111 001"),
        ("f16", np.float16([2]), "sign exponent mantissa", "0 01111 0000000000", "0 10000 0000000000"),
        ("e2m3", np.uint8([0x09]), "spare sign exponent mantissa", "00 0 01 000", "00 0 01 001"),
        ("e8m0", np.uint8([0x80]), "exponent", "01111111", "10000000"),
    ],
)
def test_the_bits_are_shown_by_field(lastbit, to, got, fields, expected, actual):
    judge_dump(lastbit, f"cast to={to}", np.float32([1]), got)
    names, *rows = page().find(".//table[@class='bits']")
    assert [name.text for name in names.iter("th")] == fields.split()
    assert [" ".join(map(text_of, row[1:-1])) for row in rows] == [expected, actual]
    assert len(rows[1].findall("td/b")) == sum(map(str.__ne__, expected, actual))


def test_the_heat_maps_count_the_cases_and_those_that_failed(lastbit):
    shapes = ["rows=2", "cols=4,135", "--layouts", "contiguous", "--cases", 20]
    lastbit("check", *COPY, "exits", *shapes, *HTML, "--json", "report.json", status=1)
    (run,) = read_json("report.json")["runs"]
    tails = heat("tails", "cols")
    assert (tails.pop("4"), tails.pop("7")) == (
        f"{run['passed']} cases",
        "{0} cases, {0} failed".format(run["failed"]),
    )
    assert list(tails.values()) == ["0 cases"] * 126
    assert heat("offsets", "y") == dict.fromkeys(["4", "8", "12"], "0 cases") | {
        "0": f"20 cases, {run['failed']} failed"
    }


@pytest.mark.parametrize(
    ("arguments", "status", "tone", "words"),
    [
        ([*COPY, "chatters"], 0, "good", "PASS"),
        (["cast", "--backend", "ref"], 0, "partial", "PASS, but not everything ran"),
        (
            [*COPY, "refuses-most", "cols=1"],
            2,
            "partial",
            "NOT RUN: most cases were refused",
        ),
        ([*COPY, "does-nothing"], 1, "bad", "FAIL"),
    ],
)
def test_only_a_whole_pass_is_green(lastbit, arguments, status, tone, words):
    lastbit("check", *arguments, "--cases", 5, *HTML, "--json", "report.json", status=status)
    header = page().find("body/header")
    assert (header.get("class"), text_of(header.find("h1"))) == (tone, words)
    skipped = [row[1].text for row in page().iterfind(".//tr[@class='partial']") if len(row) == 2]
    assert skipped == read_json("report.json")["not_run"]


def test_a_known_failure_is_not_green(lastbit):
    Path("case.json").write_text(json.dumps(CASE | {"known_failure": {"reason": "not written yet"}}))
    lastbit("replay", "case.json", "--plugin", MISBEHAVING, "--backend", "does-nothing", *HTML)
    assert text_of(page().find("body/header[@class='partial']/h1")) == "PASS, with known failures"


def write_page_with_markup(lastbit, folder):
    """Replays a case whose note, path, plugin and message all hold markup."""
    plugin = Path(shutil.copy(MISBEHAVING, "<u>'.so")).resolve()
    Path(folder).mkdir(parents=True)
    Path(folder, "case.json").write_text(json.dumps(CASE | {"note": MARKUP}))
    subject = ["--plugin", plugin, "--backend", "fails-with-markup"]
    lastbit("replay", folder, *subject, *HTML, "--junit", "report.xml", status=1)


@pytest.mark.parametrize("folder", [f"it's $(touch oops) {MARKUP}", "a\tb\nc %s \\n ' \udcff"])
def test_text_stays_text_and_the_replay_command_runs(lastbit, folder):
    write_page_with_markup(lastbit, folder)
    junit = ET.parse("report.xml").getroot()
    for document in (page(), junit):
        assert all(words in text_of(document) for words in (MARKUP, "<u>'.so", '<b>&"\\x1b[31m\\xff'))
    assert not {"script", "img", "link"} & {element.tag for element in page().iter()}
    assert not re.search(r"url\(|@import|href=\"[^#]", Path("page.html").read_text())

    command = page().findtext(".//pre[@class='replay']")
    assert command in text_of(junit)
    replayed = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert (replayed.returncode, MARKUP in replayed.stdout) == (1, True), replayed.stderr
    assert not Path("oops").exists()


def test_an_unwritable_page_is_refused_before_the_run(lastbit):
    result = lastbit("check", "cast", "--html", "missing/page.html", status=2)
    assert "missing/page.html" in result.stderr and result.stdout == ""


def test_maps_outlive_a_merge_and_a_later_run(lastbit):
    fuzz = [
        "fuzz",
        *COPY,
        "does-nothing",
        "rows=1..40",
        "cols=1..90",
        "--seed",
        0,
        "--corpus",
        "shard",
        *HTML,
    ]
    lastbit(*fuzz, "--cases", 3, status=1)
    drawn = {title: cells(figure) for title, figure in maps().items()}
    assert drawn["Shrunk"] == {(0, 0): "u"} and len(drawn["As first seen"]) > 1
    for command in (["merge", "shard", *HTML], [*fuzz, "--cases", 0]):
        lastbit(*command, status=1)
        assert all(cells(maps()[title]) == drawn[title] for title in ("Shrunk", "As first seen"))
        assert "failed" in " ".join(heat("tails", "cols").values())

    (path,) = Path("shard/findings").glob("*.finding")
    record = read_json(path)
    record["maps"]["first"]["cells"][0] += "U"
    path.write_text(json.dumps(record))
    assert "maps.first.cells must be a picture of" in lastbit("merge", "shard", status=2).stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
@pytest.mark.parametrize("dark", [False, True])
def test_in_a_browser(lastbit, dark):
    write_page_with_markup(lastbit, MARKUP)
    browser = ["chromium", "--headless", "--no-sandbox", "--user-data-dir=profile"]
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    scheme = f"--blink-settings=preferredColorScheme={int(not dark)}"
    options = [*offline, scheme, "--dump-dom", "--screenshot=page.png"]
    command = [*browser, *options, Path("page.html").resolve().as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    assert "&lt;script&gt;]]&gt;" in document and not re.search("<(script|img)", document)
    # No filter changes a PNG's first pixel.
    pixels = Path("page.png").read_bytes().split(b"IDAT")[1]
    assert (zlib.decompressobj().decompress(pixels, 4)[1] < 128) == dark
