"""norm_quantize and glu_quantize: honest kernels pass however they round, and their faulty twins do not."""

import math
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import lastbit

F32 = np.float32
E4M3 = ml_dtypes.float8_e4m3fn
SMALL = {"rows": range(1, 5), "cols": range(1, 300), "cases": 40}
VLLM_FLOOR = F32(1 / (512 * 448))


def rounded(x, like):
    return x.astype(like.dtype).astype(F32)


def to_fp8(v, group, scale_floor, amax_floor, fault):
    """As serving engines quantize: a maximum that skips NaN, and a clamp that turns it into 448."""
    cols = v.shape[1]
    starts = range(0, cols, group or cols)
    amax = np.fmax(np.fmax.reduceat(abs(v), starts, 1), F32(amax_floor))
    scales = np.maximum(amax / F32(448), F32(scale_floor))
    t = v / np.repeat(scales, group or cols, 1)[:, :cols]
    if fault == "scale_a_little_high":
        scales = scales * F32(1.03)
    return np.fmax(np.fmin(t, 448), -448).astype(E4M3), scales


def norm(x, weight, bias=None, residual=None, *, norm, eps, group, scale_floor, amax_floor, way="", fault=""):
    np.seterr(all="ignore")
    cols = x.shape[1]
    h = x.astype(F32) if residual is None else x.astype(F32) + residual.astype(F32)
    stored = x if fault == "residual_out_is_x" else h.astype(x.dtype)
    h = rounded(h, x) if way == "rounds_every_step" else h
    counted = h[:, : max(cols - 1, 1)] if fault == "last_column_not_summed" else h
    mean = counted.sum(1, keepdims=True) / F32(cols) if norm == "layer" else F32(0)
    squares = np.square(counted - mean)
    if fault == "squares_in_16_bits":
        squares = rounded(squares.astype(np.float16), x)
    total = np.cumsum(squares, 1)[:, -1:] if way == "one_thread" else squares.sum(1, keepdims=True)
    variance = total / F32(max(cols - 1, 1) if fault == "divides_by_one_less" else cols)
    if fault == "variance_from_squares":
        variance = np.square(h).mean(1, keepdims=True) - mean * mean
    eps = F32(1e-5 if fault == "eps_built_in" else eps)
    rstd = 1 / (np.sqrt(variance) + eps if fault == "eps_outside_the_root" else np.sqrt(variance + eps))
    w = weight.astype(F32)
    v = (h - mean) * (rstd * w) if way == "one_thread" else (h - mean) * rstd * w
    if way == "rounds_every_step":
        v = rounded(rounded((h - mean) * rstd, x) * w, x)
    if bias is not None:
        v = v + bias.astype(F32) * (w if fault == "bias_before_weight" else 1)
    outputs = to_fp8(v if way == "one_thread" else rounded(v, x), group, scale_floor, amax_floor, fault)
    return outputs if residual is None else (*outputs, stored)


ACTIVATIONS = {
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: F32(0.5) * x * (1 + np.tanh(F32(0.7978845608) * (x + F32(0.044715) * x * x * x))),
    "gelu_erf": lambda x: F32(0.5) * x * (1 + np.vectorize(math.erf, otypes=[F32])(x * F32(0.5**0.5))),
    "relu": lambda x: np.maximum(x, 0),
}


def glu(x, up, *, act, group, scale_floor, amax_floor, way="", fault=""):
    np.seterr(all="ignore")
    x, up = (up, x) if fault == "halves_swapped" else (x, up)
    gate = ACTIVATIONS["gelu" if fault == "tanh_for_erf" else act](x.astype(F32))
    if fault == "gate_in_fp8":
        gate = np.where(abs(gate) < 448, gate.astype(E4M3).astype(F32), gate)
    v = rounded(rounded(gate, x) * up.astype(F32), x) if way == "rounds_every_step" else gate * up.astype(F32)
    return to_fp8(v, group, scale_floor, amax_floor, fault)


EVERY_NORM = {
    "preset": "vllm",
    "norm": ["rms", "layer"],
    "bias": [0, 1],
    "residual": [0, 1],
    "group": [0, 32],
}
EVERY_DTYPE = {"dtype": ["bf16", "f16", "f32"]}


@pytest.mark.parametrize("way", ["", "one_thread", "rounds_every_step"])
def test_an_honest_norm_passes(way):
    lastbit.check(
        "norm_quantize", partial(norm, way=way), **EVERY_NORM, **EVERY_DTYPE, **SMALL | {"cases": 100}
    )


