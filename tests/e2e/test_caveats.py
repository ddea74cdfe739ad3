"""A report must not read as a pass of what it did not judge."""

import json
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, read_json

REPORTS = ["--json", "report.json", "--html", "page.html"]
DOES_NOTHING = ["--plugin", BUILD / "plugins/misbehaving.so", "--backend", "does-nothing"]
BAD_SCALE = ["--input", "x.npy", "--input", "tensor_scale=0"]


def tone():
    return ET.parse("page.html").find("body/header").get("class")


@pytest.mark.parametrize("layout", ["scale_layout=plain", "scale_layout=padded"])
@pytest.mark.parametrize("subject", ["--got out.safetensors", "bad_scale=any --backend emu"])
def test_a_run_that_judges_no_element_did_not_run(lastbit, subject, layout):
    np.save("x.npy", np.ones((2, 20), np.float32))
    call = ["nvfp4_quantize", layout, *BAD_SCALE]
    lastbit("run", *call, "--backend", "ref", "--output", "out.safetensors")
    result = lastbit("check", *call, *subject.split(), *REPORTS, status=2)
    assert "try strict settings" in result.stdout and "PASS" not in result.stdout
    assert "judged no output element" in result.stderr
    assert (read_json("report.json")["status"], tone()) == ("not-run", "partial")
    lastbit("check", *call, "bad_scale=one", "math=exact", "--got", "out.safetensors")


def test_empty_tensors_and_a_saved_case_with_open_outputs_still_pass(lastbit):
    lastbit("check", "cast", "rows=0", "--backend", "emu", "--cases", 3)
    case = {
        "format": "lastbit-case",
        "version": 1,
        "op": "nvfp4_quantize",
        "params": {"rows": 1, "cols": 1, "bad_scale": "any"},
        "tensors": {"x": {"data": ["3f800000"]}, "tensor_scale": {"data": ["0"]}},
    }
    Path("case.json").write_text(json.dumps(case))
    assert "not judged: 2 of 2" in lastbit("replay", "case.json", "--backend", "emu").stdout


@pytest.mark.parametrize("command", ["replay", "shrink"])
def test_a_pass_on_our_kernels_does_not_clear_a_plugin(lastbit, command):
    lastbit("check", "cast", "to=f32", *DOES_NOTHING, "--cases", 3, *REPORTS, status=1)
    case = read_json("report.json")["findings"][0]["case"]
    assert f"Add --plugin {DOES_NOTHING[1]}" in lastbit(command, case, "--backend", "emu", *REPORTS).stdout
    assert tone() == "partial"
    assert "share that failed" not in Path("page.html").read_text()
    assert "Not run" not in lastbit(command, case, *DOES_NOTHING, status=1).stdout

    Path(case).write_text(json.dumps(read_json(case) | {"source": "the Python function f: case 1"}))
    assert "lastbit.replay(" in lastbit(command, case, "--backend", "emu").stdout


def test_a_finding_counts_the_cases_of_each_backend(lastbit):
    mutant = BUILD / "mutants/cast/grid_rounds_down.so"
    lastbit("check", "cast", "--plugin", mutant, "--cases", 20, "--jobs", 1, *REPORTS, status=1)
    report = read_json("report.json")
    (finding,) = report["findings"]
    (seen,) = (fact["text"] for fact in finding["facts"] if fact["label"] == "seen in")
    more, other = re.fullmatch(r"on emu of .*, and (\d+) more; on emu64 of .*, (\d+) cases", seen).groups()
    assert [run["failed"] for run in report["runs"]] == [int(more) + 1, int(other)]
    page = ET.parse("page.html")
    assert page.find(".//table[@class='runs']//details[@open]") is None
    assert "First wrong element of the shrunk case" in [bold.text for bold in page.iter("b")]


def fuzz(lastbit, shard, *subject):
    subject = subject or ["--plugin", BUILD / "plugins/misbehaving.so", "--backend", "chatters"]
    lastbit("fuzz", "cast", "to=f32", *subject, "--cases", 2, "--jobs", 1, "--seed", 0, "--shard", shard)


def merged(lastbit):
    lastbit("merge", "lastbit-corpus", "--corpus", "all", *REPORTS)
    return tone(), read_json("report.json")["not_run"]


def a_day_passes():
    for path in Path().glob("*/runs/*.runs"):
        log = read_json(path)
        path.write_text(json.dumps(log | {key: log[key] - 86_400_000 for key in ("started", "updated")}))


def test_merge_tells_what_the_last_night_left_out(lastbit):
    fuzz(lastbit, "2/5", "--backend", "ref")
    missing = "shards 1, 3 to 5 of 5, which did not report"
    assert merged(lastbit) == ("partial", [missing, "any kernel: ref is the reference itself"])
    assert read_json("report.json")["runs"][0]["notes"][0].startswith("shard 2/5: unguided")

    a_day_passes()
    fuzz(lastbit, "1/2")
    assert merged(lastbit) == ("partial", ["shard 2 of 2, which did not report"])
    fuzz(lastbit, "2/2")
    assert merged(lastbit) == ("good", [])

    a_day_passes()
    fuzz(lastbit, "2/2")
    assert merged(lastbit) == ("partial", ["shard 1 of 2, which did not report"])
    assert sum(run["passed"] for run in read_json("report.json")["runs"]) == 8
