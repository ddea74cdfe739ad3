"""`lastbit bench`, and the table and plot that bench.report makes."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import BUILD, ROOT, read_json
from test_gpu import pytestmark as needs_a_gpu

PAGE = "before\n<!-- bench.report -->\nold\n<!-- end -->\nafter\n"


@needs_a_gpu
def test_a_plugin_is_timed_and_judged(lastbit):
    plugin = ["--plugin", BUILD / "plugins/on_gpu.so", "--backend", "correct"]
    lastbit("bench", "cast", "to=f32", "rows=512", "cols=256,4096", *plugin, "--json", "times.json")
    times = read_json("times.json")
    assert times["subject"] == "correct"
    assert [(row["bytes"], row["correct"]) for row in times["rows"]] == [(2**20, True), (2**24, True)]


def row(shape, averaged=False, failures=(), **microseconds):
    return {
        "op": "transpose",
        "call": "small" if averaged else "<bytes>",
        "shape": shape,
        "target": 90,
        "averaged": averaged,
        "bytes": 40_000,
        "microseconds": {"copy": 10, **microseconds},
        "failures": dict.fromkeys(failures, "why"),
    }


def results_of(*rows):
    return {"format": "lastbit-peers", "device": "a card", "software": {"torch": "2"}, "rows": rows}


def report(folder, results, page):
    paths = [folder / "results.json", folder / "page.md"]
    paths[0].write_text(json.dumps(results))
    paths[1].write_text(page)
    command = [sys.executable, "-m", "bench.report", *paths]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_the_report_shows_means_misses_and_failures(tmp_path):
    results = results_of(
        row([8, 4], lastbit=10.5, eager=40, failures=["Triton"], **{"no early start": 10.4}),
        row([9, 4], lastbit=11.12, Triton=10),
        row([1, 1], averaged=True, lastbit=5, eager=10, Liger=10),
        row([1, 2], averaged=True, lastbit=20, eager=40, failures=["Liger"]),
    )
    assert report(tmp_path, results, PAGE).returncode == 0
    lines = (tmp_path / "page.md").read_text().splitlines()
    assert lines[:3] == ["before", "<!-- bench.report -->", "a card; torch 2."]
    assert lines[6:] == [
        "| `transpose` | <bytes> | 8x4 | 4 | 10.5 | 90 | **95.2** | 96.2 | 25.0 |  | failed |  |  |",
        "| `transpose` | <bytes> | 9x4 | 4 | 11.1 | 90 (missed) | 89.9 |  |  |  | **100.0** |  |  |",
        "| `transpose` | small | mean of 2 | 4 | 10.0 | 90 | **100.0** |  | 50.0 |  |  |  | failed |",
        "<!-- end -->",
        "after",
    ]
    assert "transpose <bytes>" in [
        element.text for element in ElementTree.parse(tmp_path / "page.svg").iter()
    ]


@pytest.mark.parametrize(
    ("results", "page", "message"),
    [
        (results_of(), PAGE, "holds no rows"),
        ({"format": "lastbit-bench"}, PAGE, "holds no rows"),
        (results_of(row([1, 1], lastbit=1)), "no markers\n", "needs the lines"),
    ],
)
def test_bad_input_leaves_the_page_alone(tmp_path, results, page, message):
    result = report(tmp_path, results, page)
    assert result.returncode == 2
    assert message in result.stderr
    assert Path(tmp_path / "page.md").read_text() == page