@pytest.mark.parametrize("way", ["", "rounds_every_step"])
@pytest.mark.parametrize("preset", ["vllm", "sglang"])
def test_an_honest_glu_passes(way, preset):
    lastbit.check(
        "glu_quantize", partial(glu, way=way), preset=preset, act=[*ACTIVATIONS], **EVERY_DTYPE, **SMALL
    )


@pytest.mark.parametrize(
    ("fault", "settings"),
    [
        ("last_column_not_summed", {"rows": 1, "cols": 1024}),
        ("divides_by_one_less", {}),
        ("squares_in_16_bits", {}),
        ("eps_built_in", {}),
        ("eps_outside_the_root", {}),
        ("scale_a_little_high", {}),
        ("variance_from_squares", {"norm": "layer"}),
        ("bias_before_weight", {"bias": 1}),
        ("residual_out_is_x", {"residual": 1}),
    ],
)
def test_a_faulty_norm_is_caught(fault, settings):
    settings = {"preset": "vllm", "dtype": "bf16", "values": "moderate"} | SMALL | settings
    with pytest.raises(lastbit.Finding, match="wrong value"):
        lastbit.check("norm_quantize", partial(norm, fault=fault), **settings)


@pytest.mark.parametrize("fault", ["halves_swapped", "tanh_for_erf", "gate_in_fp8"])
def test_a_faulty_glu_is_caught(fault):
    settings = {"preset": "vllm", "act": "gelu_erf", "dtype": "bf16", "values": "moderate"} | SMALL
    with pytest.raises(lastbit.Finding, match="wrong value"):
        lastbit.check("glu_quantize", partial(glu, fault=fault), **settings)


def test_eager_pytorch_passes():
    functional = pytest.importorskip(
        "torch.nn.functional", reason="PyTorch is not installed: ./dev test installs it"
    )

    def normalize(x, weight, *, norm, eps):
        if norm == "layer":
            return functional.layer_norm(x, x.shape[-1:], weight, eps=eps)
        return functional.rms_norm(x, x.shape[-1:], weight, eps)

    def gated(x, up, *, act):
        if act.startswith("gelu"):
            return functional.gelu(x, approximate="tanh" if act == "gelu" else "none") * up
        return getattr(functional, act)(x) * up

    settings = {"scheme": "none", "framework": "torch"} | EVERY_DTYPE | SMALL | {"cases": 100}
    lastbit.check("norm_quantize", normalize, norm=["rms", "layer"], **settings)
    lastbit.check("glu_quantize", gated, act=[*ACTIVATIONS], **settings)


def test_a_floor_that_is_built_in_is_named():
    def with_floor(x, up):
        return glu(x, up, act="silu", group=0, scale_floor=VLLM_FLOOR, amax_floor=0)

    with pytest.raises(lastbit.Finding, match=r"matches `[^`]*scale_floor=4\.359"):
        lastbit.check("glu_quantize", with_floor, dtype="bf16", values="moderate", **SMALL)


@pytest.mark.parametrize(
    "quantizer",
    [
        {"scheme": "dynamic", "to": "int8"},
        {"scheme": "dynamic", "to": "e4m3", "group": 128, "scale_type": "e8m0", "amax_ceiling": 2},
        {"scheme": "mx", "to": "e2m1", "scale_layout": "swizzled", "ties": "away"},
    ],
)
@pytest.mark.parametrize("op", ["norm_quantize", "glu_quantize"])
def test_our_fused_kernel_gives_the_bits_of_the_two_apart(op, quantizer):
    x, up = np.random.default_rng(0).normal(size=(2, 3, 1000)).astype(ml_dtypes.bfloat16)
    inputs = (x, up[0] if op == "norm_quantize" else up)
    (y,) = lastbit.run(op, *inputs, scheme="none", backend="emu").values()
    settings = {name: value for name, value in quantizer.items() if name != "scheme"}
    apart = lastbit.run(f"{quantizer['scheme']}_quantize", y, backend="emu", **settings).values()
    fused = lastbit.run(op, *inputs, backend="emu", **quantizer).values()
    assert [output.tobytes() for output in fused] == [output.tobytes() for output in apart]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheme": "mx", "to": "int8"}, "scheme=mx has no to=int8"),
        ({"group": 96}, "a power of two from 16 to 512"),
        ({"to": "int8", "qmax": 448}, "more than int8 can hold"),
        ({"eps": 0}, "eps cannot be '0'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        lastbit.run("norm_quantize", np.ones((1, 8), F32), np.ones(8, F32), backend="ref", **settings)
