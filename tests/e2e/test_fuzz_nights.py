"""When a night is a pass, and when a finding is fixed."""

import shutil
from pathlib import Path

import pytest
from changing_kernel import PLUGIN, fuzz, reported_cases
from conftest import ROOT, read_json


def copy_plugin(path):
    Path(path).parent.mkdir(exist_ok=True)
    return shutil.copy(PLUGIN, path)


@pytest.mark.parametrize("merge", [["--corpus", "shard"], ["shard", "--corpus", "all"]])
@pytest.mark.parametrize("trouble", ["no run", "unloadable", "refuses"])
def test_an_earlier_night_does_not_pass_for_this_one(lastbit, trouble, merge):
    fuzz(lastbit, "", "--corpus", "shard")
    lastbit("merge", *merge)
    if trouble != "no run":
        fuzz(lastbit, trouble, "--corpus", "shard", cases=10, status=2)
    printed = lastbit("merge", *merge, status=2).stdout
    assert "NOT RUN" in printed
    assert "PASS" not in printed
    fuzz(lastbit, "", "--corpus", "shard")
    lastbit("merge", *merge)


@pytest.mark.parametrize("trouble", ["unloadable", "refuses"])
def test_the_latest_run_decides_though_no_merge_came_between(lastbit, trouble):
    fuzz(lastbit, "")
    fuzz(lastbit, trouble, cases=10, status=2)
    lastbit("merge", "lastbit-corpus", "--corpus", "first", status=2)
    fuzz(lastbit, trouble, cases=1000, status=2)
    fuzz(lastbit, "")
    lastbit("merge", "lastbit-corpus", "--corpus", "second")


def test_a_corpus_that_is_handed_from_night_to_night_knows_what_was_merged(lastbit):
    fuzz(lastbit, "", "--corpus", "monday")
    lastbit("merge", "monday", "--corpus", "cache")
    shutil.copytree("cache", "tuesday")
    lastbit("merge", "tuesday", "--corpus", "next-cache", status=2)


def test_a_shard_that_did_not_load_is_named(lastbit):
    fuzz(lastbit, "", "--shard", "1/2")
    fuzz(lastbit, "unloadable", "--shard", "2/2", status=2)
    assert "Not run: shard 2/2: any case" in lastbit("merge").stdout


def test_a_rare_failure_is_fixed_only_after_enough_calls(lastbit):
    fuzz(lastbit, "race", cases=600, status=1)
    for _ in range(2):
        fuzz(lastbit, "race", cases=1, status=1)
        lastbit("merge", status=1)
    assert "no longer fails" in fuzz(lastbit, "", cases=1).stdout
    lastbit("merge")


def test_a_night_has_cases_past_the_limit_of_a_grid(lastbit):
    fuzz(lastbit, "", shape=["cols=16"], cases=32)
    (run,) = read_json("report.json")["runs"]
    assert run["passed"] == 32
    assert run["largest"][0] > 65535


def test_only_its_own_plugin_clears_a_finding(lastbit):
    one, two = copy_plugin("one/kernel.so"), copy_plugin("two/kernel.so")
    fuzz(lastbit, "tail", plugin=one, status=1)
    assert "Not run: the open finding" in fuzz(lastbit, "", plugin=two).stdout
    lastbit("merge", status=1)

    fuzz(lastbit, "tail", plugin=two, status=1)
    fuzz(lastbit, "", plugin=two)
    lastbit("merge", status=1)

    fuzz(lastbit, "", plugin=Path(one).resolve())
    lastbit("merge")


def test_a_plugin_is_another_in_another_folder_unless_it_moved_there(lastbit, monkeypatch):
    corpus = ["--corpus", Path("corpus").resolve()]
    folders = [Path(copy_plugin(f"{name}/kernel.so")).parent.resolve() for name in ("one", "two")]
    monkeypatch.chdir(folders[0])
    fuzz(lastbit, "tail", *corpus, plugin="./kernel.so", status=1)
    monkeypatch.chdir(folders[1])
    fuzz(lastbit, "", *corpus, plugin="./kernel.so")
    lastbit("merge", *corpus, status=1)
    shutil.rmtree(folders[0])
    fuzz(lastbit, "", *corpus, plugin="./kernel.so")
    lastbit("merge", *corpus)


def test_refusing_a_finding_does_not_fix_it(lastbit):
    fuzz(lastbit, "tail", status=1)
    assert "now refuses the case" in fuzz(lastbit, "refuses", status=1).stdout
    lastbit("merge", status=1)


def test_a_crash_that_comes_and_goes_does_not_clear_the_finding_behind_it(lastbit):
    fuzz(lastbit, "tail", status=1)
    found = reported_cases()
    fuzz(lastbit, "crashes", cases=3, status=1)
    fuzz(lastbit, "tail", cases=0, status=1)
    assert reported_cases() == found


def test_a_corpus_of_version_1_opens_whole(lastbit):
    """It has an open finding (tail), a marked one (overflow) and a fixed one (five-rows)."""
    shutil.copytree(ROOT / "tests/fuzz/corpus_v1", "old")
    cases = {path.name: path.read_text() for path in Path("old/findings").glob("*.json")}
    logged = [run for path in Path("old/runs").glob("*.runs") for run in read_json(path)["runs"]]
    lastbit("merge", "old", "--json", "report.json", status=1)
    (still_open,) = reported_cases()
    assert read_json(still_open)["params"]["cols"] == 3
    (totals,) = read_json("report.json")["runs"]
    assert totals["passed"] == sum(run["passed"] for run in logged)
    assert {path.name: path.read_text() for path in still_open.parent.glob("*.json")} == cases
    assert len(list(Path("lastbit-corpus/inputs/cast").iterdir())) == len(
        list(Path("old/inputs/cast").iterdir())
    )

    plugin = copy_plugin("./changing.so")
    fuzz(lastbit, "overflow tail five-rows", plugin=plugin, cases=0, status=1)
    found = {(finding["kind"], finding["new"]) for finding in read_json("report.json")["findings"]}
    assert found == {("crash", True), ("wrong-value", False)}
    fuzz(lastbit, "overflow", plugin=plugin)
    lastbit("merge")
