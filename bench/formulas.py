"""Each op in plain PyTorch, under its own name and with its parameters. Each returns its main output first.

They leave out the rules for NaN and Inf, softmax's lse, and groups of unequal sizes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]
Function = Callable[..., Tensors]

BLOCK = 32
E4M3_MAX = 448
EPS = 1e-6


def to_e4m3(x: Tensor) -> Tensor:
    return x.clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn)


def power_of_two(biased_exponent: Tensor) -> Tensor:
    return (biased_exponent << 23).view(torch.float32)


def cast(x: Tensor) -> Tensors:
    return (to_e4m3(x),)


def mx_along(x: Tensor, dim: int) -> Tensors:
    length = x.shape[dim]
    if spare := -length % BLOCK:
        x = torch.nn.functional.pad(x, (0, spare) if dim == 1 else (0, 0, 0, spare))
    blocks = x.unflatten(dim, (-1, BLOCK))
    ratio = blocks.abs().amax(dim + 1, keepdim=True).float() * (1 / E4M3_MAX)
    scales = (ratio.view(torch.int32) + (2**23 - 1)) >> 23
    q = to_e4m3(blocks.float() * power_of_two(254 - scales)).flatten(dim, dim + 1)
    return q.narrow(dim, 0, length).contiguous(), scales.squeeze(dim + 1).to(torch.uint8)


def mx_quantize(
    x: Tensor, grad: Tensor | None = None, *, axis: str, scale_layout: str = "plain", **_: Any
) -> Tensors:
    """A gradient asks for gelu's backward pass and dbias."""
    if grad is not None:
        v = torch.ops.aten.gelu_backward(grad.float(), x.float(), approximate="tanh")
        return *mx_quantize(v.to(x.dtype), axis=axis), v.sum(0)
    if axis == "both":
        return *mx_along(x, 1), *mx_along(x, 0)
    q, scales = mx_along(x, 1 if axis == "rows" else 0)
    if scale_layout == "swizzled":
        scales = scales.view(x.shape[0] // 128, 4, 32, -1, 4).transpose(1, 3).flatten()
    return q, scales


def mx_dequantize(q: Tensor, scales: Tensor, **_: Any) -> Tensors:
    blocks = q.unflatten(1, (-1, BLOCK)).float() * power_of_two(scales.int())[..., None]
    return (blocks.flatten(1).bfloat16(),)


def nvfp4_quantize(x: Tensor, tensor_scale: Tensor) -> Tensors:
    blocks = x.unflatten(1, (-1, 16)).float()
    scales = to_e4m3((blocks.abs().amax(2, keepdim=True) / 6 / tensor_scale).clamp(min=2**-6))
    scaled = (blocks * (1 / tensor_scale / scales.float())).flatten(1)
    size = scaled.abs().clamp(max=6)
    # E2M1 has steps of 0.5 up to 2, of 1 up to 4, and then of 2.
    steps = torch.where(size < 2, size * 2, torch.where(size < 4, size + 2, size / 2 + 4))
    codes = steps.round().to(torch.uint8) | (scaled.signbit().to(torch.uint8) << 3)
    return codes[:, ::2] | (codes[:, 1::2] << 4), scales.squeeze(2)


def dynamic_quantize(x: Tensor, *, to: str, group: int = 0, **_: Any) -> Tensors:
    """The codes are flattened last, which lets torch.compile fuse all of it."""
    groups = x.float().unflatten(1, (-1, group)) if group else x.float()[:, None]
    scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-10) / (127 if to == "int8" else E4M3_MAX)
    scaled = groups / scales
    return (scaled.round().to(torch.int8) if to == "int8" else to_e4m3(scaled)).flatten(1), scales[..., 0]


def norm_quantize(x: Tensor, weight: Tensor, residual: Tensor | None = None, **quantizer: Any) -> Tensors:
    total = x.float() if residual is None else x.float() + residual
    y = total * torch.rsqrt(total.square().mean(-1, keepdim=True) + EPS) * weight
    return *dynamic_quantize(y, **quantizer), *([] if residual is None else [total.to(x.dtype)])


def glu_quantize(halves: Tensor, **quantizer: Any) -> Tensors:
    x, up = halves.float().chunk(2, -1)
    return dynamic_quantize(torch.nn.functional.silu(x) * up, **quantizer)


def exponent_words(x: Tensor) -> Tensor:
    """Packs along the last axis."""
    return (x.view(torch.int32) >> 23).to(torch.uint8).view(torch.int32)


def pack_scales(x: Tensor) -> Tensors:
    return (exponent_words(x).mT.contiguous(),)


def pack_scales_grouped(x: Tensor, ks: Tensor, **_: Any) -> Tensors:
    a, b, c, d = (x.view(torch.int32) >> 23).unflatten(0, (-1, 4)).unbind(1)
    return (a | (b << 8) | (c << 16) | (d << 24),)


def softmax(x: Tensor, *, scale: float = 1, causal: bool = False, dropout: float = 0, **_: Any) -> Tensors:
    if scale != 1:
        x = x * scale
    if causal:
        rows, cols = (torch.arange(extent, device=x.device) for extent in x.shape[-2:])
        x = x.masked_fill(cols > rows[:, None], -torch.inf)
    y = x.softmax(-1)
    return (torch.nn.functional.dropout(y, dropout) if dropout else y,)


def softmax_backward(y: Tensor, dy: Tensor) -> Tensors:
    return (torch.ops.aten._softmax_backward_data(dy, y, -1, y.dtype),)


def transpose(x: Tensor) -> Tensors:
    return (x.mT.contiguous(),)
