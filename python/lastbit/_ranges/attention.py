"""scaled_dot_product_attention, with the roundings that its fused kernels make."""

import math

import torch

from .arithmetic import LEAST_NORMAL, U16, U, rounded_anyhow, widened
from .dispatch import outside
from .formats import HALVES, NARROW
from .shadows import attach, read
from .state import Dtype, Tensor


def _as_factor(t: Tensor, dtype: Dtype, error: Tensor = None) -> Tensor:
    """What a tensor core is given of `t`, which may first be off by `error`."""
    out = t.clone()
    with outside():
        x = read(t) if error is None else widened(read(t), 0, read(error))
        attach(out, rounded_anyhow(x, NARROW[dtype]) if dtype in HALVES else x)
    return out


def _widen_gradient(
    scores: Tensor, weights: Tensor, value: Tensor, out: Tensor, dtype: Dtype, scale: float
) -> None:
    """The backward pass takes the sum of P dP from the stored output, as the sum of dO O.

    O has two sums' errors, and in 16 bits the roundings of P and of itself. The scores' gradient may be
    scaled before it is rounded, which matters where it is subnormal.
    """
    unit, least = (U16[NARROW[dtype]], LEAST_NORMAL[NARROW[dtype]]) if dtype in HALVES else (0, 0)
    relative = sum(value.shape[-2:]) * U + 2 * unit
    gradients: list[Tensor] = []

    def of_scores(gradient: Tensor) -> Tensor:
        magnitude = (gradients.pop().abs() * ((weights + least) @ value.abs() + least)).sum(-1, keepdim=True)
        return _as_factor(gradient, dtype, weights * (magnitude * relative) + unit * least / abs(scale or 1))

    out.register_hook(gradients.append)
    scores.register_hook(of_scores)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else query.dtype
    with torch.autocast("cpu", enabled=False):
        query, key, value = (t.to(dtype).float() for t in (query, key, value))
        if enable_gqa:
            key, value = (t.repeat_interleave(query.shape[-3] // t.shape[-3], -3) for t in (key, value))
        scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
        scores = query @ key.mT * scale
        if is_causal:
            attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
        if attn_mask is not None:
            is_bool = attn_mask.dtype == torch.bool
            scores = scores.masked_fill(~attn_mask, -math.inf) if is_bool else scores + attn_mask.float()
        weights = torch.nn.functional.dropout(torch.ops.aten._safe_softmax(scores, -1), dropout_p)
        out = _as_factor(weights, dtype) @ value
        if scores.requires_grad:
            _widen_gradient(scores, weights.detach(), value.detach(), out, dtype, scale)
        return out.to(dtype)
