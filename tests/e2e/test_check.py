"""check, replay, shrink and sweep, as a user meets them."""

import json
import os
import pty
import signal
import subprocess
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, LASTBIT, ROOT, read_json
from safetensors.numpy import save_file

MISBEHAVING = ["cast", "to=f32", "--plugin", BUILD / "plugins/misbehaving.so", "--cases", "200", "--backend"]
HANGS = BUILD / "mutants/cast/tail_store_hangs.so"


def test_a_pass_says_what_ran_and_what_did_not(lastbit):
    result = lastbit("check", "cast", "--json", "report.json", "--junit", "report.xml")
    report = read_json("report.json")
    assert (report["version"], report["status"], report["findings"]) == (1, "passed", [])
    ran = {run["backend"] for run in report["runs"]}
    left_out = {reason.split(":")[0] for reason in report["not_run"]}
    assert {"emu", "emu64"} <= ran
    assert ran | left_out == {"emu", "emu64", "cuda", "hip"}
    assert "PASS cast on emu: 1,000 cases" in result.stdout
    assert all(f"Not run: {backend}: " in result.stdout for backend in left_out)
    assert len(ET.parse("report.xml").findall(".//skipped")) == len(left_out)
    assert result.stderr == ""
    assert sorted(os.listdir()) == ["report.json", "report.xml"]


def test_the_number_of_jobs_changes_no_finding(lastbit):
    def findings(jobs):
        plugin = BUILD / "mutants/mx_quantize/tail_reads_past_the_row.so"
        lastbit(
            "check",
            "mx_quantize",
            "--plugin",
            plugin,
            "--cases",
            100,
            "--jobs",
            jobs,
            "--json",
            "r",
            status=1,
        )
        return read_json("r")["findings"]

    assert findings(1) == findings(3)


def test_a_time_budget_ends_the_run(lastbit):
    lastbit("check", "cast", "--time", "0.3", "--backend", "emu", "--json", "report.json")
    assert read_json("report.json")["runs"][0]["passed"] > 0


def test_a_correct_plugin_in_c_passes(lastbit):
    result = lastbit("check", "to=bf16", "--plugin", BUILD / "plugins/bf16_plugin.so")
    assert "PASS cast on my-bf16" in result.stdout


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        ("does-nothing", "part of y is never written"),
        ("changes-input", "x[0, 0] was overwritten"),
        ("writes-before", "1 byte before the start of y"),
        ("overruns-scratch", "it wrote past the 10 bytes that it asked for"),
        ("exits", "cols=6"),
    ],
)
def test_misbehaviour_is_a_finding(lastbit, subject, words):
    assert words in lastbit("check", *MISBEHAVING, subject, status=1).stdout


def test_one_bug_does_not_hide_another(lastbit):
    lastbit("check", *MISBEHAVING, "two-bugs", "--json", "report.json", status=1)
    report = read_json("report.json")
    assert {finding["kind"] for finding in report["findings"]} == {"crash", "wrong-value"}
    assert report["runs"][0]["passed"] + report["runs"][0]["failed"] == 200
    assert sorted(map(str, Path("lastbit-findings").iterdir())) == sorted(
        f["case"] for f in report["findings"]
    )


def test_mostly_refusals_is_not_a_pass(lastbit):
    verdict = lastbit("check", *MISBEHAVING, "refuses-most", status=2).stdout.splitlines()[-1]
    assert verdict.startswith("NOT RUN") and verdict.endswith("; 1 run judged too little to pass")
    assert (
        "Limited to: to=f32 cols=16..64:16"
        in lastbit("check", *MISBEHAVING, "refuses-most", "cols=16..64:16").stdout
    )


def test_a_kernel_that_shows_progress_has_not_hung(lastbit):
    plugin = ["--plugin", BUILD / "plugins/misbehaving.so", "--backend", "slow-but-alive"]
    lastbit("check", "cast", "to=f32", "rows=1", "cols=1", *plugin, "--cases", 1, "--timeout", 1)


def test_a_stall_that_does_not_recur_is_counted_and_is_no_finding(lastbit, tmp_path):
    (tmp_path / "stall").touch()
    assert "1 case timed out" in lastbit("check", *MISBEHAVING, "stalls-once", "--timeout", 1).stdout


def test_leaving_out_every_output_is_no_pass(lastbit):
    assert "leaves out every output" in lastbit("check", *MISBEHAVING, "omits-everything", status=2).stdout
    assert "not an output" in lastbit("check", *MISBEHAVING, "omits-an-input", status=2).stderr


