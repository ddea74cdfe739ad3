"""A PyTorch function as an op: what is stated, how the kernel is called, and what is refused."""

import functools
import os
import signal
import subprocess
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import ROOT, finding_of

import lastbit

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")

FEW = {"framework": "torch", "cases": 30}


def rms_norm(x, weight, eps):
    h = x.float()
    h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)
    return weight * h.to(x.dtype)


def double(x):
    return x * 2


RMS = lastbit.op(rms_norm, x="bf16[M, N]", weight="bf16[N]", eps=[1e-6, 1e-5], returns="bf16[M, N]")
DOUBLE = lastbit.op(double, x="f32[M, N]", returns="f32[M, N]")


def test_a_fused_numpy_kernel_passes_and_the_report_says_how_tightly():
    def fused(a, b, eps, N):
        h = a.astype(np.float32)
        scale = 1 / np.sqrt((h * h).sum(-1, keepdims=True) / np.float32(N) + np.float32(eps))
        return (h * scale * b.astype(np.float32)).astype(ml_dtypes.bfloat16)

    report = lastbit.check(RMS, fused, cases=30)
    share = report.data["runs"][0]["ranges"]["y"]
    assert share["pinned"] > 0.7 * share["elements"]
    assert "pinned to one or two codes" in report.text
    assert "values=moderate (the default" in report.text


def test_every_value_of_a_parameter_is_drawn_and_a_check_may_replace_them():
    def fixed_eps(x, weight):
        return rms_norm(x, weight, 1e-6)

    assert "eps=1e-05" in finding_of(RMS, fixed_eps, **FEW)["case:"]
    lastbit.check(RMS, fixed_eps, eps=1e-6, **FEW)


def test_parameters_reach_the_kernel_as_they_were_given():
    values = {"third": 1 / 3, "flag": True, "mode": "Tanh", "digits": "12", "shape": (1, 2), "nothing": None}

    def reference(x, third, flag, mode, digits, shape, nothing, dtype, default=0.5):
        return x.to(dtype)

    def kernel(x, third, flag, mode, digits, shape, nothing, dtype, default):
        assert repr([third, flag, mode, digits, shape, nothing]) == repr(list(values.values()))
        assert default == 0.5
        return x.to(lastbit.dtype(dtype, "torch"))

    op = lastbit.op(reference, x="f32[N]", dtype=["bf16", "f16"], returns="dtype[N]", **values)
    lastbit.check(op, kernel, **FEW)


def test_extents_follow_arithmetic_and_whole_parameters():
    def reference(x, scales, k):
        first, second = x.chunk(2, -1)
        return (first * second).repeat(k, 1), scales

    returns = {"y": "f32[k*M, D//2]", "same": "f32[ceil(D/8) + 1]"}
    op = lastbit.op(reference, x="f32[M, D]", scales="f32[ceil(D/8) + 1]", k=[1, 3], returns=returns)

    def kernel(x, scales, k, D):
        assert D % 2 == 0
        return reference(x, scales.clone(), k)

    lastbit.check(op, kernel, **FEW)


def test_tensors_have_from_no_dimension_to_six():
    def reference(x, scale):
        return x * scale, x.amax()

    returns = {"y": "f32[A, B, C, 2, E, F]", "top": "f32[]"}
    op = lastbit.op(reference, x="f32[A, B, C, 2, E, F]", scale="f32[]", returns=returns)

    def kernel(x, scale, out_top):
        assert (x.ndim, scale.ndim, out_top.ndim) == (6, 0, 0)
        out_top.copy_(x.amax())
        return x * scale

    lastbit.check(op, kernel, layouts="strided", **FEW)
    assert finding_of(op, lambda x, scale: (x * scale, x[0].amax()), **FEW)["tensor"] == "top"


def test_an_op_may_have_no_extent():
    op = lastbit.op(double, x="f32[3, 5]", returns="f32[3, 5]")
    lastbit.check(op, double, framework="torch", cases=40)
    assert finding_of(op, lambda x: x.abs() * 2, **FEW)["kind"] == "wrong-value"


def test_tensors_go_by_position_around_parameters():
    def reference(x, alpha, y):
        return x - alpha * y

    op = lastbit.op(reference, x="f32[K]", alpha=2, y="f32[K]", returns="f32[K]")
    for kernel in (
        reference,
        lambda a, alpha, b: a - alpha * b,
        lambda y, x: x - 2 * y,
        lambda Q, K: Q - 2 * K,
    ):
        lastbit.check(op, kernel, framework="torch", cases=4)


