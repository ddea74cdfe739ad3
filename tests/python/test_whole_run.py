"""Faults that no single call shows, each beside a right kernel that passes."""

import json
import os
import signal
import time
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import TO_BF16, finding_of, to_bf16

import lastbit

DROPOUT = {"dropout": 0.1, "rng": "unknown", "batch": 1, "values": "moderate"}


def stalling(stall, period, first=None):
    """Each new worker counts afresh, so a stall that is to come once leaves a file."""
    calls = []

    def kernel(x):
        calls.append(0)
        if len(calls) % period == 0 and not (first and os.path.exists(first)):
            if first:
                Path(first).touch()
            stall()
        return to_bf16(x)

    return kernel


@pytest.mark.parametrize(
    ("stall", "kind"),
    [(lambda: time.sleep(1e6), "timeout"), (lambda: os.kill(os.getpid(), signal.SIGKILL), "crash")],
)
def test_stalls_that_recur_are_a_finding_and_one_is_not(stall, kind, tmp_path):
    options = TO_BF16 | {"timeout": 1, "cases": 60}
    once = lastbit.check("cast", stalling(stall, 50, str(tmp_path / "stalled")), **options)
    assert "1 case timed out or were killed once" in str(once)

    finding = finding_of("cast", stalling(stall, 50), **options)
    assert (finding["kind"], finding["headline"].endswith("now and then")) == (kind, True)
    assert " calls, at different times" in finding["rate:"]
    with pytest.raises(lastbit.Finding):
        lastbit.replay(finding["case"], stalling(stall, 50), timeout=1)
    lastbit.replay(finding["case"], to_bf16)


def test_a_rare_wrong_value_is_replayed_often_enough():
    def racing(period):
        calls = []

        def kernel(x):
            calls.append(0)
            return to_bf16(x + 1 if len(calls) % period == 0 else x)

        return kernel

    finding = finding_of("cast", racing(97), **TO_BF16 | {"cases": 200, "values": "moderate"})
    assert json.loads(Path(finding["case"]).read_text())["calls"] > 97
    with pytest.raises(lastbit.Finding):
        lastbit.replay(finding["case"], racing(97))


def dropping(rate, mask_shape=lambda shape: shape):
    def kernel(x, dropout, seed, offset):
        scores = x.astype(np.float64)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        kept = np.random.default_rng([seed, offset]).random(mask_shape(x.shape)) >= rate
        return (kept * weights / weights.sum(-1, keepdims=True) / (1 - dropout)).astype(np.float32)

    return kernel


