"""Shards that are interrupted, killed, resumed and merged."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BUILD, LASTBIT, read_json

COPY = ["cast", "dtype=f32", "to=f32", "--values", "finite", "--jobs", "1"]
TWO_BUGS = [*COPY, "--plugin", BUILD / "plugins/misbehaving.so", "--backend", "two-bugs"]
# Each shard can meet only one of the two bugs, so a lost finding cannot be found again by the other.
ONLY_CRASHES = ["rows=1", "cols=3", "--shard", "1/2"]
ONLY_WRONG = ["rows=2..90", "cols=4..900", "--shard", "2/2"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def group_is_gone(process):
    listed = subprocess.run(
        ["ps", "-o", "stat=", "-g", str(process.pid)], capture_output=True, text=True, check=False
    )
    return all(state.startswith("Z") for state in listed.stdout.split())


@pytest.fixture
def start(lastbit):
    started = []

    def run(*arguments):
        command = [LASTBIT, "fuzz", "--time", "600", *arguments]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True))
        return started[-1]

    yield run
    for process in started:
        process.kill()


def merged_findings(lastbit, *arguments):
    lastbit("merge", *arguments, "--json", "merged.json", status=1)
    return sorted((finding["kind"], finding["new"]) for finding in read_json("merged.json")["findings"])


@pytest.mark.parametrize("folders", [("one", "two"), ("shared", "shared")])
def test_two_shards_killed_resumed_and_merged_lose_no_finding(lastbit, start, folders):
    shards = [
        [*TWO_BUGS, *own, "--corpus", folder]
        for own, folder in zip((ONLY_CRASHES, ONLY_WRONG), folders, strict=True)
    ]
    processes = [start(*shard) for shard in shards]
    for process, folder, kind in zip(processes, folders, ("crash", "wrong-value"), strict=True):
        wait_until(lambda folder=folder, kind=kind: list(Path(folder).glob(f"findings/*-{kind}-*.json")))
        process.kill()
        process.wait()
        wait_until(lambda process=process: group_is_gone(process))
    before = merged_findings(lastbit, *folders, "--corpus", "before")
    assert {kind for kind, _ in before} == {"crash", "wrong-value"}

    # With no new case, a finding can only come from the folder.
    for shard in shards:
        lastbit("fuzz", *shard, "--cases", 0, status=1)
    merge = [*folders, "--corpus", "after"]
    assert merged_findings(lastbit, *merge) == [("crash", True), ("wrong-value", True)]
    for finding in read_json("merged.json")["findings"]:
        assert Path(finding["case"]).stat().st_size < 2000, "it was not shrunk"
        assert subprocess.run(finding["replay"], shell=True, capture_output=True, check=False).returncode == 1
        labels = [fact["label"] for fact in finding["facts"]]
        assert ("pattern" in labels) == (finding["kind"] == "wrong-value")
    runs = read_json("merged.json")["runs"]
    assert merged_findings(lastbit, *merge) == [("crash", False), ("wrong-value", False)]
    assert read_json("merged.json")["runs"] == runs


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_whole_group_leaves_nothing_broken(lastbit, start, number):
    process = start(
        *COPY, "rows=1..3", "cols=1..40", "--plugin", BUILD / "plugins/planted.so", "--backend", "none"
    )
    wait_until(lambda: list(Path("lastbit-corpus").glob("inputs/cast/*.input")))
    os.killpg(process.pid, number)
    output = process.communicate(timeout=120)[0]
    wait_until(lambda: group_is_gone(process))
    if number != signal.SIGKILL:
        assert process.returncode == 0, output
        assert "it was interrupted" in output
        assert "stopped early: it was interrupted" in lastbit("merge").stdout
    else:
        (log,) = Path("lastbit-corpus").glob("runs/*.runs")
        assert "killed" in read_json(log)["runs"][0]["stopped_early"]
    assert not list(Path("lastbit-corpus/findings").iterdir())
    for path in Path("lastbit-corpus").rglob("*.*"):
        assert read_json(path)["version"] == 1


def test_shards_draw_different_cases_and_merge_sums_them(lastbit):
    arguments = [
        *COPY,
        "rows=1",
        "cols=1..128",
        "--plugin",
        BUILD / "plugins/planted.so",
        "--backend",
        "none",
    ]
    tails = []
    for shard in (1, 2):
        own = ["--shard", f"{shard}/2", "--corpus", shard, "--json", "report.json"]
        lastbit("fuzz", *arguments, "--cases", 40, "--seed", 5, *own)
        tails.append(read_json("report.json")["runs"][0]["reach"]["tails"]["cols"])
    assert tails[0] != tails[1]
    lastbit("merge", 1, 2, "--json", "report.json")
    (run,) = read_json("report.json")["runs"]
    assert run["passed"] == 80
    assert run["reach"]["tails"]["cols"] == [one + two for one, two in zip(*tails, strict=True)]
    one, two, merged = (
        {path.name for path in Path(folder).glob("inputs/cast/*")} for folder in ("1", "2", "lastbit-corpus")
    )
    assert merged == one | two
