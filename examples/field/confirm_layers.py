"""Faults of norms, losses and quantizers (docs/evidence/field-test.md), without lastbit.

confirm_layers.py [NAME]...
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BF16 = torch.bfloat16


def gradient(forward: Callable[[Tensor], Tensor], x: Tensor, dy: Tensor | None = None) -> Tensor:
    y = forward(x := x.detach().clone().requires_grad_())
    return torch.autograd.grad(y, x, torch.ones_like(y) if dy is None else dy.to(y))[0]


def cpu_batch_norm() -> object:
    x = torch.tensor([[[1, 1 + 2**-7]]])
    return [F.batch_norm(x.to(dtype), None, None, training=True) for dtype in (BF16, torch.float32)]


def cpu_layer_norm_backward() -> object:
    x, dy = torch.tensor([[256.0, 258, 258]]), torch.tensor([[1.0, 0, 0]])
    return [gradient(lambda x: F.layer_norm(x, [3]), x.to(dtype), dy) for dtype in (BF16, torch.float32)]


def group_norm() -> object:
    x = torch.tensor([[[1, 1 + 2**-7]]])
    return [F.group_norm(x.to(dtype), 1) for dtype in (BF16, torch.float32)]


def batch_norm_channels_last() -> object:
    x = torch.tensor([[[1, 0], [1 + 2**-10, 0]]], dtype=torch.float16).mT
    return [
        F.batch_norm(x, None, None, x.new_ones(2), x.new_zeros(2), True)[0, 0] for x in (x, x.contiguous())
    ]


def batch_norm_backward() -> object:
    x, dy = torch.tensor([[[300.0, 0, -300]]]), torch.tensor([[[300.0, 0, 0]]])

    def norm(x: Tensor) -> Tensor:
        return F.batch_norm(x, None, None, x.new_ones(1), x.new_zeros(1), True)

    return [gradient(norm, x.to(dtype), dy) for dtype in (torch.float16, torch.float32)]


def liger_group_norm(x: Tensor) -> Tensor:
    from liger_kernel.ops.group_norm import LigerGroupNormFunction

    return LigerGroupNormFunction.apply(x, x.new_ones(1), x.new_zeros(1), 1, 1, 1e-5)


def liger_group_norm_variance() -> object:
    x = torch.tensor([[[4096, 4097.0]]])
    return liger_group_norm(x), F.group_norm(x, 1)


def liger_group_norm_backward() -> object:
    x, dy = torch.tensor([[[256.0, 258, 258]]]), torch.tensor([[[1.0, 0, 0]]])
    return gradient(liger_group_norm, x.to(BF16), dy), gradient(lambda x: F.group_norm(x, 1), x, dy)


def liger_embedding_backward() -> object:
    from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction

    table, ids = torch.zeros(1, 2, dtype=BF16), torch.zeros(1000, dtype=torch.int64)
    lookups = (lambda table: LigerEmbeddingFunction.apply(table, ids), lambda table: F.embedding(ids, table))
    return [gradient(lookup, table) for lookup in lookups]


def liger_masked_loss() -> object:
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

    logits, labels = torch.zeros(1, 50257), torch.tensor([50000])
    logits[0, :32768] = -torch.inf
    return LigerCrossEntropyFunction.apply(logits, labels, None)[0], F.cross_entropy(logits, labels)


def liger_poly_norm_backward() -> object:
    """Liger's gradient of x[1], and PyTorch's."""
    from liger_kernel.ops.poly_norm import LigerPolyNormFunction

    x = torch.tensor([[32768, 2.0**-5]], requires_grad=True)
    fused = LigerPolyNormFunction.apply(x, torch.tensor([1.0, 0, 0]), torch.tensor(0.0))
    plain = torch.nn.functional.rms_norm(x.double() ** 3, [2], eps=1e-6)
    return [torch.autograd.grad(y[0, 0], x)[0][0, 1].item() for y in (fused, plain)]


def torchao_zeros() -> object:
    from torchao.kernel.blockwise_quantization import fp8_blockwise_act_quant, fp8_blockwise_weight_quant

    quantizers = (fp8_blockwise_act_quant, fp8_blockwise_weight_quant)
    return [quantize(torch.zeros(128, 128))[0].float()[0, 0] for quantize in quantizers]


def past_31_bits() -> Tensor:
    return torch.ones(2**18 + 128, 2**13, dtype=BF16)


def torchao_large() -> object:
    from torchao.kernel.blockwise_quantization import fp8_blockwise_act_quant

    return fp8_blockwise_act_quant(past_31_bits())[0][-1, -1].item(), 448


def sglang_large() -> object:
    from sglang.kernels.ops.quantization.fp8_kernel import block_quant_fp8

    return block_quant_fp8(past_31_bits(), (128, 128))[0][-1, -1].item(), 448


def sglang_truncates() -> object:
    from sglang.kernels.ops.quantization.int8_kernel import per_token_group_quant_int8, per_token_quant_int8

    x = torch.tensor([[127, 0.99, -99.9, 0]])
    return per_token_group_quant_int8(x, 4)[0], per_token_quant_int8(x)[0]


def sglang_zero_row() -> object:
    """Needs the folder that fused.py names."""
    import tvm_ffi

    q, scale = torch.empty(1, 4, dtype=torch.float8_e4m3fn), torch.empty(1, 1)
    kernels = tvm_ffi.load_module(f"{os.environ['ENGINES']}/sglang_tokens.so")
    kernels.quantize(torch.zeros(1, 4, dtype=BF16), q, scale)
    return q.float(), scale


def vllm() -> Any:
    from vllm import _custom_ops  # noqa: F401

    return torch.ops._C


def vllm_rms_norm() -> object:
    x = torch.ones(1, 4097, dtype=BF16)[:, 1:]
    vllm().rms_norm(y := torch.empty(1, 4096, dtype=BF16), x, x.new_ones(4096), 1e-6)
    return y.cpu()


def vllm_nan() -> object:
    q, scale = torch.empty(1, 2, dtype=torch.float8_e4m3fn), torch.empty(1, 1)
    vllm().dynamic_per_token_scaled_fp8_quant(q, torch.tensor([[torch.nan, 1]]), scale, None)
    return q.float()


def vllm_tiny_row() -> object:
    q, scale = torch.empty(1, 3, dtype=torch.int8), torch.empty(1, 1)
    vllm().dynamic_scaled_int8_quant(q, torch.tensor([[2e-37, 2e-38, -2e-38]]), scale, None)
    return q


def vllm_truncates() -> object:
    q, scale = torch.empty(1, 128, dtype=torch.int8), torch.empty(1, 1)
    x = torch.tensor([[127, 0.99, -99.9, 0]]).repeat(1, 32)
    vllm().per_token_group_quant_int8(x, q, scale, 128, 1e-10, -128, 127)
    return q[0, :4]


def vllm_pow2() -> object:
    """x is over 448 times the scale."""
    q, scale = torch.empty(1, 128, dtype=torch.float8_e4m3fn), torch.empty(1, 1)
    x = torch.full((1, 128), 448 * 2**16 + 16.0)
    vllm().per_token_group_fp8_quant(x, q, scale, 128, 1e-10, -448, 448, True, False, False)
    return x[0, 0].item(), scale.item()


SHOWN = [
    cpu_batch_norm,
    cpu_layer_norm_backward,
    group_norm,
    batch_norm_channels_last,
    batch_norm_backward,
    liger_group_norm_variance,
    liger_group_norm_backward,
    liger_embedding_backward,
    liger_masked_loss,
    liger_poly_norm_backward,
    torchao_zeros,
    torchao_large,
    sglang_large,
    sglang_truncates,
    sglang_zero_row,
    vllm_rms_norm,
    vllm_nan,
    vllm_tiny_row,
    vllm_truncates,
    vllm_pow2,
]

for show in SHOWN:
    if show.__name__ in (sys.argv[1:] or [show.__name__]):
        if os.fork() == 0:  # A fault on the GPU spoils its process.
            try:
                with torch.device("cpu" if show.__name__.startswith("cpu") else "cuda"):
                    print(f"{show.__name__}: {show()}", flush=True)
            except Exception as error:
                print(f"{show.__name__}: {error!r:.200}", flush=True)
            os._exit(0)
        os.wait()
