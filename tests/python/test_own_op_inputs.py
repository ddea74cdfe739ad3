"""Indexes, offsets, fills, unused elements and updates in place."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from conftest import finding_of

import lastbit

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")

FEW = {"framework": "torch", "cases": 30}


def write_cache(new, slots, cache):
    cache[slots[slots >= 0]] = new[slots >= 0]


CACHE = lastbit.op(
    write_cache,
    new="f16[T, H, D]",
    slots=lastbit.Index("i64[T]", below="S", unique=True, skip=-1),
    cache="f16[S, H, D]",
    returns={"cache": "f16[S, H, D]"},
)


def seen_by_reference(cases, **arguments):
    seen = []

    def reference(**given):
        seen.append(
            {name: value.tolist() if torch.is_tensor(value) else value for name, value in given.items()}
        )
        return given["x"]

    op = lastbit.op(reference, returns="f32[T]", x="f32[T]", **arguments)
    lastbit.check(op, lambda x, *others: x.copy(), T=range(1, 20), cases=cases)
    return seen


def test_indexes_keep_their_rules_and_reach_both_ends():
    seen = seen_by_reference(
        60,
        slots=lastbit.Index("i32[T]", below="2*T + 3", unique=True, sorted=True, skip=-100),
        offsets=lastbit.Offsets("i64[5]", total="T"),
    )
    for call in seen:
        kept, offsets = [slot for slot in call["slots"] if slot != -100], call["offsets"]
        assert kept == sorted(set(kept) & set(range(2 * len(call["x"]) + 3)))
        assert (offsets[0], offsets[-1], offsets) == (0, len(call["x"]), sorted(offsets))
    assert any(0 in call["slots"] for call in seen)
    assert any(2 * len(call["x"]) + 2 in call["slots"] for call in seen)
    assert any(call["slots"].count(-100) > 1 for call in seen)
    assert {len(set(call["offsets"])) for call in seen} >= {2, 5}


def test_an_index_past_the_values_of_an_int32_is_refused_by_name():
    op = lastbit.op(lambda at: at, at=lastbit.Index("i64[T]", below=2**40), returns="i64[T]")
    with pytest.raises(ValueError, match="int64 tensors hold only the values of an int32"):
        lastbit.check(op, lambda at: at)


def test_a_cache_is_updated_in_place_and_a_skipped_slot_must_not_be_written():
    lastbit.check(CACHE, write_cache, layouts="strided", **FEW)

    def ignores_skips(new, slots, cache):
        assert (slots < len(cache)).all()
        assert len(set(slots[slots >= 0].tolist())) == (slots >= 0).sum()
        cache[slots] = new
        return cache

    finding = finding_of(CACHE, ignores_skips, **FEW)
    assert finding["case:"] == "T=1 H=1 S=1 D=1"
    assert "as it was before the call" in finding["expected:"]


def test_what_the_reference_leaves_alone_keeps_even_the_sign_of_a_zero():
    def rewrites_all(new, slots, cache):
        cache += 0.0
        write_cache(new, slots, cache)

    finding = finding_of(CACHE, rewrites_all, H=1, D=[4], framework="torch", cases=60)
    assert finding["expected:"].startswith("0x8000")


def test_an_update_in_place_may_be_returned_or_not_but_not_as_a_copy():
    def add_and_double(x, residual):
        residual = residual + x
        return residual * 2, residual

    returns = {"y": "f32[M, N]", "residual": "f32[M, N]"}
    op = lastbit.op(add_and_double, x="f32[M, N]", residual="f32[M, N]", returns=returns)
    lastbit.check(op, lambda x, residual: residual.add_(x) * 2, **FEW)
    lastbit.check(op, lambda x, residual: (residual.add_(x) * 2, residual), **FEW)
    assert "residual is not in place" in finding_of(op, add_and_double, **FEW)["cause:"]


def test_a_filled_tensor_is_drawn_again_and_never_edited():
    def permutation(rng, shape):
        return rng.permutation(shape[0])

    op = lastbit.op(
        lambda x, order: x[order],
        x="f32[N]",
        order=lastbit.Input("i64[N]", fill=permutation),
        returns="f32[N]",
    )

    def scatters(x, order):
        assert sorted(order) == list(range(len(x)))
        return x[np.argsort(order)]

    lastbit.check(op, lambda x, order: x[order], layouts="strided", cases=30)
    finding = finding_of(op, scatters, cases=30)
    assert finding["kind"] == "wrong-value"
    assert json.loads(Path(finding["case"]).read_text())["params"]["N"] < 8


def test_an_input_has_its_own_values_and_layouts():
    def kernel(x, variance):
        assert variance.flags.c_contiguous
        assert ((variance > 0) & (variance < 2**21)).all()
        return x / np.sqrt(variance)

    variance = lastbit.Input("f32[M, N]", values="positive", layouts="contiguous")
    op = lastbit.op(
        lambda x, variance: x / variance.sqrt(), x="f32[M, N]", variance=variance, returns="f32[M, N]"
    )
    lastbit.check(op, kernel, cases=30)
    lastbit.check(op, kernel, values="any", layouts="strided", cases=30)


def attend(q, k, v, window):
    hidden = torch.arange(len(k)) < len(k) - window
    scores = (q.float() @ k.float().T / math.sqrt(q.shape[1])).masked_fill(hidden, -math.inf)
    return (torch.softmax(scores, -1) @ v.float()).to(q.dtype)


@pytest.mark.parametrize("is_mended", [False, True])
def test_values_before_a_window_are_nan_for_the_kernel_alone(is_mended):
    def before_window(L, window):
        return (torch.arange(L) < L - window)[:, None]

    def decode(q, k, v, window):
        first = max(len(k) - window, 0)
        start = first if is_mended else first // 16 * 16
        return attend(q, k[start:], v[start:], window)

    v = lastbit.Input("bf16[L, D]", unused=before_window)
    op = lastbit.op(attend, q="bf16[H, D]", k="bf16[L, D]", v=v, window=[5, 24], returns="bf16[H, D]")
    if is_mended:
        lastbit.check(op, decode, H=[1, 4], D=16, **FEW)
    else:
        assert "v[0, 0] = 0x7fff" in finding_of(op, decode, H=[1, 4], D=16, **FEW)["unused:"]


def test_unused_slots_of_a_cache_keep_their_nans():
    def set_first(x, cache):
        cache[0] = x

    cache = lastbit.Input("f32[S, N]", unused=lambda S: np.arange(S)[:, None] >= 0)
    op = lastbit.op(set_first, x="f32[N]", cache=cache, returns={"cache": "f32[S, N]"})
    lastbit.check(op, set_first, **FEW)
    with pytest.raises(lastbit.Finding):
        lastbit.check(op, lambda x, cache: set_first(x, cache.nan_to_num_()), **FEW)


def top_two(x, got):
    index = got["index"]
    lastbit.require((index >= 0) & (index < x.shape[1]), "an index is out of range")
    lastbit.require(index[:, 0] != index[:, 1], "an expert is chosen twice")
    lastbit.require(x.gather(1, index) == x.topk(2).values, "a chosen score is not among the best")
    return x.gather(1, index) * 2, index


TOP = lastbit.op(top_two, x="bf16[T, E + 1]", returns={"weights": "bf16[T, 2]", "index": "i64[T, 2]"})


def test_any_choice_among_ties_passes_and_a_broken_requirement_is_a_finding():
    def last_of_ties(x):
        values, index = x.flip(1).sort(dim=1, descending=True, stable=True)
        return values[:, :2] * 2, x.shape[1] - 1 - index[:, :2]

    def by_value(x):
        values = x.topk(2).values
        return values * 2, (x[:, None] == values[..., None]).int().argmax(-1)

    assert lastbit.check(TOP, last_of_ties, **FEW).data["runs"][0]["open_elements"] == 0
    assert finding_of(TOP, by_value, **FEW)["headline"].endswith("requirement: an expert is chosen twice")
    with pytest.raises(lastbit.Finding, match="an index is out of range"):
        lastbit.check(TOP, lambda x: (x.topk(2).values * 2, x.topk(2).indices + 10**6), **FEW)
    with pytest.raises(lastbit.NotRun, match="nothing can be judged without index"):
        lastbit.check(TOP, lambda x: x.topk(2).values * 2, **FEW)


def test_a_remembered_result_that_breaks_a_requirement_is_a_finding():
    results = {}

    def remembers(x):
        values, index = x.topk(2)
        return results.setdefault(x.shape, (values * 2, index))

    with pytest.raises(lastbit.Finding):
        lastbit.check(TOP, remembers, T=4, E=30, cases=1, draw_seed=1)


def test_requirements_alone_can_judge_and_nothing_at_all_cannot():
    def any_largest(x, got):
        lastbit.require(x.gather(1, got["y"]) == x.amax(1, keepdim=True), "it is not the largest")
        return got["y"]

    tensors = {"x": "f32[M, N]", "returns": "i64[M, 1]"}
    lastbit.check(lastbit.op(any_largest, **tensors), lambda x: x.argmax(1), cases=5)
    with pytest.raises(lastbit.NotRun, match="not judged"):
        lastbit.check(lastbit.op(lambda x, got: got["y"], **tensors), lambda x: x.argmax(1), cases=5)


def test_an_element_whose_range_is_wide_beside_its_row_is_not_judged():
    op = lastbit.op(lambda x: (x + 1e9 / 3) - 1e9 / 3, x="f32[M, N]", returns="f32[M, N]")
    small = torch.full((1, 4), 0.1)
    with pytest.raises(lastbit.NotRun, match="not judged: 4 of 4"):
        lastbit.judge(op, small, got=small + 1000)
    beside_large = torch.tensor([[0.1, 1e6]])
    with pytest.raises(lastbit.Finding):
        lastbit.judge(op, beside_large, got=beside_large + torch.tensor([1000, 0]))
