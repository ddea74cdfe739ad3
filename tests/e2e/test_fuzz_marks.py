"""What a known failure excuses in fuzz and merge, and that no file of the user's is lost."""

import shutil
from pathlib import Path

import pytest
from changing_kernel import bugs_shown_by, edit, fuzz, mark, reported_cases, write_own_case
from conftest import read_json

WIDE = ("rows=1..2", "cols=1..48")


def find_and_mark(lastbit, bug, *more, shape=("rows=1..8", "cols=1..8"), **known):
    fuzz(lastbit, bug, *more, shape=shape, status=1)
    cases = reported_cases()
    for case in cases:
        mark(case, **known)
    return cases[0]


@pytest.mark.parametrize("bug", ["overflow", "tail", "wide"])
def test_a_mark_excuses_the_cases_of_its_own_cause(lastbit, bug):
    find_and_mark(lastbit, bug, shape=WIDE, kind="wrong-value")
    fuzz(lastbit, bug, shape=WIDE, seed=2, cases=300)
    (run,) = read_json("report.json")["runs"]
    assert run["known_failures"] > 5
    lastbit("merge")


@pytest.mark.parametrize("known", [{"kind": "wrong-value"}, {}])
@pytest.mark.parametrize("worse", ["crashes", "everywhere"])
@pytest.mark.parametrize("bug", ["overflow", "tail"])
def test_a_mark_does_not_excuse_a_kernel_that_always_fails(lastbit, bug, worse, known):
    case = find_and_mark(lastbit, bug, **known)
    written = case.read_text()
    fuzz(lastbit, worse, cases=20, status=1)
    lastbit("merge", status=1)
    assert case.read_text() == written
    fuzz(lastbit, bug)
    lastbit("merge")


@pytest.mark.parametrize(
    ("marked", "other"),
    [
        ("overflow", "tail"),
        ("tail", "overflow"),
        ("tail", "wide"),
        ("overflow", "sign"),
        ("overflow", "rounding"),
    ],
)
def test_a_mark_does_not_excuse_another_wrong_value(lastbit, marked, other):
    case = find_and_mark(lastbit, marked, shape=WIDE)
    fuzz(lastbit, f"{marked} {other}", shape=WIDE, cases=300, status=1)
    found = reported_cases()
    assert case not in found
    assert not any(marked in bugs_shown_by(path) for path in found)


def test_a_bug_is_found_in_a_case_that_has_the_marked_one_too(lastbit):
    find_and_mark(lastbit, "overflow")
    own = Path("lastbit-corpus/findings/both.json")
    write_own_case(own, 1, 3)
    edit(own, tensors={"x": {"data": ["7f000000 3f800000*2"]}})
    fuzz(lastbit, "overflow", cases=30)
    fuzz(lastbit, "overflow tail", cases=0, status=1)


def test_a_run_that_is_mostly_excused_is_no_pass(lastbit):
    shape = ("rows=1..2", "cols=3,4,7,11,15,19,23,27")
    find_and_mark(lastbit, "tail", shape=shape)
    lastbit("merge", status=2)
    assert "NOT RUN" in fuzz(lastbit, "tail", shape=shape, status=2).stdout
    lastbit("merge", status=2)


@pytest.mark.parametrize("known", [{"kind": "crash"}, {"backends": ["cuda"]}])
def test_a_mark_for_another_kind_or_backend_excuses_nothing(lastbit, known):
    find_and_mark(lastbit, "tail", **known)
    lastbit("merge", status=1)
    fuzz(lastbit, "tail", status=1)


def test_a_case_that_the_user_added_is_shrunk_into_another_file(lastbit):
    own = Path("lastbit-corpus/findings/mine.json")
    written = write_own_case(own, 4, 7)
    for _ in range(2):
        fuzz(lastbit, "tail", cases=0, status=1)
        (shrunk,) = reported_cases()
        assert read_json(shrunk)["params"]["cols"] == 3
        assert own.read_text() == written
    fuzz(lastbit, "")
    lastbit("merge")


def test_a_note_outlives_finding_the_case_again(lastbit):
    fuzz(lastbit, "tail", status=1)
    (case,) = reported_cases()
    edit(case, note="ask about this")
    fuzz(lastbit, "")
    fuzz(lastbit, "tail", status=1)
    assert read_json(case)["note"] == "ask about this"


def test_merge_takes_the_latest_change_of_a_mark(lastbit):
    def night(status):
        fuzz(lastbit, "", "--corpus", "other")
        lastbit("merge", "shard", "other", "--corpus", "all", status=status)

    fuzz(lastbit, "tail", "--corpus", "shard", status=1)
    (in_shard,) = reported_cases()
    merged = Path("all/findings", in_shard.name)
    unmarked = in_shard.read_text()
    night(1)
    mark(in_shard)
    night(0)
    assert read_json(merged)["known_failure"] == {"reason": "intended"}

    in_shard.write_text(unmarked)
    night(1)
    mark(merged, kind="wrong-value")
    shutil.copy(shutil.copy(in_shard, "copy"), in_shard)  # A fresh copy is no edit.
    night(0)


def test_merge_keeps_different_cases_of_one_name(lastbit):
    written = set()
    for shard, cols in (("one", 2), ("two", 4)):
        written.add(write_own_case(Path(shard, "findings/mine.json"), 1, cols))
        fuzz(lastbit, "", "--corpus", shard)
    for status in (0, 2):
        lastbit("merge", "one", "two", status=status)
        assert sorted(path.read_text() for path in Path("lastbit-corpus/findings").glob("*.json")) == sorted(
            written
        )


def test_a_second_bug_that_looks_the_same_stays_open_when_the_first_is_marked(lastbit):
    fuzz(lastbit, "tail six-cols", status=1)
    cases = list(Path("lastbit-corpus/findings").glob("*.json"))
    assert {bug for case in cases for bug in bugs_shown_by(case)} == {"tail", "six-cols"}
    for bug, status in (("tail", 1), ("six-cols", 0)):
        for case in cases:
            if bug in bugs_shown_by(case):
                mark(case)
        lastbit("merge", "lastbit-corpus", "--corpus", f"with-{bug}", status=status)
