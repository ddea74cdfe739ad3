"""The CUDA norms and quantizers of FlashInfer and SGLang, and vLLM's fused ones.

ENGINES names a folder that `python -m bench.prepare` made. Put its `packages` on PYTHONPATH.
"""

import os
from typing import Any

import torch
from judge import ENTRIES, Entry, main
from libraries import built_library, vllm
from serving import FP8, codes_and_scales
from torch import Tensor

GROUP = 128


def built(library: str) -> Any:
    return built_library(os.environ["ENGINES"], library)


def flashinfer_rms_norm(x: Tensor, weight: Tensor, out_y: Tensor, eps: float) -> None:
    built("flashinfer_norms").rmsnorm(out_y, x, weight, eps, False)


def flashinfer_add_rms_norm(x: Tensor, weight: Tensor, residual: Tensor, eps: float) -> object:
    y, total = x.clone(), residual.clone()
    built("flashinfer_norms").fused_add_rmsnorm(y, total, weight, eps, False)
    return y, total


def flashinfer_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, out_y: Tensor, eps: float) -> None:
    built("flashinfer_norms").layernorm(out_y, x, weight.float(), bias.float(), eps)


def flashinfer_norm_fp8(x: Tensor, weight: Tensor, residual: Tensor, eps: float) -> object:
    q, total = torch.empty_like(x, dtype=FP8), residual.clone()
    scales = x.new_empty(x.shape[1] // GROUP, len(x) + -len(x) % 4, dtype=torch.float32)
    kernel = built("flashinfer_norms").fused_add_rmsnorm_fp8_block_quant
    kernel(q, scales, torch.empty_like(x), x, total, weight, eps, False)
    return q, scales.T[: len(x)], total


def flashinfer_softmax(x: Tensor, out_y: Tensor) -> None:
    built("flashinfer_softmax").softmax(x[0], out_y[0], x.new_empty(1 << 20, dtype=torch.uint8))


def sglang_tokens(x: Tensor, out_q: Tensor, out_scales: Tensor) -> None:
    built("sglang_tokens").quantize(x, out_q, out_scales)


def sglang_groups(x: Tensor, out_q: Tensor, out_scales: Tensor) -> None:
    built("sglang_groups").quantize_100(x, out_q, out_scales)


def sglang_glu(x: Tensor, up: Tensor, out_q: Tensor, out_scales: Tensor) -> None:
    built("sglang_groups").quantize_110(torch.cat((x, up), -1), out_q, out_scales)


def vllm_norm(x: Tensor, weight: Tensor, residual: Tensor | None, eps: float, group: int) -> object:
    q, scales = codes_and_scales(x, FP8, group)
    total = None if residual is None else residual.clone()
    if group:
        vllm().rms_norm_per_block_quant(q, x, weight, scales, eps, None, total, group, False)
    else:
        vllm().rms_norm_dynamic_per_token_quant(q, x, weight, scales, eps, None, total)
    return (q, scales) if total is None else (q, scales, total)


def vllm_glu(x: Tensor, up: Tensor, out_q: Tensor, out_scales: Tensor) -> None:
    vllm().silu_and_mul_per_block_quant(out_q, torch.cat((x, up), -1), out_scales, GROUP, None, False)


def widths(step: int) -> dict[str, range]:
    return {"cols": range(step, 8193, step)}


BF16: dict[str, Any] = {"dtype": "bf16", "rows": range(1, 265), "layouts": "contiguous", "values": "finite"}
HALVES = BF16 | {"dtype": ["bf16", "f16"]}
NORM = {"scheme": "none", "eps": [1e-6, 1e-5]} | widths(1)
GROUPS = {"group": GROUP} | widths(GROUP)
SGLANG = {"to": "e4m3", "amax_floor": 1e-10, "apply": "inverse", "nonfinite": "skip", "math": "fast"}
FLASHINFER, VLLM = {"preset": "flashinfer", "residual": 1}, {"preset": "vllm"}
FUSED = {
    "flashinfer-rms_norm": Entry("norm_quantize", flashinfer_rms_norm, HALVES | NORM, {}),
    "flashinfer-add_rms_norm": Entry(
        "norm_quantize", flashinfer_add_rms_norm, HALVES | NORM, {"residual": 1}
    ),
    "flashinfer-layer_norm": Entry(
        "norm_quantize", flashinfer_layer_norm, BF16 | NORM, {"norm": "layer", "bias": 1}
    ),
    "flashinfer-norm_fp8": Entry(
        "norm_quantize",
        flashinfer_norm_fp8,
        HALVES | GROUPS | widths(256),
        FLASHINFER,
    ),
    "flashinfer-softmax": Entry(
        "softmax",
        flashinfer_softmax,
        BF16 | {"dtype": "f32", "batch": 1, "cols": range(1, 200_000), "values": "masked"},
        {"empty_row": "nan"},
    ),
    "sglang-tokens": Entry("dynamic_quantize", sglang_tokens, BF16 | widths(4), SGLANG | {"amax_floor": 0}),
    "sglang-groups": Entry("dynamic_quantize", sglang_groups, BF16 | GROUPS, SGLANG),
    "sglang-glu": Entry("glu_quantize", sglang_glu, BF16 | GROUPS, {"preset": "sglang"}),
    "vllm-norm_tokens": Entry("norm_quantize", vllm_norm, HALVES | widths(1) | {"residual": [0, 1]}, VLLM),
    "vllm-norm_groups": Entry("norm_quantize", vllm_norm, HALVES | GROUPS | {"residual": [0, 1]}, VLLM),
    "vllm-glu": Entry("glu_quantize", vllm_glu, HALVES | GROUPS, VLLM),
}

if __name__ == "__main__":
    ENTRIES.clear()
    ENTRIES.update(FUSED)
    main()
