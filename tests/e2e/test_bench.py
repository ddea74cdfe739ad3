"""`lastbit bench`, and the tables and plot that bench.report makes."""

import json
import re
import shlex
import statistics
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import BUILD, ROOT, read_json
from test_gpu import pytestmark as needs_a_gpu

PAGE = "before\n<!-- bench.report -->\nold\n<!-- end -->\nafter\n"
# Its clock counts bytes: a call is as fast as a copy, or a quarter as fast if a row is not aligned.
CLOCK = ["--plugin", BUILD / "plugins/timed_device.so"]
CAST = ["bench", "cast", "to=f32", *CLOCK]


def numbers_in(call):
    return {name: int(value) for name, value in re.findall(r"([\w.]+)=(\d+)\b", call)}


def test_drawn_calls_are_listed_slowest_first_with_what_they_share(lastbit):
    output = lastbit(*CAST, "--drawn", 40, "--json", "times.json").stdout
    times = read_json("times.json")
    percents = [row["percent_of_copy"] for row in times["rows"]]
    listed = [float(percent) for percent in re.findall(r"^ *([\d.]+)% ", output, re.MULTILINE)]
    assert listed == [round(percent, 1) for percent in sorted(percents)[:20]]
    slow = sum(percent < 50 for percent in percents)
    assert f"cast with rows that are not aligned to 16 bytes: {slow} calls at a median of 25%" in output
    whole = times["summary"][-1]
    assert (whole["op"], whole["calls"], whole["least"]) == ("all", 40, min(percents))
    assert (whole["median"], whole["tenth_percentile"]) == (statistics.median(percents), sorted(percents)[4])

    calls = [numbers_in(row["call"]) for row in times["rows"]]
    assert all(
        row["bytes"] == 8 * call["rows"] * call["cols"] >= 2**25
        for row, call in zip(times["rows"], calls, strict=True)
    )
    assert {name for call in calls for name in call} == {
        "rows",
        "cols",
        "x.pitch",
        "y.pitch",
        "x.offset",
        "y.offset",
    }
    assert min(call["cols"] for call in calls) <= 64 and max(call["cols"] for call in calls) > 50_000

    placed = next(row for row in times["rows"] if "pitch" in row["call"] and "offset" in row["call"])
    lastbit(*shlex.split(placed["command"])[1:], "--json", "again.json")
    assert read_json("again.json")["rows"] == [placed]


def test_saved_times_keep_the_keys_of_version_1(lastbit):
    lastbit(*CAST, "rows=8", "cols=32", "--json", "times.json")
    times = read_json("times.json")
    assert (times["format"], times["version"], times["device"]) == ("lastbit-bench", 2, "a clock")
    keys = {"op", "params", "bytes", "correct", "percent_of_copy", "gigabytes_a_second"}
    assert keys | {"microseconds", "copy_microseconds"} <= set(times["rows"][0])


@pytest.mark.parametrize("layouts", ["aligned", "contiguous"])
def test_drawn_calls_keep_to_what_was_given(lastbit, layouts):
    lastbit(
        *CAST, "cols=1000..4000:4", "--drawn", 8, "--seed", 1, "--layouts", layouts, "--json", "times.json"
    )
    rows = read_json("times.json")["rows"]
    assert all(
        1000 <= numbers_in(row["call"])["cols"] <= 4000 and row["percent_of_copy"] > 99 for row in rows
    )
    assert any("pitch" in row["call"] for row in rows) == (layouts == "aligned")


@pytest.mark.parametrize("shape", [["--drawn", 2], ["rows=8,9000", "cols=1000"]])
def test_a_wrong_result_gets_no_time(lastbit, shape):
    wrong = ["--backend", "skips-the-last-row", "--json", "times.json"]
    output = lastbit(*CAST, *shape, *wrong, status=1).stdout
    assert output.count("WRONG: wrong value in y") == 2
    assert "%" not in output
    assert [(row["correct"], row["microseconds"]) for row in read_json("times.json")["rows"]] == [
        (False, None)
    ] * 2


@pytest.mark.parametrize("shape", ["rows=2000 cols=1500", "rows=700 cols=3000 x.pitch=3003 y.offset=1"])
def test_a_sample_that_cuts_across_rows_is_judged(lastbit, shape):
    call = ["bench", "transpose", *shape.split(), *CLOCK]
    assert "matches the reference" in lastbit(*call).stdout
    assert (
        "all zero bits but the case's" in lastbit(*call, "--backend", "skips-the-last-row", status=1).stdout
    )