def test_what_a_kernel_prints_is_not_among_the_results(lastbit):
    result = lastbit("check", *MISBEHAVING, "chatters")
    assert "chatter\n" in result.stderr
    assert "chatter\n" not in result.stdout


def test_text_stays_text(lastbit):
    folder = "it's $(touch oops) <here>"
    result = lastbit(
        "check",
        *MISBEHAVING,
        "fails-with-markup",
        "--findings",
        folder,
        "--junit",
        "r.xml",
        "--json",
        "r.json",
        status=1,
    )
    assert "\x1b" not in result.stdout
    assert '<b>&"\\x1b[31m\\xff' in ET.parse("r.xml").find(".//failure").text
    replay = read_json("r.json")["findings"][0]["replay"]
    assert subprocess.run(replay, shell=True, capture_output=True, check=False).returncode == 1
    assert not Path("oops").exists()


def test_the_corpus_passes_on_every_backend(lastbit):
    lastbit("replay", ROOT / "corpus", "--backend", "ref,emu,emu64", "--json", "report.json")
    runs = read_json("report.json")["runs"]
    cases = len(list((ROOT / "corpus").glob("*/*.json")))
    for backend in ("emu", "emu64"):
        assert sum(run["passed"] for run in runs if run["backend"] == backend) == cases > 0
    # The reference has no memory layout, so it takes no case with huge pitches.
    assert {reason for run in runs for reason in run["refusals"]} == {
        "this subject cannot be given large tensors"
    }
    assert sum(run["passed"] + run["refused"] for run in runs) == 3 * cases


def test_replay_says_when_the_reference_answers_differently(lastbit):
    case = read_json(ROOT / "corpus/cast/double-rounding-through-f16.json")
    case["tensors"]["y"]["expected"] = ["38"]
    Path("case.json").write_text(json.dumps(case))
    assert "the reference no longer gives the saved result" in lastbit("replay", "case.json", status=1).stdout


def test_shrink_makes_a_saved_case_small(lastbit):
    case = read_json(ROOT / "corpus/cast/double-rounding-through-f16.json")
    case["params"] |= {"rows": 30, "cols": 100}
    case["tensors"] = {"x": {"data": ["40000000*1500 3f880001 3f800000*1499"], "offset": 4}}
    Path("big.json").write_text(json.dumps(case))
    plugin = BUILD / "mutants/cast/rounds_twice_through_f16.so"
    result = lastbit("shrink", "big.json", "--plugin", plugin, status=1)
    assert "rows=1 cols=1 " in result.stdout
    assert "x[0, 0] = 0x3f880001 (1.0625001)" in result.stdout


def test_sweep_tries_every_input(lastbit):
    assert (
        "all 2^16 inputs"
        in lastbit("sweep", "dtype=bf16,f16", "to=e4m3,e2m1,e8m0", "--backend", "emu").stdout
    )
    plugin = BUILD / "mutants/cast/e8m0_ties_down.so"
    result = lastbit("sweep", "dtype=bf16", "to=e8m0", "round=nearest", "--plugin", plugin, status=1)
    assert "(1.5)" in result.stdout


def test_a_failing_weight_shrinks_to_one_element(lastbit):
    weights = np.ones((300, 200), np.float32)
    weights[123, 45] = 1.0625001
    save_file({"fine": np.ones(7, np.float32), "odd": weights, "steps": np.arange(3)}, "model.safetensors")
    plugin = BUILD / "mutants/cast/rounds_twice_through_f16.so"
    result = lastbit("check", "cast", "--input", "model.safetensors", "--plugin", plugin, status=1)
    assert "1 of 2 cases" in result.stdout
    assert "model.safetensors:odd (300x200)" in result.stdout
    assert "rows=1 cols=1 " in result.stdout
    assert "Not run: model.safetensors:steps: its type is I64" in result.stdout


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [LASTBIT, "check", "cast", "--backend", "emu", "--cases", "5"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, cwd=tmp_path, check=True)
    assert b"cast on emu [" in os.read(ours, 4096)
    assert b"\r" not in result.stdout


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def test_a_killed_run_keeps_its_finding_and_leaves_no_hung_worker(tmp_path):
    command = [
        LASTBIT,
        "check",
        "cast",
        "to=e2m1",
        "cols=1",
        "--plugin",
        HANGS,
        "--timeout",
        "2",
        "--jobs",
        "1",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as harness:
        wait_until(lambda: list(tmp_path.glob("lastbit-findings/*.json")))
        time.sleep(0.3)
        workers = subprocess.check_output(["pgrep", "-P", str(harness.pid)], text=True).split()
        harness.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, workers)))
    assert read_json(next(tmp_path.glob("lastbit-findings/*.json")))["note"] == "the kernel hangs"
