"""Attention: forward, backward and paged decoding. The references compute in the format `wide`."""

import math

import torch
from family import BF16, E4M3, F32, Family, normal, through


def spread(x, heads):
    return x.repeat_interleave(heads // max(x.shape[1], 1), 1)


def diagonal(q, k):
    """Each query's own column, and the columns."""
    rows, cols = q.shape[2], k.shape[2]
    return torch.arange(cols - rows, cols, device=q.device)[:, None], torch.arange(cols, device=q.device)


def forward_reference(q, k, v, scale, window_left=-1, softcap=0.0, wide=F32):
    own, column = diagonal(q, k)
    scores = q.to(wide) @ spread(k, q.shape[1]).to(wide).mT * scale
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    scores = scores.masked_fill(
        (column > own) | (column < own - window_left) & (window_left >= 0), -torch.inf
    )
    return scores.softmax(-1) @ spread(v, q.shape[1]).to(wide), scores.logsumexp(-1)


def flash(fault):
    def kernel(q, k, v, scale, window_left=-1, softcap=0.0):
        own, column = diagonal(q, k)
        row = torch.arange(q.shape[2], device=q.device)[:, None]
        if fault == "kv_head_by_modulo":
            k, v = (x.repeat(1, q.shape[1] // max(x.shape[1], 1), 1, 1) for x in (k, v))
        k, v = spread(k, q.shape[1]).float(), spread(v, q.shape[1]).float()
        hidden = column > (row if fault == "diagonal_from_top_left" else own)
        if window_left >= 0:
            hidden |= column < own - window_left + (fault == "window_one_short")
            if fault == "first_tile_from_last_row":
                last = (row // 16 * 16 + 15).clamp(max=len(row) - 1)
                hidden |= column < (own - row + last - window_left) // 128 * 128
        top = torch.full((*q.shape[:3], 1), -torch.inf, device=q.device)
        total, o = torch.zeros_like(top), torch.zeros(q.shape, device=q.device)
        for start in range(0, len(column), 128):
            tile = slice(start, start + 128)
            scores = q.float() @ k[:, :, tile].mT * scale
            if softcap:
                scores = softcap * (scores / softcap).tanh()
            scores = scores.masked_fill(
                hidden[:, tile], -softcap if fault == "cap_after_mask" else -torch.inf
            )
            new = torch.maximum(top, scores.amax(-1, keepdim=True))
            base = new.masked_fill(new == -torch.inf, 0)
            p, rescale = (scores - base).exp(), (top - base).exp()
            if fault == "small_rescales_skipped":
                rescale = rescale.masked_fill(rescale > 0.9, 1)
            total, top = total * rescale + p.sum(-1, keepdim=True), new
            o = o * rescale + through(p, q.dtype) @ v[:, :, tile]
            if fault == "accumulator_in_bf16":
                o = through(o, BF16)
        lse = top + (total.log2() if fault == "lse_by_log2" else total.log())
        return (o / total.masked_fill(total == 0, 1)).to(q.dtype), lse[..., 0]

    return kernel


def windowed(fault):
    return flash(fault)


def forward_inputs(heads=8, rows=1024, cols=1024, opposed=0):
    k, v = normal(1, 2, cols, 128, mean=-opposed), normal(1, 2, cols, 128)
    return {"q": normal(1, heads, rows, 128, mean=opposed), "k": k, "v": v, "scale": 1 / math.sqrt(128)}


def backward_reference(q, k, v, do, scale, wide=F32):
    leaves = [x.to(wide).detach().requires_grad_() for x in (q, k, v)]
    return torch.autograd.grad(forward_reference(*leaves, scale, wide=wide)[0], leaves, do.to(wide))


def flash_backward(fault):
    def kernel(q, k, v, do, scale):
        o, lse = flash(None)(q, k, v, scale)
        if fault == "lse_saved_as_bf16":
            lse = through(lse, BF16)
        own, column = diagonal(q, k)
        keys, values = spread(k, q.shape[1]).float(), spread(v, q.shape[1]).float()
        p = (q.float() @ keys.mT * scale - lse[..., None]).exp().masked_fill(column > own, 0)
        delta = (do.float() * o.float()).sum(-1, keepdim=True)
        ds = through(p * (do.float() @ values.mT - delta), q.dtype)
        dq = torch.zeros(q.shape, device=q.device)
        for start in range(0, len(column), 128):
            dq += ds[..., start : start + 128] @ keys[:, :, start : start + 128] * scale
            if fault == "dq_atomics_in_bf16":
                dq = through(dq, BF16)
        groups = (k.shape[1], q.shape[1] // max(k.shape[1], 1))
        dk, dv = (
            x.unflatten(1, groups) for x in (ds.mT @ q.float() * scale, through(p, q.dtype).mT @ do.float())
        )
        if fault == "heads_overwrite_dk":
            dk = dk[:, :, -1:]
        return dq.to(q.dtype), dk.sum(2).to(q.dtype), dv.sum(2).to(q.dtype)

    return kernel


def backward_inputs(**how):
    inputs = forward_inputs(**how)
    return inputs | {"do": normal(*inputs["q"].shape)}


def gather(cache, pages, heads):
    """The pages of one sequence, as [1, heads, slots, head_dim]."""
    slots = cache.view(torch.uint8)[pages.long()].view(cache.dtype).float().flatten(0, 1)
    return spread(slots.transpose(0, 1)[None], heads)


def decode_reference(q, k_cache, v_cache, page_table, offsets, lengths, k_scale, v_scale, scale, wide=F32):
    def attend(query, pages, length):
        k, v = (gather(cache, pages, len(query))[:, :, :length] for cache in (k_cache, v_cache))
        return forward_reference(query[None, :, None], k * k_scale, v * v_scale, scale, wide=wide)[0][0, :, 0]

    return torch.stack([attend(*sequence) for sequence in zip(q, page_table, lengths.tolist(), strict=True)])


def paged_decode(fault):
    def kernel(q, k_cache, v_cache, page_table, offsets, lengths, k_scale, v_scale, scale):
        o, heads, size = torch.zeros_like(q), q.shape[1], k_cache.shape[1]
        for token, length in enumerate(lengths.tolist()):
            if length == 0:
                continue
            k, v = (
                gather(cache, page_table[token, : -(-length // size)], heads)[0]
                for cache in (k_cache, v_cache)
            )
            live = torch.arange(k.shape[1], device=q.device) < length
            if fault != "values_past_length_loaded":
                v = v.masked_fill(~live[:, None], 0)
            scores = (q[token, :, None].float() @ k.mT * (scale * k_scale)).masked_fill(~live, -torch.inf)
            splits = min(-(-length // 512), 8)
            share = length // splits if fault == "split_size_rounded_down" else -(-length // splits)
            parts, tops, totals = [], [], []
            for start in range(0, splits * share, share):
                stop = start + share  # The split that reaches the length takes its whole last page.
                split = scores[..., start : stop if stop < length else None]
                tops.append(split.amax(-1, keepdim=True))
                p = (split - tops[-1].masked_fill(tops[-1] == -torch.inf, 0)).exp()
                totals.append(p.sum(-1, keepdim=True))
                parts.append(through(p, q.dtype) @ v[:, start : start + split.shape[-1]])
            weights = (torch.stack(tops) - torch.stack(tops).amax(0)).exp()
            if fault == "splits_merged_without_maxima":
                weights = torch.ones_like(weights)
            merged = (weights * torch.stack(parts)).sum(0) / (weights * torch.stack(totals)).sum(0)
            o[token] = merged[:, 0] * (k_scale if fault == "k_scale_used_for_v" else v_scale)
        return o

    return kernel


def decode_inputs(lengths=(2048, 1731, 977, 333), heads=32, stale_nan=False):
    k_cache, v_cache = normal(2, 128 * len(lengths), 16, 8, 128, dtype=F32)
    table = torch.randperm(len(k_cache)).view(len(lengths), -1).int()
    if stale_nan:
        v_cache[table[0, lengths[0] // 16], -1] = torch.nan
    return {
        "q": normal(len(lengths), heads, 128),
        "k_cache": k_cache.to(E4M3),
        "v_cache": v_cache.to(E4M3),
        "page_table": table,
        "offsets": torch.arange(len(lengths) + 1).int(),
        "lengths": torch.tensor(lengths).int(),
        "k_scale": torch.tensor([1.0]),
        "v_scale": torch.tensor([0.75]),
        "scale": 1 / math.sqrt(128),
    }


SMALL, ONE = {"heads": 4, "rows": 64, "cols": 1024}, {"lengths": (515,), "heads": 8}
COMMON = {"dtype": "bf16", "head_dim": [64, 128], "empty_row": "zero"}
CAUSAL = COMMON | {"causal": 1, "align": "bottom_right"}
FORWARD = [
    "kv_head_by_modulo",
    "diagonal_from_top_left",
    "small_rescales_skipped",
    "accumulator_in_bf16",
    "lse_by_log2",
]
FAMILIES = [
    Family(flash, forward_reference, forward_inputs, dict.fromkeys(FORWARD, SMALL), "attention", CAUSAL),
    Family(
        windowed,
        forward_reference,
        lambda **how: forward_inputs(**how) | {"window_left": 511, "softcap": 50.0},
        {
            "window_one_short": SMALL,
            "first_tile_from_last_row": SMALL | {"cols": 1030},
            "cap_after_mask": SMALL | {"opposed": 4},
        },
        "attention",
        CAUSAL | {"window_left": [127, 511], "softcap": [30.0, 50.0]},
    ),
    Family(
        flash_backward,
        backward_reference,
        backward_inputs,
        dict.fromkeys(["lse_saved_as_bf16", "dq_atomics_in_bf16", "heads_overwrite_dk"], SMALL),
        "attention_backward",
        CAUSAL,
    ),
    Family(
        paged_decode,
        decode_reference,
        decode_inputs,
        {
            "values_past_length_loaded": ONE | {"stale_nan": True},
            "split_size_rounded_down": ONE,
            "splits_merged_without_maxima": ONE,
            "k_scale_used_for_v": ONE,
        },
        "paged_attention",
        COMMON | {"tokens": "batch", "cache": "e4m3", "page_size": 16, "unused": "nan"},
    ),
]
