"""Streams, graphs, varying results and the large tier, as far as they can be shown with no GPU."""

import json
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, read_json

QUEUE = ["--plugin", BUILD / "plugins/queued_device.so", "--backend"]
CAST = ["check", "cast", "to=f32", "--cases", 60, "--json", "r.json", *QUEUE]
SOFTMAX = ["check", "softmax", "--values", "moderate", "--cases", 40, "--json", "r.json"]
SOFTMAX += ["--plugin", BUILD / "plugins/varying_softmax.so", "--backend"]


def replayed_findings():
    findings = read_json("r.json")["findings"]
    assert findings
    for finding in findings:
        again = subprocess.run(finding["replay"], shell=True, capture_output=True, text=True, check=False)
        assert again.returncode == 1
        assert finding["headline"] in again.stdout
    return findings


def write_cast(rows, cols, **more):
    params = {"rows": rows, "cols": cols, "to": "f32"}
    tensors = {"x": {"data": [f"3f800000*{rows * cols}"]}}
    case = {"format": "lastbit-case", "version": 1, "op": "cast", "params": params, "tensors": tensors}
    Path("case.json").write_text(json.dumps(case | more))


@pytest.mark.parametrize("subject", ["correct", "correct-in-abi-1.0"])
def test_a_correct_plugin_passes_late_inputs_and_graphs(lastbit, subject):
    output = lastbit(*CAST, subject).stdout
    assert "behind late inputs" in output
    assert "captured in a graph" in output


@pytest.mark.parametrize(
    ("subject", "kind", "headline"),
    [
        ("ignores-the-stream", "stream", "does not keep to its stream"),
        ("ignores-the-stream-in-abi-1.0", "stream", "does not keep to its stream"),
        ("starts-early-and-never-waits", "stream", "does not keep to its stream"),
        ("synchronizes", "graph", "cannot be captured"),
        ("resets-on-the-host", "graph", "replays wrongly"),
    ],
)
def test_a_wrong_launch_is_one_finding(lastbit, subject, kind, headline):
    lastbit(*CAST, subject, status=1)
    (finding,) = replayed_findings()
    assert finding["kind"] == kind
    assert headline in finding["headline"]
    params = read_json(finding["case"])["params"]
    assert params["rows"] * params["cols"] <= 1


@pytest.mark.parametrize(
    ("subject", "kind"), [("crashes-on-one-row", "crash"), ("faults-on-one-row", "fault")]
)
def test_calls_that_queue_behind_a_ruinous_one_are_not_blamed(lastbit, subject, kind):
    def counts(jobs):
        lastbit(*CAST, subject, "rows=1..6", "cols=1..64", "--no-shrink", "--jobs", jobs, status=1)
        assert [finding["kind"] for finding in read_json("r.json")["findings"]] == [kind]
        (run,) = read_json("r.json")["runs"]
        return run["passed"], run["failed"]

    passed, failed = counts(1)
    assert passed > failed > 1
    assert counts(8) == (passed, failed)


def test_a_plugin_may_decline_graphs_and_the_report_says_so(lastbit):
    assert "without graph capture" in lastbit(*CAST, "synchronizes-and-says-so").stdout


def test_a_case_that_fills_the_device_is_repeated(lastbit):
    write_cast(2048, 1024)
    lastbit("replay", "case.json", *QUEUE, "rarely-wrong")
    write_cast(2048, 1024, thread_order=3)
    assert (
        "4 calls before this one" in lastbit("replay", "case.json", *QUEUE, "rarely-wrong", status=1).stdout
    )


def test_results_may_vary_unless_the_subject_promises_otherwise(lastbit):
    assert "also computed alone" in lastbit(*SOFTMAX, "steady").stdout
    assert "other bits when repeated" in lastbit(*SOFTMAX, "by-call").stdout
    lastbit(*SOFTMAX, "by-batch")


@pytest.mark.parametrize(
    ("subject", "headline", "lines"),
    [
        ("by-call-but-promises", "varies between repeats", range(1, 2)),
        ("by-batch-but-promises", "varies with the number of rows", range(9, 17)),
    ],
)
def test_a_broken_promise_is_a_finding(lastbit, subject, headline, lines):
    lastbit(*SOFTMAX, subject, status=1)
    for finding in replayed_findings():
        assert finding["kind"] == "varies"
        assert headline in finding["headline"]
        params = read_json(finding["case"])["params"]
        assert params["batch"] * params["rows"] in lines


def test_our_kernels_pass_huge_pitches(lastbit):
    output = lastbit("check", "--large", "--backend", "emu", "--cases", 24).stdout
    assert "with huge pitches" in output
    assert "Not run: over 2^31 elements on emu" in output


def test_too_little_memory_is_not_a_pass(lastbit):
    output = lastbit(*CAST, "correct", "--large", status=2).stdout
    assert "too little memory" in output
    statuses = [run["status"] for run in read_json("r.json")["runs"]]
    assert statuses == ["not-run", "not-run", "not-run", "passed"]


@pytest.mark.parametrize("limit", [["--layouts", "contiguous"], ["rows=1"], ["--backend", "ref"]])
def test_a_tier_with_no_case_is_not_a_pass(lastbit, limit):
    assert "NOT RUN cast" in lastbit("check", "cast", "--large", *limit, status=2).stdout


def test_a_stretched_case_is_judged_at_its_far_end(lastbit):
    write_cast(2, 3, stretch={"extent": "rows", "gaps": [[1, 100_000]]})
    lastbit("replay", "case.json", *QUEUE, "correct")
    write_cast(2, 3, stretch={"extent": "rows", "gaps": [[1, 1 << 32]]})
    assert "needs a device" in lastbit("replay", "case.json", "--backend", "emu", status=2).stdout


@pytest.mark.parametrize(
    ("extent", "gaps", "words"),
    [
        ("cols", [[1, 2]], "cols in steps of 2"),
        ("rows", [[1, 1], [0, 1]], "rising order"),
        ("rows", [[2, 1]], "inside an extent"),
        ("to", [[0, 1]], "rows in steps of 1"),
        ("rows", [[0]], "[BEFORE, LENGTH]"),
        ("rows", [[0, 1 << 48]], "over 2^48 elements"),
    ],
)
def test_a_bad_stretch_is_refused(lastbit, extent, gaps, words):
    write_cast(2, 3, stretch={"extent": extent, "gaps": gaps})
    assert words in lastbit("replay", "case.json", status=2).stderr


def test_an_omitted_output_is_reported_as_not_judged(lastbit):
    assert "left them out: lse" in lastbit(*SOFTMAX, "without-lse").stdout
    assert read_json("r.json")["runs"][0]["outputs_not_judged"] == ["lse"]
