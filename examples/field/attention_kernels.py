"""PyTorch's and vLLM's attention kernels, as functions that lastbit can call."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import torch
from judge import compiled
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import lastbit

aten = torch.ops.aten


def sdpa(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: int, scale: float, backend: str
) -> Tensor:
    with sdpa_kernel(getattr(SDPBackend, backend)), warnings.catch_warnings(action="ignore"):
        try:
            return torch.nn.functional.scaled_dot_product_attention(
                q,
                k,
                v,
                None if mask is None else mask != 0,
                is_causal=bool(causal),
                scale=scale,
                enable_gqa=q.shape[1] != k.shape[1],
            )
        except RuntimeError as error:
            if "No available kernel" in str(error) or "No viable backend" in str(error):
                raise lastbit.Unsupported("the backend declines it") from error
            raise


def gradients(forward: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor, do: Tensor) -> Any:
    inputs = [x.detach().requires_grad_() for x in (q, k, v)]
    with torch.enable_grad():
        return torch.autograd.grad(forward(*inputs), inputs, do)


def sdpa_backward(
    q: Tensor, k: Tensor, v: Tensor, do: Tensor, mask: Tensor | None, causal: int, scale: float, backend: str
) -> Any:
    forward = functools.partial(sdpa, mask=mask, causal=causal, scale=scale, backend=backend)
    return gradients(forward, q, k, v, do)


def flash(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: int,
    scale: float,
    window_left: int,
    window_right: int,
    dropout: float,
    seed: int,
    offset: int,
) -> Any:
    """PyTorch's copy of FlashAttention-2, with the options that SDPA does not reach."""
    torch.cuda.manual_seed(seed)
    torch.cuda.default_generators[0].set_offset(offset)
    window = {"window_size_left": window_left, "window_size_right": window_right}
    sizes = q.shape[1], k.shape[1]
    return aten._flash_attention_forward(
        q, k, v, None, None, *sizes, dropout, bool(causal), False, scale=scale, **window
    )[:2]


def flash_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    do: Tensor,
    causal: int,
    scale: float,
    window_left: int,
    window_right: int,
    dropout: float,
    seed: int,
    offset: int,
) -> Any:
    options = causal, scale, window_left, window_right, dropout, seed, offset
    return gradients(lambda q, k, v: flash(q, k, v, *options)[0], q, k, v, do)


def flex(q: Tensor, k: Tensor, v: Tensor, causal: int, scale: float, softcap: float, window_left: int) -> Any:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def shows(_batch: Tensor, _head: Tensor, row: Tensor, col: Tensor) -> Tensor:
        return (col <= row) & (row - col <= window_left) if window_left >= 0 else col <= row

    def capped(score: Tensor, *_place: Tensor) -> Tensor:
        return softcap * torch.tanh(score / softcap)

    blocks = create_block_mask(shows, None, None, q.shape[2], k.shape[2], q.device) if causal else None
    return compiled(flex_attention, dynamic=False)(
        q, k, v, capped if softcap else None, blocks, scale, q.shape[1] != k.shape[1], return_lse=True
    )


def flex_backward(
    q: Tensor, k: Tensor, v: Tensor, do: Tensor, causal: int, scale: float, softcap: float, window_left: int
) -> Any:
    return gradients(lambda q, k, v: flex(q, k, v, causal, scale, softcap, window_left)[0], q, k, v, do)


def vllm_paged(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    page_table: Tensor,
    offsets: Tensor,
    lengths: Tensor,
    out_o: Tensor,
    scale: float,
    softcap: float,
    window_left: int,
) -> None:
    """With this scratch space, it splits the keys of a batch of short queries."""
    splits = 16
    peaks, sums = (q.new_empty(*q.shape[:2], splits, dtype=torch.float32) for _ in range(2))
    partials = peaks.new_empty(*peaks.shape, 1 << (q.shape[2] - 1).bit_length())
    queries = offsets, int(offsets.diff().max())
    keys = lengths, int(lengths.max())
    options = scale, True, (window_left, 0), page_table, softcap, None, None, None
    importlib.import_module("vllm.v1.attention.ops.triton_unified_attention").unified_attention(
        q, k_cache, v_cache, out_o, *queries, *keys, *options, 64, splits, partials, peaks, sums
    )


def vllm_prompt(q: Tensor, k: Tensor, v: Tensor, out_o: Tensor, scale: float) -> None:
    """The same kernel, on keys that are written to pages of 32 first."""
    (batch, rows), cols, page = q.shape[:2], k.shape[1], 32
    keys, values = (
        torch.nn.functional.pad(x, (0, 0, 0, 0, 0, -cols % page)).view(-1, page, *x.shape[2:]) for x in (k, v)
    )
    counting = functools.partial(torch.arange, dtype=torch.int32, device=q.device)
    table, offsets = counting(len(keys)).view(batch, -1), counting(batch + 1) * rows
    lengths = offsets.new_full([batch], cols)
    vllm_paged(q.flatten(0, 1), keys, values, table, offsets, lengths, out_o.flatten(0, 1), scale, 0, -1)