def test_where_of_the_op_and_of_the_check_both_hold():
    op = lastbit.op(double, x="f32[M, N]", returns="f32[M, N]", where=lambda M, N: M < N)

    def kernel(x):
        assert x.shape[0] < x.shape[1]
        assert x.shape[1] % 3 == 0
        return x * 2

    lastbit.check(op, kernel, where=lambda N: N % 3 == 0, **FEW)


def test_the_weights_of_a_module_are_drawn_and_passed_by_name():
    def module():
        return torch.nn.Sequential(torch.nn.LayerNorm(24))

    class Scaled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = module()

        def forward(self, x):
            return self.norm(x)

    op = lastbit.op(Scaled(), x="f32[M, 24]", returns="f32[M, 24]")
    layer_norm = torch.nn.functional.layer_norm
    lastbit.check(
        op, lambda x, norm_0_bias, norm_0_weight: layer_norm(x, [24], norm_0_weight, norm_0_bias), **FEW
    )
    lastbit.check(op, Scaled(), **FEW)
    finding = finding_of(op, lambda x, norm_0_weight, norm_0_bias: layer_norm(x, [24], norm_0_weight), **FEW)
    assert "norm_0_bias[" in finding["input:"]


def test_a_buffer_of_a_module_is_drawn_if_it_is_stated():
    norm = torch.nn.BatchNorm1d(4, affine=False).eval()
    op = lastbit.op(norm, input="f32[M, 4]", running_mean="f32[4]", returns="f32[M, 4]")
    lastbit.check(
        op, lambda x, running_mean: (x - running_mean) / (1 + 1e-5) ** 0.5, framework="torch", cases=4
    )
    with pytest.raises(lastbit.Finding):
        lastbit.judge(op, torch.ones(1, 4), running_mean=torch.full([4], 3.0), got=norm(torch.ones(1, 4)))


def test_guards_and_huge_pitches_are_as_for_a_built_in_op():
    def spills(x, out_y):
        out_y.as_strided([x.shape[1] + 1], [1]).fill_(0)
        out_y.copy_(x * 2)

    assert finding_of(DOUBLE, spills, M=1, **FEW)["kind"] == "stray-write"

    def narrow_stride(x):
        return x.as_strided(x.shape, [x.stride(0) % 2**31, 1]) * 2

    lastbit.check(DOUBLE, narrow_stride, **FEW)
    lastbit.check(DOUBLE, double, framework="torch", large=True, cases=4)
    with pytest.raises(lastbit.Finding, match="32 bits"):
        lastbit.check(DOUBLE, narrow_stride, framework="torch", large=True, cases=4)


def test_a_promise_of_batch_invariance_is_checked():
    op = lastbit.op(lambda x: x.sum(-1), x="f32[M, N]", returns="f32[M]")

    def in_order(x):
        return np.cumsum(x, -1, dtype=np.float32)[:, -1]

    lastbit.check(op, in_order, batch_invariant=True, cases=30)
    varies = finding_of(
        op, lambda x: in_order(x if len(x) == 1 else x[:, ::-1]), batch_invariant=True, cases=30
    )
    assert varies["kind"] == "varies"


PLUGIN = """
#include <lastbit/wrap.h>
LASTBIT_KERNEL(scaled, call) {
  const auto x = call.tensor<const float>("x");
  const auto y = call.tensor<float>("y");
  for (int64_t row = 0; row < x.rows; ++row)
    for (int64_t col = 0; col < call.integer("N"); ++col)
      y.data[row * y.stride + col] = x.data[row * STRIDE + col] * call.real("factor") + call.integer("shift");
}
"""


