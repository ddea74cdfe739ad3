"""What a finding says: the real bug, once, with what its cases have in common."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import finding_of, to_bf16

import lastbit

SOFTMAX = {"empty_row": "nan", "batch": 1, "rows": range(1, 5), "cols": range(1, 200), "cases": 300}


def tiled_softmax(skips_hidden_tiles):
    def kernel(x):
        np.seterr(all="ignore")
        peak = np.full((*x.shape[:-1], 1), -np.inf)
        total = np.zeros_like(peak)
        for start in range(0, x.shape[-1], 4):
            tile = x[..., start : start + 4].astype(np.float64)
            higher = np.maximum(peak, tile.max(-1, keepdims=True))
            shift = np.where(skips_hidden_tiles & (higher == -np.inf), 0, higher)
            total = total * np.exp(peak - shift) + np.exp(tile - shift).sum(-1, keepdims=True)
            peak = higher
        return (np.exp(x - peak) / total).astype(np.float32)

    return kernel


@pytest.mark.parametrize("empty_row", ["nan", "zero"])
def test_shrinking_keeps_a_masking_bug_and_no_hint_hides_it(empty_row):
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check("softmax", tiled_softmax(False), **SOFTMAX | {"empty_row": empty_row})
    finding = raised.value.report.findings[0]
    facts = {fact["label"]: fact["text"] for fact in finding["facts"]}
    assert "it is empty" not in facts["row"]
    assert "-inf" in facts["data"].lower()
    assert 'values="finite"' not in str(raised.value)
    lastbit.check("softmax", tiled_softmax(True), **SOFTMAX, values="masked", findings="other")


@pytest.mark.parametrize(("spoiled", "values"), [(np.isnan, "no_nan"), (np.isinf, "finite")])
def test_a_hint_is_the_weakest_that_explains_every_failing_case(spoiled, values):
    def kernel(x):
        return to_bf16(np.where(spoiled(x), 1, x))

    options = {"to": "bf16", "rows": range(1, 4), "cols": range(1, 30), "cases": 200}
    assert f'values="{values}"' in finding_of("cast", kernel, **options)["hint:"]
    lastbit.check("cast", kernel, **options, values=values)


def test_one_fault_is_one_finding_with_the_widths_that_fail():
    def kernel(x):
        y = x.copy()
        if x.shape[1] % 32 == 1:
            y[:, -1] = np.roll(x.ravel(), 3)[: x.shape[0]] * np.float32(1.005)
        return to_bf16(y)

    finding = finding_of("cast", kernel, to="bf16", rows=range(1, 9), cols=range(2, 300), values="moderate")
    assert "every failing case has cols = 1 modulo 32" in finding["pattern:"]


def test_a_fault_in_every_value_is_one_finding():
    def kernel(x):
        return to_bf16(x * np.float32(1.01))

    finding_of("cast", kernel, to="bf16", rows=range(1, 3), cols=range(1, 5), cases=200)


def test_two_faults_are_two_findings():
    def kernel(x):
        y = (x.view(np.uint32) + 0x8000 >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)
        if x.shape[1] % 8 == 5:
            y[:, -1] = 0
        return y

    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check(
            "cast", kernel, to="bf16", rows=range(1, 4), cols=range(1, 70), values="moderate", cases=300
        )
    assert len(raised.value.report.findings) == 2
    assert "is rounded from a tie" in str(raised.value)
    assert "cols = 5 modulo 8" in str(raised.value)


def test_a_pattern_names_the_option_and_the_layout():
    def kernel(x, to):
        y = x.astype(ml_dtypes.bfloat16 if to == "bf16" else np.float16)
        return -y if to == "f16" and x.ctypes.data % 16 else y

    options = {"to": ["bf16", "f16"], "rows": range(1, 4), "cols": range(1, 70), "values": "moderate"}
    pattern = finding_of("cast", kernel, **options, overflow="special", cases=300)["pattern:"]
    assert "to=f16" in pattern
    assert "x at an unaligned address" in pattern


def test_permuted_scales_are_called_misplaced():
    def kernel(x):
        outputs = lastbit.run("mx_quantize", x)
        return outputs["q_rows"], outputs["scales_rows"][::-1].copy()

    finding = finding_of(
        "mx_quantize", kernel, rows=range(1, 9), cols=range(1, 99), values="moderate", cases=100
    )
    assert "every wrong scale is right, but in another's place" in finding["pattern:"]


@pytest.mark.parametrize("is_racy", [False, True])
def test_only_judged_elements_make_a_result_unstable(is_racy):
    calls = []

    def kernel(x, out_packed):
        calls.append(0)
        out_packed[..., 0, 0] = 1000 + (len(calls) if is_racy else 0)

    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check("pack_scales", kernel, batch=1, rows=1, cols=1, padding="any", cases=5)
    assert ("\n  unstable " in str(raised.value)) == is_racy


def test_the_case_line_has_only_what_matters():
    def kernel(x):
        return np.zeros_like(x)

    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check("softmax", kernel, causal=1, batch=1, rows=2, cols=3, values="moderate", cases=5)
    assert "case      batch=1 rows=2 cols=3 dtype=f32 to=f32 causal=1 math=fast\n" in str(raised.value)
    assert "window_left" not in str(raised.value)
    assert (
        json.loads(Path(raised.value.report.findings[0]["case"]).read_text())["params"]["window_left"] == -1
    )


def test_a_pure_function_is_not_said_to_remember():
    def flushing(x):
        return to_bf16(np.where(np.abs(x) < 2, 0, x))

    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check("cast", flushing, to="bf16", rows=1, cols=range(1, 4), values="moderate", cases=100)
    assert "earlier call" not in str(raised.value)


def test_a_scale_that_is_wrong_and_constant_is_not_said_to_be_remembered():
    def padding_with_ones(x):
        outputs = lastbit.run("mx_quantize", np.hstack([x, np.ones_like(x)]), preset="ocp")
        return outputs["q_rows"][:, : x.shape[1]].copy(), outputs["scales_rows"]

    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check(
            "mx_quantize", padding_with_ones, preset="ocp", rows=1, cols=1, values="moderate", cases=200
        )
    assert "earlier call" not in str(raised.value)


def test_a_fault_of_size_is_one_finding_with_no_hint_about_nan():
    def kernel(x):
        y = x.transpose(0, 2, 1).copy()
        y[65535:] = 0
        return y

    assert "hint:" not in finding_of("transpose", kernel, rows=range(1, 9), cols=range(1, 9), cases=200)


def test_ties_are_named_under_a_scale():
    def rounding_away(x):
        scales = np.abs(x).max(-1, keepdims=True) / np.float32(127)
        scaled = np.divide(x, scales, out=np.zeros_like(x), where=scales > 0)
        return np.trunc(scaled.astype(np.float64) + np.copysign(0.5, scaled)).astype(np.int8), scales

    options = {"rows": range(1, 9), "cols": range(1, 99), "values": "moderate", "math": "exact", "cases": 100}
    assert "rounded from a tie" in finding_of("dynamic_quantize", rounding_away, **options)["pattern:"]


def test_the_one_large_score_of_a_row_has_all_its_probability():
    x = np.float32([[[3e8, 2e8, 1e8]]])
    lastbit.judge("softmax", x, got=np.float32([[[1, 0, 0]]]))
    with pytest.raises(lastbit.Finding):
        lastbit.judge("softmax", x, got=np.zeros_like(x))
