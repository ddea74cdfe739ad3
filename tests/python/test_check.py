"""lastbit.check on NumPy functions."""

import ctypes
import functools
import os
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import ROOT, TO_BF16, copy_example, finding_of, python, replace_in, to_bf16

import lastbit


def test_a_right_kernel_passes_for_every_format():
    def cast(x, to):
        return x.astype(lastbit.dtype(to))

    report = lastbit.check(
        "cast", cast, to=["e4m3", "e5m2", "e4m3fnuz", "f16"], overflow="special", cases=200
    )
    assert (report.status, report.passed, report.failed) == ("passed", 200, 0)
    assert str(report).startswith("PASS cast on cast: 200 cases")
    assert lastbit.check("cast", cast, to=["e2m1", "e2m3"], values="finite", cases=50).passed == 50
    assert not Path("lastbit-findings").exists()


def test_lambdas_closures_partials_and_objects():
    target = np.dtype(ml_dtypes.bfloat16)

    class Caster:
        def __call__(self, x):
            return {"y": x.astype(target)}

    for fn in (lambda x: (x.astype(target),), functools.partial(np.asarray, dtype=target), Caster()):
        assert lastbit.check("cast", fn, **TO_BF16).passed == 40


def test_inputs_keep_their_offsets_and_strides():
    def ignores_strides(x):
        return to_bf16(np.lib.stride_tricks.as_strided(x, strides=(4 * x.shape[1], 4)))

    def rounds_the_address_down(x):
        return to_bf16(x if x.ctypes.data % 16 == 0 else np.zeros_like(x))

    for fn, layout in ((ignores_strides, "apart"), (rounds_the_address_down, "past an aligned address")):
        with pytest.raises(lastbit.Finding, match=layout):
            lastbit.check("cast", fn, **TO_BF16)
        lastbit.check("cast", fn, layouts="contiguous", **TO_BF16)


def test_parameters_and_optional_inputs_arrive_by_name():
    def softmax(x, lengths=None, mask=None, *, scale, causal, seed, dtype, cols):
        assert (lengths, scale, causal, seed, dtype, cols) == (
            None,
            0.125,
            True,
            2**64 - 1,
            "bf16",
            x.shape[2],
        )
        return lastbit.run("softmax", x, mask=mask, scale=scale, causal=causal)

    options = {"mask": True, "scale": 0.125, "causal": 1, "seed": 2**64 - 1, "dtype": ml_dtypes.bfloat16}
    assert (
        lastbit.check("softmax", softmax, cols=range(64, 0, -7), rows={1, 5}, cases=20, **options).passed
        == 20
    )


def test_outputs_that_are_left_out_are_reported():
    report = lastbit.check("softmax", lambda x: lastbit.run("softmax", x)["y"], cols=range(40), cases=10)
    assert report.data["runs"][0]["outputs_not_judged"] == ["lse"]


def test_data_is_not_judged_against_a_scale_that_the_kernel_may_not_have_used():
    def without_scales(x, act):
        return lastbit.run("mx_quantize", x, act=act)["q_rows"]

    options = {"rows": 2, "cols": 64, "values": "moderate", "cases": 5}
    lastbit.check("mx_quantize", without_scales, **options)
    with pytest.raises(lastbit.NotRun, match="several values of scales_rows are legal"):
        lastbit.check("mx_quantize", without_scales, act="gelu", **options)


def test_buffers_are_guarded():
    def right(x, out_y):
        out_y[...] = x
        return out_y

    def overruns(x, out_y):
        right(x, out_y)
        if x.size:
            ctypes.memset(out_y[-1].ctypes.data + out_y[-1].nbytes, 0, 1)

    def skips_the_tail(x, out_y):
        right(x[:, :32], out_y[:, :32])

    lastbit.check("cast", right, **TO_BF16)
    assert finding_of("cast", overruns, **TO_BF16)["kind"] == "stray-write"
    finding = finding_of("cast", skips_the_tail, **TO_BF16)
    assert (finding["kind"], finding["element:"]) == ("unwritten", "y[0, 32]")


def clears_its_input(x):
    y = to_bf16(x)
    x[...] = 0
    return y


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: to_bf16(np.zeros_like(x)), "wrong value in y"),
        (lambda x: to_bf16(x).T, "wrong shape of y"),
        (lambda x: x, "wrong type of y: it is float32, and must be bfloat16"),
        (lambda x: "y", "it is a str, and not an array"),
        (lambda x: None, "no output"),
        (lambda x: {"z": x}, "unknown output: z"),
        (lambda x: (to_bf16(x), x), "too many outputs"),
        (clears_its_input, "write to the input x"),
        (lambda x: sys.exit(0), "SystemExit"),
        (lambda x: os._exit(0), "the process exited: status 0"),
    ],
)
def test_wrong_functions_are_findings(fn, words):
    with pytest.raises(lastbit.Finding, match=words):
        lastbit.check("cast", fn, **TO_BF16 | {"cases": 10})


def needs_whole_blocks(x):
    if x.shape[1] % 8 == 7:
        raise ValueError("a bad width")
    return to_bf16(x)


def test_an_exception_has_its_traceback_and_a_hint():
    finding = finding_of("cast", needs_whole_blocks, **TO_BF16)
    assert " cols=7 " in finding["case:"]
    assert finding["cause:"].startswith("ValueError in needs_whole_blocks: a bad width")
    assert 'raise ValueError("a bad width")' in finding["cause:"]
    assert "refuses=(ValueError,)" in finding["cause:"]