def test_a_plugin_may_be_the_kernel():
    def scaled(x, factor, shift):
        return x * factor + shift

    op = lastbit.op(scaled, x="f32[M, N]", factor=[0.1, 3], shift=[7, -2], returns="f32[M, N]")
    Path("plugin.cpp").write_text(PLUGIN)
    for name, stride in (("right.so", "x.stride"), ("wrong.so", "x.cols")):
        flags = ["-std=c++17", "-shared", "-fPIC", f"-I{ROOT}/include", f"-DSTRIDE={stride}"]
        subprocess.run(["c++", *flags, "plugin.cpp", "-o", name], check=True)
    lastbit.check(op, plugin="right.so", cases=30)
    finding = finding_of(op, plugin="wrong.so", cases=30)
    assert "plugin='wrong.so'" in finding["replay"]
    lastbit.replay(finding["case"], plugin="right.so", op=op)
    with pytest.raises(lastbit.NotRun, match=r"double.*scaled"):
        lastbit.check(DOUBLE, plugin="right.so")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": "bf16[M, N"}, r"x: 'bf16\[M, N' needs ',' or '\]' at its end"),
        ({"x": "bf16[M, 2N]"}, r"Write a product as 2\*N"),
        ({"x": "bf16[M, sqrt(N)]"}, "calls sqrt"),
        ({"x": "f64[M, N]"}, "'f64' is no format and no parameter. The formats: f32"),
        ({"x": "bf16[A, B, C, D, E, F, G]"}, "the limit is 6"),
        ({"x": "bf16[M, eps]"}, "eps serves as an extent"),
        ({"x": "bf16[M, weight]"}, "weight is the name of two things"),
        ({"x": torch.ones(2)}, "x is an array"),
        ({"eps": []}, "eps has 0 values"),
        ({"eps": object()}, "functools.partial"),
        ({"epsilon": 1}, "rms_norm has no argument 'epsilon'. Its arguments: x, weight, eps"),
        ({"returns": ["bf16[M, N]"]}, "or a dict of them"),
        ({"returns": {"x": "f32[M, N]"}}, "updated in place, and must be bf16"),
        ({"casts": "never"}, "optional"),
        ({"x": lastbit.Input("bf16[M, N]", unused=lambda length: length)}, "cannot be given 'length'"),
    ],
)
def test_a_wrong_definition_is_refused_at_once(arguments, message):
    usual = {"x": "bf16[M, N]", "weight": "bf16[N]", "eps": 1e-6, "returns": "bf16[M, N]"}
    with pytest.raises((TypeError, ValueError), match=message):
        lastbit.op(rms_norm, **usual | arguments)


def test_an_argument_that_is_not_stated_is_named_unless_it_is_bound():
    usual = {"x": "bf16[M, N]", "weight": "bf16[N]", "returns": "bf16[M, N]"}
    with pytest.raises(TypeError, match="takes 'eps', which is not stated"):
        lastbit.op(rms_norm, **usual)
    bound = functools.partial(rms_norm, eps=1e-6)
    lastbit.check(lastbit.op(bound, **usual), bound, framework="torch", cases=3)


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (lambda x, weight, epsilon: x, {}, "does not fit rms_norm: missing .*'epsilon'.*M, N, eps"),
        (lambda x: x, {}, "It gets x, weight"),
        (rms_norm, {"cols": 3}, "no parameter 'cols'. Its parameters: M, N, eps"),
        (rms_norm, {"allow": ["atol"]}, "any of: tanh_approx"),
    ],
)
def test_a_check_that_does_not_fit_is_refused(kernel, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lastbit.check(RMS, kernel, **options)


def test_an_exception_in_the_reference_is_neither_a_finding_nor_a_pass():
    def third_column(x):
        return x[:, 2]

    op = lastbit.op(third_column, x="f32[M, N]", returns="f32[M]")
    with pytest.raises(IndexError) as raised:
        lastbit.check(op, lambda x: x[:, 0], N=2, **FEW)
    with pytest.raises(IndexError):
        lastbit.check(op, third_column, N=2, **FEW)
    assert "third_column" in [entry.name for entry in raised.traceback]
    assert "not in the kernel. The case: M=" in raised.value.__notes__[0]
    with pytest.raises(ValueError, match=r"has the shape \[2\], and `returns` makes it \[3\]"):
        lastbit.check(
            lastbit.op(third_column, x="f32[M, N]", returns="f32[N]"), lambda x: x[0], M=2, N=3, **FEW
        )


def test_ctrl_c_stops_a_reference_that_never_ends():
    main = threading.main_thread().ident

    def endless(x):
        signal.pthread_kill(main, signal.SIGINT)
        while True:
            os.sched_yield()

    with pytest.raises(KeyboardInterrupt):
        lastbit.check(lastbit.op(endless, x="f32[N]", returns="f32[N]"), double, **FEW)
    lastbit.check(DOUBLE, double, cases=2)
