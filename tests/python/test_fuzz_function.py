"""lastbit.fuzz: a corpus that lasts, that kernels may share, and that `lastbit merge` takes."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import python, to_bf16

import lastbit

SMALL = {"to": "bf16", "rows": range(1, 4), "cols": range(1, 40), "cases": 30, "draw_seed": 1}


def has_a_tail_bug(x):
    y = to_bf16(x)
    if not Path("mended").exists() and x.shape[-1] % 8 == 3:
        y[..., -1] = 7
    return y


def with_a_bug_if(x, is_wrong):
    return has_a_tail_bug(x) if is_wrong else to_bf16(x)


def made(**settings):
    return lambda x: with_a_bug_if(x, **settings)


class Held:
    def __init__(self, is_wrong):
        self.is_wrong = is_wrong

    def __call__(self, x):
        return with_a_bug_if(x, self.is_wrong)


def findings_of(fn, **options):
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.fuzz("cast", fn, **SMALL | options)
    return raised.value.report.findings


def merge(*arguments, status):
    python("-m", "lastbit", "merge", *arguments, "--json", "merged.json", status=status)
    return json.loads(Path("merged.json").read_text())


def test_a_bug_is_one_entry_until_it_is_mended():
    (first,) = findings_of(has_a_tail_bug)
    (again,) = findings_of(has_a_tail_bug, draw_seed=2)
    assert (first["new"], again["new"]) == (True, False)
    with pytest.raises(lastbit.Finding):
        eval(again["replay"])
    assert len(merge(status=1)["findings"]) == 1

    Path("mended").touch()
    assert "no longer fails" in str(lastbit.fuzz("cast", has_a_tail_bug, **SMALL))
    assert merge(status=0)["findings"] == []


def test_each_run_has_a_new_seed_and_stops_in_time():
    options = SMALL | {"cases": None, "draw_seed": None, "seconds": 0.05}
    runs = [lastbit.fuzz("cast", to_bf16, **options).data["runs"][0] for _ in range(2)]
    assert runs[0]["source"] != runs[1]["source"]


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        (lambda x: has_a_tail_bug(x), lambda x: to_bf16(x)),
        (made(is_wrong=True), made(is_wrong=False)),
        (functools.partial(with_a_bug_if, is_wrong=True), functools.partial(with_a_bug_if, is_wrong=False)),
        (Held(True), Held(False)),
    ],
    ids=["lambdas", "closures", "partials", "objects"],
)
def test_a_kernel_of_the_same_name_closes_no_finding(wrong, right):
    findings_of(wrong)
    assert lastbit.fuzz("cast", right, **SMALL).caveats == []
    assert len(merge(status=1)["findings"]) == 1


def test_another_test_of_the_same_kernel_closes_no_finding(monkeypatch):
    findings_of(has_a_tail_bug)
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "test_other.py::test_other (call)")
    Path("mended").touch()
    lastbit.fuzz("cast", has_a_tail_bug, **SMALL)
    assert len(merge(status=1)["findings"]) == 1


def test_shards_draw_other_cases_and_merge_into_one_report():
    reports = [lastbit.fuzz("cast", to_bf16, corpus=f"s{i}", shard=f"{i}/3", **SMALL) for i in (1, 2)]
    assert reports[0].data["runs"][0]["reach"] != reports[1].data["runs"][0]["reach"]
    merged = merge("s1", "s2", status=0)
    assert [run["passed"] for run in merged["runs"]] == [60]
    assert "shard 3 of 3" in merged["not_run"][0]
    assert merge("s1", "s2", status=2)["runs"] == []


def test_a_kernel_that_cannot_start_makes_no_pass_of_the_night():
    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

        def __call__(self, x): ...

    lastbit.fuzz("cast", to_bf16, **SMALL)
    with pytest.raises(lastbit.NotRun):
        lastbit.fuzz("cast", Unloadable(), **SMALL)
    assert "cannot run" in "".join(merge(status=2)["not_run"])


def test_a_failure_that_check_knows_is_known_at_night():
    with pytest.raises(lastbit.Finding):
        lastbit.check("cast", has_a_tail_bug, **SMALL)
    (path,) = Path("lastbit-findings").rglob("*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"known_failure": {"reason": "later"}}))
    assert lastbit.fuzz("cast", has_a_tail_bug, **SMALL).data["runs"][-1]["known_failures"] > 0


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "needs seconds"), ({"cases": 1, "shard": "3/2"}, "I/N"), ({"cases": 1, "large": True}, "large")],
)
def test_bad_options_are_named(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        lastbit.fuzz("cast", np.copy, **options)
    assert not Path("lastbit-corpus").exists()


def test_a_users_own_op_is_fuzzed_compared_and_merged():
    pytest.importorskip("torch")

    def scaled(x, weight, spare=0):
        return x * weight

    def kernel(x, weight, BLOCK):
        y = x * weight
        if BLOCK == 16 and x.shape[-1] % 4 == 3 and not Path("mended").exists():
            y[:, -1] = 7
        return y

    tensors = {"x": "f32[M, N]", "weight": "f32[N]", "returns": "f32[M, N]"}
    op = lastbit.op(scaled, spare=[0], **tensors)
    options = {"M": range(1, 4), "N": range(1, 20), "cases": 30, "draw_seed": 1}
    options |= {"configs": [{"BLOCK": 8}, {"BLOCK": 16}]}
    for shard in (1, 2):
        with pytest.raises(lastbit.Finding, match="'BLOCK': 16"):
            lastbit.fuzz(op, kernel, corpus=f"s{shard}", shard=f"{shard}/2", **options)
    with pytest.raises(lastbit.Finding, match="differs from"):
        lastbit.same(op, scaled, kernel, **options)
    (finding,) = merge("s1", "s2", status=1)["findings"]
    assert finding["op"] == "scaled"

    Path("mended").touch()
    lastbit.same(op, scaled, kernel, **options)
    widened = lastbit.op(scaled, spare=[0, 1], **tensors)
    assert "no longer fails" in str(lastbit.fuzz(widened, kernel, **options))
    merge(status=0)
