"""The ranges of math=fast: what they must reject at extreme inputs, and how little they leave unjudged."""

import ml_dtypes
import numpy as np
import pytest

import lastbit

F32 = np.float32
SMALL = {"rows": range(1, 9), "cols": range(1, 300), "cases": 200}
SOFTMAX = {"empty_row": "nan", "batch": 1, **SMALL}


def softmax(x):
    np.seterr(all="ignore")
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def rows_with(condition):
    return condition.any(-1, keepdims=True)


def top_of(x):
    return x.max(-1, keepdims=True)


def nan_beside_a_mask(x):
    return np.where(rows_with(np.isfinite(x) & (x < -1e30)) & (abs(top_of(x)) < 100), F32("nan"), softmax(x))


def leaks_through_a_mask(x):
    return softmax(x) + np.where(np.isfinite(x) & (x < -1e30) & (abs(top_of(x)) < 100), F32(1e-6), F32(0))


def times_at(factor, least, most):
    def scaled(x):
        y = softmax(x)
        return np.where((y == 1) & (abs(top_of(x)) > least) & (abs(top_of(x)) < most), F32(factor), y)

    return scaled


def negative_when_huge(x):
    return np.where(abs(top_of(x)) > 1e10, -softmax(x), softmax(x))


def uniform_when_huge(x):
    return np.where(np.isfinite(top_of(x)) & (abs(top_of(x)) > 1e10), F32(1 / x.shape[-1]), softmax(x))


@pytest.mark.parametrize("values", ["any", "finite"])
def test_a_plain_softmax_passes(values):
    lastbit.check("softmax", softmax, values=values, **SOFTMAX)


@pytest.mark.parametrize(
    "wrong",
    [
        nan_beside_a_mask,
        leaks_through_a_mask,
        times_at(1.1, 5e5, 1e7),
        times_at(0.9, 5e5, 1e7),
        times_at(1.1, 1e10, np.inf),
        negative_when_huge,
        uniform_when_huge,
    ],
)
def test_a_softmax_that_is_wrong_only_at_large_scores_fails(wrong):
    with pytest.raises(lastbit.Finding):
        lastbit.check("softmax", wrong, **SOFTMAX)


def gradient(y, dy):
    np.seterr(all="ignore")
    return y * (dy - (y * dy).sum(-1, keepdims=True))


def test_the_textbook_gradient_passes():
    lastbit.check("softmax_backward", gradient, **SMALL)


def test_pytorchs_own_gradient_passes():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")

    def backward(y, dy):
        return torch._softmax_backward_data(dy, y, -1, y.dtype)

    lastbit.check("softmax_backward", backward, framework="torch", **SMALL)


def test_a_gradient_that_hides_an_overflow_fails():
    def hides(y, dy):
        dx = gradient(y, dy)
        return np.where(np.isinf(dx), F32(0), dx)

    with pytest.raises(lastbit.Finding):
        lastbit.check("softmax_backward", hides, **SMALL)


def fused_activation(op_input, spoil):
    """Quantizes silu(x), with `spoil` applied to it first."""
    np.seterr(all="ignore")
    return lastbit.run("mx_quantize", spoil(op_input, op_input / (1 + np.exp(-op_input))), backend="ref")


def test_an_activation_keeps_the_sign_of_its_input():
    lastbit.check("mx_quantize", lambda x: fused_activation(x, lambda _, v: v), act="silu", **SMALL)

    def wrong_tail(x, v):
        return np.where(np.isfinite(x) & (x < -20), x * F32(-1e-4), v)

    with pytest.raises(lastbit.Finding):
        lastbit.check("mx_quantize", lambda x: fused_activation(x, wrong_tail), act="silu", **SMALL)


def by_power_of_two(raise_scale):
    def quantize(x):
        np.seterr(all="ignore")
        amax = np.abs(x).max(-1, keepdims=True)
        scale = np.where(np.isfinite(amax), raise_scale(np.maximum(amax, F32(1e-4)) / F32(448)), F32("nan"))
        return np.clip(x / scale, -448, 448).astype(ml_dtypes.float8_e4m3fn), scale

    return quantize


def test_a_scale_raised_through_an_f32_logarithm_fails():
    settings = {"preset": "deepgemm", "pow2": 1, **SMALL, "cols": range(1, 129)}
    by_bits = by_power_of_two(lambda s: ((s.view(np.uint32) + 0x7FFFFF) & 0x7F800000).view(F32))
    lastbit.check("dynamic_quantize", by_bits, **settings)
    by_logarithm = by_power_of_two(lambda s: np.exp2(np.ceil(np.log2(s))))
    with pytest.raises(lastbit.Finding, match="rounds log2"):
        lastbit.check("dynamic_quantize", by_logarithm, **settings)


def test_nvfp4_under_a_tensor_scale_just_past_the_budget_fails():
    def off_by(units):
        def quantize(x, tensor_scale):
            np.seterr(all="ignore")
            return lastbit.run("nvfp4_quantize", x, tensor_scale * F32(1 + units * 2**-24), backend="ref")

        return quantize

    lastbit.check("nvfp4_quantize", off_by(24), **SMALL)
    with pytest.raises(lastbit.Finding):
        lastbit.check("nvfp4_quantize", off_by(40), **SMALL)


@pytest.mark.parametrize("subnormals_go_up", [False, True])
def test_e8m0_may_round_a_small_subnormal_either_way(subnormals_go_up):
    def cast(x, least_going_up):
        bits = x.view(np.uint32) & 0x7FFFFFFF
        codes = np.where(bits < 0x800000, bits >= least_going_up, np.minimum((bits + 0x400000) >> 23, 254))
        return np.where(np.isnan(x), 255, codes).astype(np.uint8).view(ml_dtypes.float8_e8m0fnu)

    settings = {"to": "e8m0", "round": "nearest", **SMALL}
    lastbit.check("cast", lambda x: cast(x, 0x400001 if subnormals_go_up else 0x600000), **settings)
    with pytest.raises(lastbit.Finding):
        lastbit.check("cast", lambda x: cast(x, 0x400000 if subnormals_go_up else 0x600001), **settings)


@pytest.mark.parametrize("backend", ["ref", "emu"])
def test_our_own_e8m0_cast_sends_such_a_subnormal_up(backend):
    x = np.uint32([[0x400000, 0x400001, 0x5FFFFF]]).view(F32)
    y = lastbit.run("cast", x, to="e8m0", round="nearest", backend=backend)["y"]
    assert y.view(np.uint8).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize(
    ("op", "values"),
    [
        ("nvfp4_quantize", "any"),
        ("softmax", "any"),
        ("softmax", "finite"),
        ("softmax_backward", "any"),
        ("softmax_backward", "finite"),
        ("dynamic_quantize", "any"),
        ("mx_quantize", "any"),
    ],
)
def test_a_default_check_leaves_under_a_twentieth_unjudged(op, values):
    report = lastbit.check(op, lambda *inputs: lastbit.run(op, *inputs, backend="ref"), values=values)
    (run,) = report.data["runs"]
    assert run["open_elements"] < 0.05 * run["output_elements"]