@pytest.mark.parametrize(("rate", "rows", "cols"), [(0, 8, 16), (0.15, 32, 64), (0.2, 4, 8), (0.15, 256, 64)])
def test_a_wrong_rate_of_dropout_shows_over_the_run(rate, rows, cols):
    options = DROPOUT | {"rows": rows, "cols": cols, "cases": 12_000 // (rows * cols) + 30}
    assert not lastbit.check("softmax", dropping(0.1), **options).data["partly_judged"]
    finding = finding_of("softmax", dropping(rate), **options)
    assert finding["headline"] == "dropout keeps the wrong share"
    with pytest.raises(lastbit.Finding, match="wrong share"):
        lastbit.replay(finding["case"], dropping(rate))
    lastbit.replay(finding["case"], dropping(0.1))


def test_one_mask_for_all_rows_shows_in_small_cases():
    same_rows = dropping(0.1, lambda shape: shape[-1:])
    with pytest.raises(lastbit.Finding, match="not independent across rows"):
        lastbit.check("softmax", same_rows, **DROPOUT, rows=2, cols=16, cases=200)


def test_a_column_that_is_never_dropped_shows_over_the_run():
    def kernel(x, dropout, seed, offset):
        y = dropping(0.1)(x, dropout, seed, offset)
        y[..., -1] = dropping(0)(x, dropout, seed, offset)[..., -1]
        return y

    finding = finding_of("softmax", kernel, **DROPOUT, rows=16, cols=48, cases=150)
    assert "of the last column" in finding["expected:"]


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return lastbit.check(*arguments, **options)


def test_too_few_random_choices_are_a_caveat():
    report = quietly("softmax", dropping(0.1), **DROPOUT, rows=2, cols=4, cases=10)
    assert report.data["partly_judged"]
    assert any("too few random choices" in caveat for caveat in report.data["caveats"])


def refusing(refuses):
    def kernel(x):
        if refuses(x):
            raise lastbit.Unsupported("not yet")
        return to_bf16(x)

    return kernel


def test_empty_cases_alone_are_no_pass():
    options = {"to": "bf16", "rows": [0, 1], "cols": [0, 32], "cases": 60}
    with pytest.raises(lastbit.NotRun, match="most cases were refused"):
        lastbit.check("cast", refusing(lambda x: x.size > 0), **options)
    assert lastbit.check("cast", to_bf16, **options).passed == 60


def test_a_pass_names_the_sizes_that_were_refused():
    report = quietly("cast", refusing(lambda x: x.shape[1] > 2048), to="bf16", cases=150)
    assert report.data["partly_judged"]
    caveats = "\n".join(report.data["caveats"])
    assert "every case with cols over 2,0" in caveats or "every case with cols over 1," in caveats
    assert "every refused case has cols of " in caveats
    assert lastbit.check("cast", to_bf16, **TO_BF16).data["caveats"] == []


def test_a_main_output_that_is_left_out_is_partly_judged():
    def kernel(x):
        outputs = lastbit.run("mx_quantize", x)
        return outputs["q_rows"], outputs["scales_rows"]

    options = {"rows": range(40), "cols": range(99), "cases": 30}
    assert quietly("mx_quantize", kernel, axis="both", **options).data["partly_judged"]
    assert not lastbit.check("mx_quantize", kernel, **options).data["partly_judged"]


def test_a_saved_finding_that_is_now_refused_is_a_caveat():
    options = {"to": "bf16", "rows": 1, "cols": [1, 32, 64, 96], "cases": 30, "values": "moderate"}

    def kernel(x):
        return to_bf16(x * 2 if x.shape[1] % 32 else x)

    path = finding_of("cast", kernel, **options)["case"]
    report = quietly("cast", refusing(lambda x: x.shape[1] % 32), **options)
    assert report.data["partly_judged"]
    assert any(path in caveat and "was refused" in caveat for caveat in report.data["caveats"])


@pytest.mark.parametrize("rows_to_a_block", [1, 8])
def test_a_grid_that_is_too_tall_shows_at_the_least_width(rows_to_a_block):
    def with_grid_of(most_blocks):
        def kernel(x, out_y):
            rows = most_blocks * rows_to_a_block
            out_y[:rows] = x[:rows]

        return kernel

    options = {"dtype": "f16", "to": "f16", "cols": range(128, 8193, 128), "values": "finite", "cases": 500}
    assert lastbit.check("cast", with_grid_of(2**31), **options).data["runs"][0]["largest"][0] > 8 * 65535
    finding = finding_of("cast", with_grid_of(65535), **options)
    assert "cols=128" in finding["case:"]
    with pytest.raises(lastbit.Finding, match="replayed"):
        lastbit.check("cast", with_grid_of(65535), **options)


def test_wide_ranges_limit_the_shapes_and_keep_to_the_budgets():
    wide = range(1, 131072)
    report = lastbit.check("cast", to_bf16, to="bf16", rows=wide, cols=wide, cases=150)
    assert report.data["runs"][0]["input_elements"] < 150 * 150_000

    def loses_its_last_tile(x):
        return to_bf16(x * (np.arange(x.shape[1]) < 8064))

    widths = range(128, 8193, 128)
    finding = finding_of("cast", loses_its_last_tile, to="bf16", cols=widths, values="moderate")
    assert "cols=8192" in finding["case:"]


def remembering(key, compute=to_bf16):
    memory = {}

    def kernel(x):
        if key(x) not in memory:
            memory.clear()
            memory[key(x)] = compute(x)
        return memory[key(x)].copy()

    return kernel


@pytest.mark.parametrize("key", [lambda x: x.shape, lambda x: (x.shape, x.ctypes.data)])
def test_a_result_that_is_remembered_is_a_finding_and_replays(key):
    with pytest.raises(lastbit.Finding, match="y is that of an earlier call") as raised:
        lastbit.check("cast", remembering(key), **TO_BF16)
    for finding in raised.value.report.findings:
        with pytest.raises(lastbit.Finding):
            lastbit.replay(finding["case"], remembering(key))
        lastbit.replay(finding["case"], remembering(lambda x: (x.shape, x.tobytes())))


def test_a_step_that_is_remembered_fails_its_saved_case():
    def with_cached_signs():
        signs = {}
        return lambda x: to_bf16(np.abs(x) * signs.setdefault(x.shape, np.sign(x)))

    options = {"to": "bf16", "rows": 2, "cols": 3, "values": "moderate", "cases": 20}
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check("cast", with_cached_signs(), **options)
    for finding in raised.value.report.findings:
        with pytest.raises(lastbit.Finding):
            lastbit.replay(finding["case"], with_cached_signs())


def test_a_mark_is_kept_and_the_run_goes_on():
    def overflowing(negated):
        def kernel(x):
            return np.where(negated & (x > 1) & (x < 2), -x, x).astype(ml_dtypes.float8_e4m3fn)

        return kernel

    options = {"to": "e4m3", "overflow": "saturate", "rows": 1, "cols": range(1, 5), "values": "finite"}
    path = Path(finding_of("cast", overflowing(False), **options, cases=100)["case"])
    marked = json.dumps(json.loads(path.read_text()) | {"known_failure": {"reason": "by design"}})
    path.write_text(marked)

    report = quietly("cast", overflowing(False), **options, cases=100)
    assert report.data["runs"][1]["known_failures"] > 0
    assert report.passed > 50

    with pytest.raises(lastbit.Finding, match="sign wrong"):
        lastbit.check("cast", overflowing(True), **options, cases=100)
    assert path.read_text() == marked


def test_a_maximum_that_is_never_reset_fails_its_saved_case():
    def with_running_maximum():
        peaks = {}

        def kernel(x):
            peak = peaks.setdefault(x.shape, np.zeros((len(x), 1), np.float32))
            scales = np.maximum(peak, np.abs(x).max(-1, keepdims=True), out=peak) / np.float32(127)
            return np.rint(np.divide(x, scales, out=np.zeros_like(x), where=scales > 0)).astype(
                np.int8
            ), scales

        return kernel

    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check("dynamic_quantize", with_running_maximum(), rows=1, cols=2, values="moderate", cases=20)
    for finding in raised.value.report.findings:
        with pytest.raises(lastbit.Finding, match="the first calls were right"):
            lastbit.replay(finding["case"], with_running_maximum())
