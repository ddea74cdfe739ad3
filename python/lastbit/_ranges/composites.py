"""Operations for which PyTorch's decomposition is slow, or leaves honest kernels out."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .formats import HALVES
from .rules import dims_of, rewrite
from .state import Dtype, Tensor


def _wide(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def _moments(x: Tensor, dim: Any, correction: float | None) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the distances from it, and the variance. The mean's range covers Welford's method."""
    dims, wide = dims_of(x, dim), _wide(x)
    mean = wide.mean(dims, keepdim=True)
    centered = wide - mean
    count = math.prod(x.shape[each] for each in dims) - (1 if correction is None else correction)
    return mean, centered, (centered * centered).sum(dims, keepdim=True) / max(count, 0)


def _statistics(name: str) -> None:
    @rewrite(name)
    def compute(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
        mean, _, variance = _moments(x, dim, correction)
        results = (variance.sqrt() if name.startswith("std") else variance, mean)
        spread, mean = ((t if keepdim else t.squeeze(dims_of(x, dim))).to(x.dtype) for t in results)
        return (spread, mean) if name.endswith("mean") else spread


for _name in ("var", "var_mean", "std", "std_mean"):
    _statistics(_name)


@rewrite("native_layer_norm")
def _layer_norm(x: Tensor, shape: Sequence[int], weight: Tensor, bias: Tensor, eps: float) -> Any:
    """The statistics stay in f32, as on a GPU."""
    mean, centered, variance = _moments(x, range(-len(shape), 0), 0)
    scale = torch.rsqrt(variance + eps)
    y = centered * scale
    y = y if weight is None else y * weight
    y = y if bias is None else y + bias
    return y.to(x.dtype).contiguous(), mean, scale


@rewrite("native_layer_norm_backward")
def _layer_norm_gradients(
    gradient: Tensor,
    x: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> Any:
    """PyTorch subtracts the sums and then divides. Most kernels subtract means, which are rounded."""
    if x.numel() == 0:
        return NotImplemented
    dims, count, wide = list(range(-len(shape), 0)), math.prod(shape), _wide(gradient)
    normal = (_wide(x) - mean) * scale
    scaled = wide if weight is None else wide * weight
    offset, slope = (terms.sum(dims, keepdim=True) / count * count for terms in (scaled, scaled * normal))
    dx = scale / count * (scaled * count - offset - normal * slope)
    sums = (
        terms.reshape(-1, *shape).sum(0).to(like.dtype) if is_wanted and like is not None else None
        for terms, like, is_wanted in ((wide * normal, weight, wanted[1]), (wide, bias, wanted[2]))
    )
    return dx.to(x.dtype).contiguous() if wanted[0] else None, *sums


# PyTorch's kernels take these steps in the tensor's own type.
rewrite("tanh_backward")(lambda gradient, y: gradient * (1 - y * y))
rewrite("sigmoid_backward")(lambda gradient, y: gradient * (1 - y) * y)
rewrite("xlogy")(lambda x, y: torch.where((x == 0) & (y == y), 0, x * torch.as_tensor(y).log()))


@rewrite("_softmax_backward_data")
def _softmax_gradient(gradient: Tensor, y: Tensor, dim: int, dtype: Dtype) -> Tensor:
    terms = _wide(gradient * y)
    return (terms - y * terms.sum(dim, keepdim=True)).to(dtype).contiguous()


@rewrite("logsumexp")
def _log_sum_exp(x: Tensor, dim: Sequence[int], keepdim: bool = False) -> Tensor:
    if x.dtype not in HALVES or x.numel() == 0:
        return NotImplemented
    top = x.amax(dim, keepdim=True)
    top = top.masked_fill(top.isinf(), 0)
    result = (x - top).exp().sum(dim, keepdim=True).log() + top
    return result if keepdim else result.squeeze(dim)


@rewrite("log_sigmoid_forward")
def _log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    wide = _wide(x)
    return (wide.clamp_max(0) - torch.nn.functional.softplus(-wide.abs())).to(x.dtype), x.new_zeros(0)