@pytest.mark.parametrize(
    ("call", "moved"),
    [
        ("softmax rows=64 cols=64 dtype=bf16", 2 * 64 * 64 + 2 * 64 * 64 + 4 * 64),
        ("softmax rows=64 cols=64 dtype=bf16 causal=1", 64 * 65 + 2 * 64 * 64 + 4 * 64),
        ("dynamic_quantize rows=512 cols=1024", (4 + 1) * 2**19 + 4 * 512),
        ("dynamic_quantize rows=512 cols=1024 group_rows=0", (2 * 4 + 1) * 2**19 + 4),
        ("mx_dequantize rows=1 cols=64 scale_layout=padded", 64 + 2 + 4 * 64),
    ],
)
def test_only_bytes_that_must_move_are_counted(lastbit, call, moved):
    lastbit("bench", *call.split(), *CLOCK, "--backend", "does-nothing", "--json", "times.json", status=1)
    assert read_json("times.json")["rows"][0]["bytes"] == moved


@pytest.mark.parametrize(("subject", "status"), [("refuses-misaligned", 0), ("fails-on-misaligned", 2)])
def test_calls_that_did_not_run_are_counted(lastbit, subject, status):
    output = lastbit(*CAST, "--drawn", 8, "--backend", subject, "--json", "times.json", status=status).stdout
    assert f"it refused {8 - len(read_json('times.json')['rows'])} calls, such as" in output


def test_a_fault_names_its_call_and_keeps_the_earlier_times(lastbit):
    failing = ["--backend", "faults-on-misaligned", "--json", "times.json"]
    assert (
        "on cast rows=8 cols=33 to=f32" in lastbit(*CAST, "rows=8", "cols=32,33", *failing, status=2).stderr
    )
    assert [row["call"] for row in read_json("times.json")["rows"]] == ["cast rows=8 cols=32 to=f32"]


def test_a_file_of_calls_is_timed_on_each_plugin(lastbit):
    Path("calls").write_text(
        "# Two rows.\ncast rows=8 cols=32,33 x.pitch=36 y.pitch=40\n\ncast rows=8 cols=32 y.offset=1\n"
    )
    lastbit("bench", "to=f32", "--calls", "calls", *CLOCK, "--beside", CLOCK[1], "--json", "times.json")
    assert [round(row["percent_of_copy"]) for row in read_json("times.json")["rows"]] == [100] * 4 + [25] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cast rows=8 cols=8 x.pitch=7", "less than a row of x"),
        ("cast rows=8 cols=8 q.offset=1", "names no tensor"),
        ("cast rows=8 cols=8 --drawn 1", "no call of 32 MiB"),
        ("cast rows=8", "needs a shape"),
        ("softmax --drawn 1", "does not implement softmax"),
        ("--calls missing", "cannot read missing"),
    ],
)
def test_a_call_that_cannot_be_timed_is_named(lastbit, arguments, message):
    assert message in lastbit("bench", *arguments.split(), *CLOCK, status=2).stderr


@needs_a_gpu
def test_a_plugin_is_timed_and_judged(lastbit):
    plugin = ["--plugin", BUILD / "plugins/on_gpu.so", "--backend", "correct"]
    lastbit("bench", "cast", "to=f32", "rows=512", "cols=256,4096", *plugin, "--json", "times.json")
    times = read_json("times.json")
    assert times["subject"] == "correct"
    assert [(row["bytes"], row["correct"]) for row in times["rows"]] == [(2**20, True), (2**24, True)]


def row(shape, serving=False, failures=(), **microseconds):
    return {
        "op": "transpose",
        "call": "<bytes>",
        "shape": shape,
        "target": 0 if serving else 90,
        "serving": serving,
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


def test_the_report_shows_drawn_calls_misses_and_failures(lastbit, tmp_path):
    lastbit(*CAST, "cols=4096,4097", "--layouts", "contiguous", "--drawn", 7, "--json", "drawn.json")
    results = results_of(
        row([1, 1], serving=True, lastbit=5, exact=8, vLLM=20),
        row([8, 4], lastbit=10.5, eager=40, failures=["Triton"], **{"no early start": 10.4}),
        row([9, 4], lastbit=11.12, Triton=10),
    )
    drawn = read_json("drawn.json")
    assert report(tmp_path, results | {"drawn": drawn}, PAGE).returncode == 0
    lines = (tmp_path / "page.md").read_text().splitlines()
    assert lines[:3] + lines[-2:] == [
        "before",
        "<!-- bench.report -->",
        "a card; torch 2.",
        "<!-- end -->",
        "after",
    ]
    assert [line for line in lines if line.startswith(("| `", "A peer"))] == [
        "| `cast` | a width that 16 does not divide | 7 | {median:.1f} | 25.0 | 25.0 |".format(
            **drawn["summary"][0]
        ),
        "| `transpose` | <bytes> | 1x1 | 5.000 | **200.0** | 125.0 | 50.0 |",
        "A peer is ahead on 0 of these 1 rows.",
        "| `transpose` | <bytes> | 8x4 | 4 | 10.5 | 90 | **95.2** | 96.2 | 25.0 | failed |",
        "| `transpose` | <bytes> | 9x4 | 4 | 11.1 | 90 (missed) | 89.9 |  |  | **100.0** |",
        "A peer is ahead on 1 of these 2 rows, by at most 10.1 points.",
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
