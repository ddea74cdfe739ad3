"""A verdict is always shown, a user's file is never lost, and a pass is of the kernel that was meant."""

import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from conftest import BUILD, LASTBIT, ROOT, read_json

PLUGIN = ["--plugin", BUILD / "plugins/misbehaving.so", "--backend"]
CHECK = ["check", "cast", "to=f32", "--cases", "20", *PLUGIN]


def test_a_finding_that_cannot_be_saved_is_shown_and_reported(lastbit):
    Path("taken").write_text("a file")
    result = lastbit(*CHECK, "does-nothing", "--findings", "taken/below", "--junit", "report.xml", status=1)
    assert "part of y is never written" in result.stdout
    assert "not saved cannot create the folder taken/below" in result.stdout
    assert len(ET.parse("report.xml").findall(".//failure")) == 1


def test_a_report_that_cannot_be_written_costs_no_other(lastbit):
    result = lastbit(*CHECK, "does-nothing", "--json", "/dev/full", "--junit", "report.xml", status=1)
    assert "cannot write /dev/full" in result.stderr
    assert len(ET.parse("report.xml").findall(".//failure")) == 1
    lastbit(*CHECK, "chatters", "--json", "/dev/full", status=2)


@pytest.mark.parametrize(
    ("subject", "status", "word"), [("does-nothing", 1, "finding"), ("hangs", 2, "passed")]
)
def test_a_closed_pipe_loses_no_report(lastbit, subject, status, word):
    reader, writer = os.pipe()
    os.close(reader)
    command = [LASTBIT, *CHECK, subject, "cols=8", "--json", "report.json"]
    assert subprocess.run(command, stdout=writer, stderr=subprocess.DEVNULL, check=False).returncode == status
    os.close(writer)
    assert read_json("report.json")["status"] == word


def test_failures_past_those_that_are_shrunk_are_counted(lastbit):
    widths = ["rows=1", "cols=1..26", "--cases", 300, "--no-shrink"]
    result = lastbit(
        "check", "cast", "to=f32", *widths, *PLUGIN, "fails-in-many-ways", "--json", "r", status=1
    )
    (left_out,) = re.findall(r"not shown, .*: (\d+) more cases in which the kernel fails", result.stdout)
    more = sum(int(count) for count in re.findall(r"and (\d+) more; not shrunk", result.stdout))
    assert int(left_out) + more + len(read_json("r")["findings"]) == 300


def test_check_keeps_a_case_that_was_edited(lastbit):
    lastbit(*CHECK, "does-nothing", status=1)
    (path,) = Path("lastbit-findings").iterdir()
    marked = json.dumps(read_json(path) | {"known_failure": {"reason": "by design"}})
    for contents in (marked, "half an edit"):
        path.write_text(contents)
        lastbit(*CHECK, "does-nothing", "--json", "report.json", status=1)
        assert path.read_text() == contents
        assert read_json(read_json("report.json")["findings"][0]["case"])["op"] == "cast"


def test_shrink_keeps_the_case_that_it_is_given(lastbit):
    lastbit(*CHECK, "does-nothing", "--no-shrink", status=1)
    (given,) = Path("lastbit-findings").iterdir()
    before = given.read_text()
    lastbit("shrink", given, *PLUGIN, "does-nothing", status=1)
    assert given.read_text() == before
    assert len(os.listdir("lastbit-findings")) == 2


@pytest.mark.parametrize("source", ["the Python function f: case 1", "the plugin a.so, as emu: case 1"])
def test_a_case_of_another_kernel_is_not_replayed_on_ours_unasked(lastbit, source):
    case = read_json(next((ROOT / "corpus/cast").glob("*.json")))
    Path("case.json").write_text(json.dumps(case | {"source": source}))
    for command in ("replay", "shrink"):
        assert source.split(":")[0].split(",")[0] in lastbit(command, "case.json", status=2).stderr
    assert "Not run: the kernel in which" in lastbit("replay", "case.json", "--backend", "emu").stdout


def test_replay_follows_links_and_passes_over_reports(lastbit):
    cases = sorted((ROOT / "corpus/cast").glob("*.json"))
    for folder, case in zip(("corpus", "elsewhere"), cases, strict=False):
        os.mkdir(folder)
        shutil.copy(case, folder)
    os.symlink("../elsewhere", "corpus/linked")
    os.symlink("../corpus", "elsewhere/back")
    lastbit("check", "cast", "--backend", "emu", "--cases", 5, "--json", "corpus/report.json")
    assert "PASS: 2 cases passed" in lastbit("replay", "corpus", "--backend", "emu").stdout
    Path("corpus/other.json").write_text("{}")
    assert "other.json: it is not a saved case" in lastbit("replay", "corpus", status=2).stderr


def test_junit_names_differ_and_reports_have_a_date(lastbit):
    lastbit("sweep", "dtype=e4m3", "to=f16,bf16", "--backend", "emu", "--junit", "r.xml", "--json", "r.json")
    suite = ET.parse("r.xml").find("testsuite")
    names = [case.get("name") for case in suite.iter("testcase")]
    assert len(names) == len(set(names)) == 2
    assert suite.get("timestamp") == read_json("r.json")["date"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", suite.get("timestamp"))


def test_a_check_of_all_our_kernels_is_brief_unless_verbose(lastbit):
    check = ["check", "--backend", "emu", "--cases", 10]
    assert "elements in all" not in lastbit(*check).stdout
    assert lastbit(*check, "--verbose").stdout.count("elements in all") == len(
        list(ROOT.glob("kernels/plugin/ops/*.cpp"))
    )
    assert "  defaults  " in lastbit(*CHECK, "does-nothing", "--verbose", status=1).stdout
