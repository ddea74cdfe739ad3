"""lastbit.judge on NumPy arrays."""

import ml_dtypes
import numpy as np
import pytest
from conftest import to_bf16

import lastbit

X = np.random.default_rng(0).normal(size=(2, 3, 5, 64)).astype(np.float32)


@pytest.mark.parametrize("x", [X, X.T, X[::-1, :, 1:, ::3], X[0, 0, 0], X.astype(">f4")])
def test_any_view_is_judged_and_the_format_comes_from_the_output(x):
    y = to_bf16(x.astype(np.float32))
    report = lastbit.judge("cast", x, got=y)
    assert (report.passed, report.data["runs"][0]["output_elements"]) == (1, x.size)
    y[(1,) * y.ndim] *= 2
    with pytest.raises(lastbit.Finding, match="wrong value in y") as raised:
        lastbit.judge("cast", x, got=y)
    assert lastbit.replay(raised.value.report.findings[0]["case"], to_bf16).passed == 1


def test_outputs_go_by_place_or_by_name_and_may_be_bytes():
    out = lastbit.run("mx_quantize", X, to="e5m2")
    lastbit.judge("mx_quantize", X, got=out)
    lastbit.judge("mx_quantize", X, got=[array.view(np.uint8) for array in out.values()], to="e5m2")
    with pytest.raises(lastbit.Finding, match="rule=rceil"):
        lastbit.judge("mx_quantize", X, got=out, rule="floor")
    with pytest.warns(lastbit.PartlyJudged, match="q_rows"):
        lastbit.judge("mx_quantize", X, got=(None, out["scales_rows"]), to="e5m2")


def test_fp4_may_be_packed_or_not():
    lastbit.judge("cast", X[..., :7], got=X[..., :7].astype(ml_dtypes.float4_e2m1fn))
    lastbit.judge(
        "nvfp4_quantize", X, tensor_scale=0.5, got=lastbit.run("nvfp4_quantize", X, np.float32([0.5]))
    )


def test_optional_tensors_turn_their_switches_on():
    out = lastbit.run("mx_quantize", X, grad=-X, act="relu", backward=1, axis="both", dbias=1)
    report = lastbit.judge("mx_quantize", X, grad=-X, act="relu", got=out)
    assert report.data["runs"][0]["output_elements"] == sum(array.size for array in out.values())


def test_bits_that_were_saved_as_integers_need_their_format():
    bits = to_bf16(X).view(np.int16)
    lastbit.judge("cast", bits, dtype="bf16", got=to_bf16(X).astype(np.float32))
    with pytest.raises(ValueError, match="dtype="):
        lastbit.judge("cast", bits, got=X)


def test_a_mask_counts():
    mask = X[:, :1, :1] > -1
    lastbit.judge("softmax", X, mask=mask, got=lastbit.run("softmax", X, mask=mask))
    with pytest.raises(lastbit.Finding):
        lastbit.judge("softmax", X, mask=mask, got=lastbit.run("softmax", X))


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        (X, {"got": {}}, "got has no output"),
        (X, {"got": (X, X)}, "got has 2 outputs, for y"),
        (X, {"got": {"z": X}}, "no output 'z'"),
        (X, {"got": "y.npy"}, "'y' is a str"),
        (X, {"got": X[..., :9]}, "y must be .* here, and the output y is"),
        (X, {"got": X.swapaxes(0, 1)}, "y must have its leading dimensions"),
        (X, {"got": X, "out_y": X}, "takes no out_y"),
        (X.astype(np.float64), {"got": X}, "the input x is float64"),
    ],
)
def test_mistakes_are_named(x, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        lastbit.judge("cast", x, **options)
