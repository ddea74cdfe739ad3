"""Calls of other people's kernels, through their own wrappers. Import it once the device is chosen."""

import functools
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import ours
import torch

import lastbit.ptx

BF16, F16, F32, E4M3 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn
CALLS: dict[str, Callable[[], Any]] = {}


def call(function: Callable[[], Any]) -> Callable[[], Any]:
    CALLS[function.__name__] = function
    return function


def data(*shape: int, dtype: Any = BF16, seed: int = 0, scale: float = 4) -> Any:
    values = ours.data(*shape, dtype=np.float32, seed=seed, scale=scale)
    return torch.from_numpy(values).to(dtype).to("cuda")


def liger(module: str, function: str, *arguments: Any) -> Any:
    """Forwards, and then backwards."""
    leaves = [one.requires_grad_() for one in arguments if torch.is_tensor(one) and one.is_floating_point()]
    result = getattr(import_module(f"liger_kernel.ops.{module}"), f"Liger{function}Function").apply(
        *arguments
    )
    outputs = [one for one in (result if isinstance(result, tuple) else [result]) if one is not None]
    kept = [one.detach().clone() for one in outputs]
    torch.autograd.backward(outputs, [data(*one.shape, dtype=one.dtype, seed=9) for one in outputs])
    return [*kept, *(leaf.grad for leaf in leaves if leaf.grad is not None)]


def torchao(module: str) -> Any:
    return import_module(f"torchao.{module}")


@call
def liger_rms_norm() -> Any:
    return liger("rms_norm", "RMSNorm", data(7, 1000), data(1000), 1e-6)


@call
def liger_layer_norm() -> Any:
    return liger("layer_norm", "LayerNorm", data(7, 768), data(768), data(768, seed=1), 1e-6)


@call
def liger_softmax() -> Any:
    return liger("softmax", "Softmax", data(5, 777, dtype=F32))


@call
def liger_swiglu() -> Any:
    return liger("swiglu", "SiLUMul", data(5, 1024), data(5, 1024, seed=1))


@call
def liger_geglu() -> Any:
    return liger("geglu", "GELUMul", data(5, 1000, dtype=F16), data(5, 1000, dtype=F16, seed=1))


@call
def liger_rope() -> Any:
    q, k = (data(2, 9, heads, 64).transpose(1, 2) for heads in (4, 2))
    return liger("rope", "Rope", q, k, data(1, 9, 64, scale=1), data(1, 9, 64, seed=1, scale=1))


@call
def liger_cross_entropy() -> Any:
    return liger(
        "cross_entropy", "CrossEntropy", data(4, 3001), torch.tensor([0, 3000, -100, 17], device="cuda"), None
    )


@call
def liger_mlp() -> Any:
    """A matrix product that loads and stores by tensor descriptors."""
    weights = [data(256, 128, seed=seed, scale=0.25) for seed in (1, 2)]
    return import_module("liger_kernel.ops.mlp").gemm_swiglu(
        data(1, 200, 128, scale=1), *weights, 1.0, False
    )[0]


@call
def torchao_blockwise_quantizers() -> Any:
    kernels = torchao("prototype.blockwise_fp8_training.kernels")
    names = ("act_quant_lhs", "act_quant_transposed_lhs", "weight_quant_rhs")
    return [getattr(kernels, f"triton_fp8_blockwise_{name}")(data(128, 256)) for name in names]


@call
def torchao_dequantizer() -> Any:
    return torchao("kernel.blockwise_quantization").fp8_blockwise_weight_dequant(
        data(130, 256, dtype=E4M3), data(2, 2, dtype=F32)
    )


@call
def torchao_scale_swizzle() -> Any:
    return torchao("prototype.mx_formats.kernels").triton_mx_block_rearrange(
        data(130, 7, dtype=torch.int8, scale=100).view(torch.uint8)
    )


@call
def torchao_fp8_matmul() -> Any:
    a, b = data(128, 256, dtype=E4M3), data(256, 256, dtype=E4M3, seed=1).t()
    scales = data(2, 128, dtype=F32).t(), data(2, 2, dtype=F32).t()
    return torchao("prototype.blockwise_fp8_training.kernels").triton_fp8_gemm_1x128_128x128(a, b, *scales)


@call
def torchao_int8_matmul() -> Any:
    a, b = (data(rows, 192, dtype=torch.int8, scale=127) for rows in (100, 80))
    return torchao("prototype.quantized_training.int8_mm").scaled_int8_mm(a, b.t(), data(100, 1), data(80))


@call
def sage_attention() -> Any:
    q, k, v = (data(1, 2, 200, 64, dtype=F16, seed=seed, scale=2) for seed in range(3))
    return import_module("sageattention").sageattn(q, k, v, is_causal=True, smooth_k=False)


@call
def inductor() -> Any:
    def several(x: Any, y: Any, z: Any, w: Any) -> Any:
        functional = torch.nn.functional
        scale = z.float().abs().amax(-1, keepdim=True) / 448
        return (
            functional.gelu(x),
            functional.log_softmax(y, -1),
            (z / scale).to(E4M3),
            functional.layer_norm(w, w.shape[-1:]),
        )

    return torch.compile(several)(
        data(3000), data(6, 1500, dtype=F32), data(40, 128), data(5, 2100, dtype=F16)
    )


@call
def cub() -> Any:
    module = lastbit.ptx.compile(Path(__file__).with_name("cub.cu"))
    outputs = {
        name: torch.zeros(1024) for name in ("reduce", "scan", "radix_sort", "merge_sort", "histogram")
    }
    for name, y in outputs.items():
        module[f"block_{name}"][2, 128](data(1024, dtype=F32), y)
    return list(outputs.values())


def take_first_configurations() -> None:
    """An autotuner would compile them all."""
    tuner = import_module("triton.runtime.autotuner").Autotuner
    prune = tuner.prune_configs
    tuner.prune_configs = functools.wraps(prune)(lambda *arguments: list(prune(*arguments))[:1])
