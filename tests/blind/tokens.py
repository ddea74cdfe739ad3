"""Cross-entropy, routing, a cache write and fused quantization."""

import torch
from family import BF16, E4M3, F32, Family, normal, through, tiles

import lastbit


def cross_entropy_reference(logits, target):
    return torch.nn.functional.cross_entropy(logits.float(), target, reduction="none")


def cross_entropy(fault):
    def kernel(logits, target):
        loaded = tiles(logits.float(), 1024, 0.0 if fault == "masked_lanes_are_zero" else -torch.inf)
        top = torch.full_like(loaded[:, 0, 0], 0.0 if fault == "maximum_starts_at_zero" else -torch.inf)
        total = torch.zeros_like(top)
        for tile in loaded.unbind(1):
            new = torch.maximum(top, tile.amax(-1))
            if fault != "sum_not_rescaled":
                total = total * (top - new).exp()
            total, top = total + (tile - new[:, None]).exp().sum(-1), new
        picked = logits.gather(1, target.clamp(min=0)[:, None])[:, 0].float()
        counted = target > 0 if fault == "token_zero_ignored" else target != -100
        return torch.where(counted, total.log() - (picked - top), 0.0)

    return kernel


def cross_entropy_inputs(vocabulary=32000, mean=0.0):
    return {"logits": normal(64, vocabulary, mean=mean), "target": torch.randint(vocabulary, (64,))}


def route_reference(logits, bias, got):
    scores, ids = logits.float().sigmoid(), got["ids"]
    biased = scores + bias
    lastbit.require(
        biased.gather(1, ids) >= biased.topk(2).values[:, 1:], "an expert is not among the best two"
    )
    lastbit.require(ids[:, :1] != ids[:, 1:], "an expert is chosen twice")
    weights = scores.gather(1, ids)
    return ids, weights / (weights.sum(-1, keepdim=True) + 1e-20)


def route_by_topk(logits, bias):
    scores = logits.float().sigmoid()
    ids = (scores + bias).topk(2).indices
    weights = scores.gather(1, ids)
    return ids, weights / (weights.sum(-1, keepdim=True) + 1e-20)


def route(fault):
    def kernel(logits, bias):
        scores = logits.float().sigmoid()
        biased = scores + bias
        keys = through(biased, BF16) if fault == "keys_compared_as_bf16" else biased
        best, first = keys.max(1, keepdim=True)
        taken = torch.arange(keys.shape[1], device=keys.device) == first
        if fault == "winner_masked_by_value":
            taken = keys == best
        second = keys.masked_fill(taken, 0.0 if fault == "winner_masked_with_zero" else -torch.inf).argmax(
            1, True
        )
        ids = torch.cat((first, second), 1)
        weights = (biased if fault == "bias_leaks_into_weights" else scores).gather(1, ids)
        return ids, weights / (weights.sum(-1, keepdim=True) + 1e-20)

    return kernel


def route_inputs(std=1.0, mean=0.0):
    return {"logits": normal(256, 256), "bias": normal(256, dtype=F32, std=std, mean=mean)}


def write_cache_reference(key, slots, cache, scale):
    live = slots >= 0
    cache[slots[live] // 16, :, slots[live] % 16] = (
        (key[live].float() / scale).clamp(-448, 448).to(cache.dtype)
    )
    return cache


def write_cache(fault):
    def kernel(key, slots, cache, scale):
        if fault == "padding_goes_to_slot_zero":
            slots = slots.clamp(min=0)
        live = slots > 0 if fault == "slot_zero_skipped" else slots >= 0
        limit = 240 if fault == "saturates_at_240" else 448
        codes = (key[live].float() / scale).clamp(-limit, limit).to(E4M3).view(torch.uint8)
        cache.view(torch.uint8)[slots[live] // 16, :, slots[live] % 16] = codes
        return cache

    return kernel


def write_cache_inputs(first=None, std=1.0):
    slots = torch.randperm(4096)[:64]
    if first is not None:
        slots[0] = first
    return {
        "key": normal(64, 8, 128, std=std),
        "slots": slots,
        "cache": normal(256, 8, 16, 128, dtype=E4M3),
        "scale": 0.5,
    }


def smooth_quantize_reference(x, smooth):
    h = x.float() * smooth
    scale = h.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 127
    return (h / scale).round().clamp(-128, 127).to(torch.int8), scale


def smooth_quantize(fault):
    def kernel(x, smooth):
        h = x.float() * smooth
        sizes = tiles(h if fault == "maximum_without_abs" else h.abs(), 8)
        if fault == "maximum_skips_vector_tail" and x.shape[1] >= 8:
            sizes = sizes[:, : x.shape[1] // 8]
        scale = sizes.amax((1, 2))[:, None].clamp(min=0 if fault == "no_floor_for_zero_rows" else 1e-10) / 127
        q = (h / scale + 0.5).trunc() if fault == "adds_half_and_truncates" else (h / scale).round()
        return q.clamp(-128, 127).to(torch.int8), scale

    return kernel


def smooth_quantize_inputs(n=4096, std=1.0):
    return {"x": normal(256, n, std=std), "smooth": normal(n, dtype=F32)}


CACHE = "e4m3[B, H, 16, D]"
FAMILIES = [
    Family(
        cross_entropy,
        cross_entropy_reference,
        cross_entropy_inputs,
        {
            "masked_lanes_are_zero": {},
            "maximum_starts_at_zero": {"mean": -120},
            "sum_not_rescaled": {},
            "token_zero_ignored": {"vocabulary": 4},
        },
        lambda lb, f: lb.op(
            f, logits="bf16[T, V]", target=lb.Index("i64[T]", below="V", skip=-100), returns="f32[T]"
        ),
    ),
    Family(
        route,
        route_by_topk,
        route_inputs,
        {
            "keys_compared_as_bf16": {"std": 0.01},
            "winner_masked_by_value": {"std": 0},
            "winner_masked_with_zero": {"mean": -8},
            "bias_leaks_into_weights": {},
        },
        lambda lb, _: lb.op(
            route_reference,
            logits="bf16[T, E]",
            bias="f32[E]",
            returns={"ids": "i64[T, 2]", "weights": "f32[T, 2]"},
            where=lambda E: E >= 2,
        ),
    ),
    Family(
        write_cache,
        write_cache_reference,
        write_cache_inputs,
        {
            "padding_goes_to_slot_zero": {"first": -1},
            "slot_zero_skipped": {"first": 0},
            "saturates_at_240": {"std": 80},
        },
        lambda lb, f: lb.op(
            f,
            key="bf16[T, H, D]",
            slots=lb.Index("i64[T]", below="16*B", unique=True, skip=-1),
            cache=CACHE,
            scale=[1.0, 0.5, 0.03],
            returns={"cache": CACHE},
        ),
    ),
    Family(
        smooth_quantize,
        smooth_quantize_reference,
        smooth_quantize_inputs,
        {
            "maximum_without_abs": {},
            "maximum_skips_vector_tail": {"n": 12},
            "no_floor_for_zero_rows": {"std": 0},
            "adds_half_and_truncates": {},
        },
        lambda lb, f: lb.op(
            f, x="bf16[M, N]", smooth="f32[N]", returns={"q": "int8[M, N]", "scale": "f32[M, 1]"}
        ),
    ),
]