def test_refusals_are_counted_and_are_no_pass():
    report = lastbit.check("cast", needs_whole_blocks, refuses=ValueError, **TO_BF16)
    assert 0 < report.refused == 40 - report.passed
    assert "ValueError: a bad width" in str(report)

    def refuses_everything(x):
        raise lastbit.Unsupported("not today")

    with pytest.raises(lastbit.NotRun, match="refused 40 cases: not today") as raised:
        lastbit.check("cast", refuses_everything, **TO_BF16)
    assert not isinstance(raised.value, AssertionError)


def test_an_offset_of_32_bits_is_found_by_the_large_tier():
    def wraps(x):
        return to_bf16(np.lib.stride_tricks.as_strided(x, strides=(x.strides[0] % 2**31, 4)))

    lastbit.check("cast", to_bf16, large=1, **TO_BF16)
    with pytest.raises(lastbit.Finding, match=r"\d{10} apart"):
        lastbit.check("cast", wraps, large=True, **TO_BF16)


def test_a_promise_of_the_same_bits_is_held():
    def jitters(x):
        y = lastbit.run("softmax", x)["y"]
        return np.where((y > 0) & (y < 1), np.nextafter(y, np.random.choice(np.float32([0, 1]))), y)

    options = {"rows": range(4), "cols": range(20), "batch": 1, "cases": 20}
    lastbit.check("softmax", jitters, **options)
    with pytest.raises(lastbit.Finding, match=r"varies.*repeatable=True"):
        lastbit.check("softmax", jitters, repeatable=1, **options)


def test_identify_names_the_conventions_and_check_takes_them():
    def quantize(x):
        return lastbit.run("mx_quantize", x, preset="ocp")

    found = lastbit.identify("mx_quantize", quantize)
    assert (found.conventions["rule"], found.unexplained) == ("floor", 0)
    assert "ocp" in found.presets and "te" not in found.presets
    lastbit.check("mx_quantize", quantize, cases=20, **found.parameters)
    with pytest.raises(lastbit.NotRun, match="answered none"):
        lastbit.identify("cast", lambda x: 1 / 0)


def test_identify_passes_on_the_parameters_that_it_was_given():
    def quantize(x):
        return lastbit.run("mx_quantize", x, preset="ocp", to="e2m1")

    found = lastbit.identify("mx_quantize", quantize, to="e2m1", dtype="bf16", cols=64, cases=100)
    assert (found.parameters["to"], found.parameters["dtype"]) == ("e2m1", "bf16")
    lastbit.check("mx_quantize", quantize, cols=64, cases=20, **found.parameters)


def test_a_finding_that_needs_nan_or_inf_names_the_precondition():
    with pytest.raises(lastbit.Finding, match='values="finite"'):
        lastbit.check("cast", lambda x: np.nan_to_num(x), to="f32", cases=50)


def test_findings_are_replayed_first_within_their_preconditions():
    def check(is_mended, **options):
        return lastbit.check("cast", lambda x: to_bf16(x) if is_mended else needs_whole_blocks(x), **options)

    with pytest.raises(lastbit.Finding) as first:
        check(False, **TO_BF16)
    with pytest.raises(lastbit.Finding) as second:
        check(False, **TO_BF16 | {"cases": 1})
    assert [run["source"] for run in second.value.report.data["runs"]] == ["replayed"]
    assert [run["passed"] for run in check(True, **TO_BF16).data["runs"]] == [1, 40]
    assert check(False, **TO_BF16 | {"cols": 8}).passed == 40

    command = first.value.report.findings[0]["replay"]
    assert eval(command, {"lastbit": lastbit, "fn": to_bf16}).passed == 1
    with pytest.raises(lastbit.Finding, match="a bad width"):
        eval(command, {"lastbit": lastbit, "fn": needs_whole_blocks})
    with pytest.raises(lastbit.NotRun, match="one function computes one op"):
        lastbit.replay(ROOT / "corpus", to_bf16)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"op": "cats"}, ValueError, "unknown op 'cats'. The ops: .*cast"),
        ({"too": "bf16"}, ValueError, "cast has no parameter 'too'"),
        ({"to": "e9m9"}, ValueError, "e9m9"),
        ({"cols": range(0)}, ValueError, "cols has no values"),
        ({"values": "nice"}, ValueError, "any, finite, moderate"),
        ({"cases": 0}, ValueError, "cases must be an integer from 1"),
        ({"framework": "jax"}, ValueError, "numpy or torch"),
        ({"device": "cuda"}, ValueError, "framework='torch'"),
        ({"fn": lambda x, too: x}, TypeError, "does not fit cast.*'too'"),
        ({"fn": 3}, TypeError, "must be a function"),
        ({"fn": functools.partial(print, end=threading.Lock())}, lastbit.NotRun, "cannot be sent"),
    ],
)
def test_mistakes_are_named_and_are_no_findings(options, error, words):
    with pytest.raises(error, match=words):
        lastbit.check(**{"op": "cast", "fn": to_bf16} | options)


def test_the_numpy_example_is_caught_and_passes_once_mended():
    copy_example("numpy")
    replace_in("test_quantize.py", "preset=", "cases=150, preset=")
    printed = python("-B", "-m", "pytest", status=1)
    assert "wrong value in scales_rows" in printed
    assert "rows=1 cols=1 " in printed
    replace_in("quantize.py", "np.ones", "np.zeros")
    python("-B", "-m", "pytest")
