"""Conventions that ops gained after their first release, and the libraries that have them."""

import ml_dtypes
import numpy as np
import pytest
from test_presets import SMALL, known_lines

import lastbit

NO_TORCHAO = "torchao is not installed: ./dev test installs it"


def bf16_ties_away(x):
    bits = x.view(np.uint32)
    return ((bits + 0x8000) >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)


def test_ties_away_passes_only_when_named_and_is_identified():
    settings = {"to": "bf16", "values": "finite"}
    lastbit.check("cast", bf16_ties_away, ties="away", **settings, **SMALL)
    with pytest.raises(lastbit.Finding, match="matches `ties=away`"):
        lastbit.check("cast", bf16_ties_away, **settings, **SMALL)
    assert "ties=away" in str(lastbit.identify("cast", bf16_ties_away, cases=40, **settings))


def test_a_function_keeps_its_own_default_for_an_added_parameter_that_is_not_named():
    def quantize(x, round_scale=True):
        return lastbit.run("dynamic_quantize", x, pow2=round_scale, backend="ref")

    few = SMALL | {"cases": 10}
    lastbit.check("dynamic_quantize", quantize, pow2=1, **few)
    lastbit.check("dynamic_quantize", quantize, round_scale=0, **few)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_smooth_may_have_16_bits(dtype):
    x, smooth = np.array([[127, 1, -3]], np.float32), np.array([1, 2.5, 0.5], dtype)
    outputs = lastbit.run("dynamic_quantize", x, smooth=smooth, backend="emu")
    assert outputs["q"].tolist() == [[127, 2, -2]]


def test_torchaos_float8_rounds_its_scale_to_the_inputs_format():
    quantization = pytest.importorskip("torchao.quantization", reason=NO_TORCHAO)

    def by_rows(x):
        result = quantization.Float8Tensor.from_hp(x.contiguous(), granularity=quantization.PerRow())
        return result.qdata, result.scale

    settings = {"preset": "torchao", "dtype": "bf16", "framework": "torch", "math": ["exact", "fast"]}
    settings |= SMALL | {"cols": range(2, 100), "cases": 60}
    assert all(known_lines("dynamic_quantize", by_rows, **settings))
    with pytest.raises(lastbit.Finding, match="wrong value in scales"):
        lastbit.check(
            "dynamic_quantize", by_rows, round_scale=0, values="finite", findings="more", **settings
        )


def test_torchao_dequantizes_nvfp4_to_the_same_bits():
    nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor", reason=NO_TORCHAO)
    import torch

    def dequantize(q, scales, tensor_scale, to):
        dtype = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}[to]
        codes = q.view(torch.uint8).contiguous()
        return nvfp4.NVFP4Tensor(codes, scales.contiguous(), 16, dtype, tensor_scale[0]).dequantize()

    settings = {"to": ["f32", "bf16", "f16"], "rows": range(2, 5), "cols": range(32, 97, 16), "cases": 60}
    lastbit.check("nvfp4_dequantize", dequantize, math="exact", framework="torch", **settings)


def test_a_reference_may_end_in_the_added_conventions():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")
    settings = {"to": "e4m3", "group": 32, "scale_type": "e8m0", "amax_ceiling": 2, "ties": "away"}

    def reference(x):
        return lastbit.ref.dynamic_quantize(torch.tanh(x.float()) * 3, **settings)

    def kernel(x, **changes):
        return tuple(
            lastbit.run("dynamic_quantize", torch.tanh(x.float()) * 3, **settings | changes).values()
        )

    op = lastbit.op(reference, x="bf16[M, N]", returns={"q": "e4m3[M, N]", "scales": "e8m0[M, ceil(N/32)]"})
    small = {"M": range(1, 4), "N": range(1, 100), "framework": "torch", "cases": 20}
    lastbit.check(op, lambda x: kernel(x), **small)
    with pytest.raises(lastbit.Finding):
        lastbit.check(op, lambda x: kernel(x, amax_ceiling=1), **small)
