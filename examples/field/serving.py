"""Norms and quantizers of vLLM, SGLang and torchao. Each entry needs only its own library."""

import functools
import importlib
from typing import Any

import torch
from judge import ENTRIES, Entry, main
from layers import MATRIX, SIZES, example
from libraries import vllm
from torch import Tensor

import lastbit

FP8 = torch.float8_e4m3fn


def codes_and_scales(x: Tensor, dtype: torch.dtype, group: int = 0) -> tuple[Tensor, Tensor]:
    groups = x.shape[1] // group if group else 1
    return x.new_empty(x.shape, dtype=dtype), x.new_empty(len(x), groups, dtype=torch.float32)


def vllm_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    vllm().rms_norm(y := x.new_empty(x.shape), x, weight, eps)
    return y


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> None:
    h = x.float() + residual.float()
    residual.copy_(h)
    h = h.to(x.dtype).float()
    x.copy_((h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight)


def vllm_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> None:
    vllm().fused_add_rms_norm(x, residual, weight, 1e-6)


def vllm_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    vllm().silu_and_mul(y := gate.new_empty(gate.shape), torch.cat((gate, up), -1))
    return y


def vllm_geglu(x: Tensor, M: int, N: int) -> Tensor:
    vllm().gelu_tanh_and_mul(y := x.new_empty(M, N), x)
    return y


def vllm_rope(x: Tensor, positions: Tensor, theta: float, D: int) -> Tensor:
    cos, sin = example("rope").cos_and_sin(torch.arange(8192, device=x.device), D, theta)
    table = torch.cat((cos[:, : D // 2], sin[:, : D // 2]), -1).to(x.dtype)
    vllm().rotary_embedding(positions.contiguous(), y := x.contiguous().clone(), None, D, table, True)
    return y


def vllm_kv_cache(key: Tensor, value: Tensor, slots: Tensor, cache: Tensor) -> None:
    vllm()
    one = torch.ones((), device=key.device)
    torch.ops._C_cache_ops.reshape_and_cache_flash(key, value, *cache.unbind(1), slots, "auto", one, one)


def vllm_norm_fp8(x: Tensor, weight: Tensor, eps: float) -> object:
    q, scales = codes_and_scales(x, FP8)
    vllm().rms_norm_dynamic_per_token_quant(q, x, weight, scales, eps, None, None)
    return q, scales


def vllm_fp8(x: Tensor) -> object:
    q, scales = codes_and_scales(x, FP8)
    vllm().dynamic_per_token_scaled_fp8_quant(q, x, scales, None)
    return q, scales


def vllm_int8(x: Tensor) -> object:
    q, scales = codes_and_scales(x, torch.int8)
    vllm().dynamic_scaled_int8_quant(q, x.contiguous(), scales, None)
    return q, scales


def vllm_group_fp8(x: Tensor, group: int, pow2: int) -> object:
    q, scales = codes_and_scales(x, FP8, group)
    vllm().per_token_group_fp8_quant(x, q, scales, group, 1e-10, -448, 448, bool(pow2), False, False)
    return q, scales


def vllm_group_int8(x: Tensor, group: int) -> object:
    q, scales = codes_and_scales(x, torch.int8, group)
    vllm().per_token_group_quant_int8(x, q, scales, group, 1e-10, -128, 127)
    return q, scales


def call(module: str, name: str, arguments: tuple[object, ...], x: Tensor) -> object:
    return getattr(importlib.import_module(module), name)(x, *arguments)


def quantizer(module: str, name: str, *arguments: object, **settings: object) -> Entry:
    return Entry("dynamic_quantize", functools.partial(call, module, name, arguments), GROUPS | settings, {})


X = "dtype[M, N]"
FORMATS: dict[str, Any] = {"dtype": ["bf16", "f16", "f32"]}
ADD = lastbit.op(add_rms_norm, x=X, residual=X, weight="dtype[N]", returns={"x": X, "residual": X}, **FORMATS)
DENSE = {"layouts": "contiguous"}
SOME: dict[str, Any] = FORMATS | {"rows": range(1, 265), "cols": range(1, 8193)}
GROUPS = SOME | DENSE | {"cols": range(128, 4097, 128), "group": 128, "values": "finite", "to": "e4m3"}
FLOOR = {"amax_floor": 1e-10}
SGLANG, TORCHAO = "sglang.kernels.ops.quantization", "torchao.kernel.blockwise_quantization"
SERVING = {
    "vllm-rms_norm": Entry(example("rms_norm").OP, vllm_rms_norm, MATRIX, {}),
    "vllm-add_rms_norm": Entry(ADD, vllm_add_rms_norm, MATRIX | {"layouts": {"residual": "contiguous"}}, {}),
    "vllm-swiglu": Entry(example("swiglu").OP, vllm_swiglu, MATRIX, {}),
    "vllm-geglu": Entry(example("geglu").OP, vllm_geglu, MATRIX | DENSE, {}),
    "vllm-rope": Entry(example("rope").OP, vllm_rope, SIZES["rope"], {}),
    "vllm-kv_cache": Entry(example("kv_cache").OP, vllm_kv_cache, SIZES["kv_cache"] | DENSE, {}),
    "vllm-norm_fp8": Entry(example("norm_fp8").OP, vllm_norm_fp8, MATRIX | DENSE, {"allow": "round16"}),
    "vllm-fp8": Entry("dynamic_quantize", vllm_fp8, SOME, {"preset": "vllm-fp8"}),
    "vllm-int8": Entry("dynamic_quantize", vllm_int8, SOME, {"preset": "vllm-int8"}),
    "vllm-group-fp8": Entry("dynamic_quantize", vllm_group_fp8, GROUPS | {"pow2": 0}, FLOOR),
    "vllm-group-pow2": Entry(
        "dynamic_quantize", vllm_group_fp8, GROUPS | {"pow2": 1}, {"scale_floor": 1e-10}
    ),
    "vllm-group-int8": Entry("dynamic_quantize", vllm_group_int8, GROUPS | {"to": "int8"}, FLOOR),
    "sglang-group-int8": quantizer(
        f"{SGLANG}.int8_kernel", "per_token_group_quant_int8", 128, to="int8", **FLOOR
    ),
    "sglang-block-fp8": quantizer(
        f"{SGLANG}.fp8_kernel", "block_quant_fp8", (128, 128), group_rows=128, **FLOOR
    ),
    "torchao-group-fp8": quantizer(TORCHAO, "fp8_blockwise_act_quant"),
    "torchao-block-fp8": quantizer(TORCHAO, "fp8_blockwise_weight_quant", group_rows=128, rows=[128, 256]),
}

if __name__ == "__main__":
    ENTRIES.clear()
    ENTRIES.update(SERVING)
    main()
