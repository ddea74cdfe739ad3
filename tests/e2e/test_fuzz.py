"""lastbit fuzz: guidance, sanitizers, distinct bugs, and the corpus between runs."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, read_json

COPY = ["cast", "dtype=f32", "to=f32", "--values", "finite"]
PLANTED = [*COPY, "--plugin", BUILD / "plugins/planted.so"]
MISBEHAVING = [*COPY, "--plugin", BUILD / "plugins/misbehaving.so"]
SMALL = ["rows=1..3", "cols=1..40"]
REPEATABLE = ["--seed", 1, "--jobs", 1, "--json", "report.json"]


def findings():
    return read_json("report.json")["findings"]


def test_our_kernels_pass_under_the_sanitizers(lastbit):
    result = lastbit("fuzz", "--cases", 12, "--seed", 1, "--backend", "emu", "--json", "report.json")
    runs = read_json("report.json")["runs"]
    ops = sorted(path.stem for path in ROOT.glob("kernels/plugin/ops/*.cpp"))
    guided = [run for run in runs if run["backend"] == "emu-sanitized"]
    assert [run["op"] for run in guided] == ops
    for run in guided:
        assert run["passed"] == 12
        assert "mutated by libFuzzer" in run["notes"][0]
        assert list(Path("lastbit-corpus/inputs", run["op"]).glob("*.input"))
    reached = result.stdout.split("REACHED by mx_quantize\n")[1].split("REACHED")[0]
    assert re.findall(r"^  (\w+) ", reached, re.MULTILINE) == [
        "tails",
        "offsets",
        "pitches",
        "scales",
        "values",
        "variants",
    ]


def test_reach_counts_what_was_drawn(lastbit):
    arguments = ["rows=2", "cols=5,133,6", "--layouts", "contiguous", "--backend", "none", "--cases", 60]
    result = lastbit("fuzz", *PLANTED, *arguments, *REPEATABLE)
    assert "cols 2 of 128, rows 1 of 128" in result.stdout
    assert "x 1 of 4, y 1 of 4" in result.stdout
    assert "x never Inf or NaN" in result.stdout
    reach = read_json("report.json")["runs"][0]["reach"]
    assert reach["tails"]["cols"][5] + reach["tails"]["cols"][6] == 60
    assert reach["offsets"]["x"][:5] == [60, None, None, None, 0]


@pytest.mark.parametrize(
    ("backend", "cause", "cols"),
    [
        ("reads-past-the-end", "READ of size 4", 3),
        ("overruns-shared", "WRITE of size 4", 32),
        ("shifts-too-far", "shift exponent 32 is too large", 32),
    ],
)
def test_a_sanitizer_report_is_one_shrunk_finding(lastbit, backend, cause, cols):
    result = lastbit(
        "fuzz",
        *PLANTED,
        *SMALL[:1],
        "cols=2,3,32,35",
        "--backend",
        backend,
        "--cases",
        12,
        *REPEATABLE,
        status=1,
    )
    (finding,) = findings()
    assert cause in result.stdout
    assert re.search(r"planted\.cu:\d+", result.stdout)
    assert f"rows=1 cols={cols} " in result.stdout
    assert "Sanitizer" not in result.stderr
    replayed = subprocess.run(finding["replay"], shell=True, capture_output=True, text=True, check=False)
    assert replayed.returncode == 1
    assert cause in replayed.stdout


def test_guidance_returns_to_a_rare_path_far_more_often_than_chance(lastbit):
    arguments = [*PLANTED, "rows=1..16", "cols=1..16", "--backend", "rare", "--cases", 2000, *REPEATABLE]
    failed = {}
    for command in ("fuzz", "check"):
        lastbit(command, *arguments, status=1)
        failed[command] = read_json("report.json")["runs"][0]["failed"]
    assert failed["fuzz"] > 5 * failed["check"] > 0, failed


def test_two_bugs_are_two_entries_and_new_ones_come_first(lastbit):
    arguments = ["fuzz", *MISBEHAVING, "--backend", "two-bugs", "cols=1..4", "--cases", 100, *REPEATABLE]
    result = lastbit(*arguments, "rows=1", status=1)
    assert "unguided" in result.stdout
    assert [(finding["kind"], finding["new"]) for finding in findings()] == [("crash", True)]

    result = lastbit(*arguments, "rows=1..4", status=1)
    assert [(finding["kind"], finding["new"]) for finding in findings()] == [
        ("wrong-value", True),
        ("crash", False),
    ]
    assert result.stdout.index("NEW FINDING") < result.stdout.index("EARLIER FINDING")
    lastbit("replay", "lastbit-corpus", "--backend", "emu")


def test_a_resumed_run_replays_the_corpus(lastbit):
    arguments = ["fuzz", *PLANTED, *SMALL, "--backend", "none", *REPEATABLE]
    lastbit(*arguments, "--cases", 50)
    covered = read_json("report.json")["runs"][0]["notes"][0].split(";")[0]
    inputs = sorted(Path("lastbit-corpus/inputs/cast").iterdir())
    assert 0 < len(inputs) < 20

    lastbit(*arguments, "--cases", 0)
    (run,) = read_json("report.json")["runs"]
    assert run["passed"] == len(inputs)
    assert run["notes"][0].startswith(covered)
    assert sorted(Path("lastbit-corpus/inputs/cast").iterdir()) == inputs


def test_a_fixed_bug_is_told_once_and_is_new_if_it_returns(lastbit, monkeypatch):
    arguments = ["fuzz", *MISBEHAVING, *SMALL, "--backend", "fails-on-request", "--cases", 20, *REPEATABLE]
    with monkeypatch.context() as broken:
        broken.setenv("MISBEHAVING_FAIL", "1")
        lastbit(*arguments, status=1)
    assert "no longer fails" in lastbit(*arguments).stdout
    assert "no longer fails" not in lastbit(*arguments).stdout
    assert "since been fixed" in lastbit("merge").stdout
    monkeypatch.setenv("MISBEHAVING_FAIL", "1")
    lastbit(*arguments, status=1)
    assert [finding["new"] for finding in findings()] == [True]


def test_a_known_failure_fails_no_run_and_hides_no_other_bug(lastbit):
    arguments = ["fuzz", *MISBEHAVING, "--backend", "two-bugs", "cols=1..4", "--cases", 100, *REPEATABLE]
    lastbit(*arguments, "rows=1", status=1)
    case = Path(findings()[0]["case"])
    case.write_text(json.dumps(read_json(case) | {"known_failure": {"reason": "not yet fixed"}}))
    assert "known failures" in lastbit(*arguments, "rows=1").stdout
    lastbit("merge")
    lastbit(*arguments, "rows=1..4", status=1)
    assert [finding["kind"] for finding in findings()] == ["wrong-value"]


def test_a_finding_outside_the_preconditions_is_not_replayed(lastbit):
    arguments = ["fuzz", *MISBEHAVING, "rows=1", "--backend", "two-bugs", "--cases", 30, *REPEATABLE]
    lastbit(*arguments, "cols=1..4", status=1)
    assert "no longer fails" not in lastbit(*arguments, "cols=4..8").stdout


def test_a_hang_is_a_finding_and_the_run_goes_on(lastbit):
    arguments = ["rows=1", "cols=1..8", "--backend", "hangs", "--timeout", 0.5, "--cases", 20]
    lastbit("fuzz", *MISBEHAVING, *arguments, *REPEATABLE, status=1)
    assert [finding["kind"] for finding in findings()] == ["timeout"]
    (run,) = read_json("report.json")["runs"]
    assert run["passed"] + run["failed"] == 20


def test_a_run_with_no_case_is_no_pass(lastbit):
    assert "no case ran" in lastbit("fuzz", "cast", "--backend", "emu", "--cases", 0, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fuzz"], "needs --time"),
        (["fuzz", "--time", 1, "--shard", "0/2"], "I from 1 to N"),
        (["fuzz", "--time", 1, "--shard", "3/2"], "I from 1 to N"),
        (["fuzz", "--time", 1, "--shard", "2"], "I from 1 to N"),
        (["fuzz", "--time", 1, "--corpus", "/dev/null/x"], "cannot create the folder"),
        (["merge", "."], "not a corpus"),
        (["merge"], "not a corpus"),
    ],
)
def test_bad_usage(lastbit, arguments, message):
    assert message in lastbit(*arguments, status=2).stderr


@pytest.mark.parametrize("pattern", ["inputs/cast/*.input", "findings/*.finding", "runs/*.runs"])
def test_a_newer_version_is_refused_by_name(lastbit, pattern):
    lastbit("fuzz", *PLANTED, *SMALL, "--backend", "shifts-too-far", "--cases", 10, *REPEATABLE, status=1)
    path = next(Path("lastbit-corpus").glob(pattern))
    path.write_text(json.dumps(read_json(path) | {"version": 3}))
    error = lastbit("merge", "lastbit-corpus", "--corpus", "merged", status=2).stderr
    assert str(path) in error
    assert "version 3" in error
