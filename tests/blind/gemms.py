"""Matrix products: 16-bit, f32, FP8 and grouped."""

import torch
from family import BF16, E4M3, F16, F32, Family, chop, normal, through


def product(a, b, start, stop):
    return a[:, start:stop].float() @ b[:, start:stop].float().T


def split_k_gemm(fault):
    def kernel(a, b, bias):
        (m, k), n = a.shape, len(b)
        share = k // 2 // 64 * 64 if fault == "split_size_rounded_down" and k >= 128 else -(-k // 128) * 64
        splits = [product(a, b, 0, share), product(a, b, share, 2 * share)]
        if fault == "partials_stored_as_bf16":
            splits = [through(split, BF16) for split in splits]
        y = (
            splits[0]
            + splits[1]
            + bias.float() * (2 if fault == "bias_added_by_each_split" and k > share else 1)
        )
        if fault == "last_group_of_tiles_misplaced":
            # Programs walk down groups of 8 row tiles. Without min(), a short last group misses tiles.
            full, short = divmod(-(-m // 64), 8)
            if full and short:
                row, column = (
                    torch.arange(m, device=a.device)[:, None] // 64,
                    torch.arange(n, device=a.device) // 64,
                )
                y = y.masked_fill((row >= 8 * full) & (column * 8 + row % 8 >= short * -(-n // 64)), 0)
        return (chop(y, 7) if fault == "store_truncates" else y).to(a.dtype)

    return kernel


def f32_gemm(fault):
    def kernel(a, b):
        if fault == "dot_uses_tf32":
            a, b = chop(a, 10), chop(b, 10)
        return a @ b.T

    return kernel


def dense_inputs(m=128, n=4096, k=4096, dtype=BF16):
    return {"a": normal(m, k, dtype=dtype), "b": normal(n, k, dtype=dtype)}


def block_fp8_gemm(fault):
    def kernel(a, b, a_scales, b_scales):
        (m, k), n = a.shape, len(b)
        block = torch.arange(n, device=a.device) // 128
        if fault == "tile_of_96_takes_one_scale":
            block = torch.arange(n, device=a.device) // 96 * 96 // 128
        y = torch.zeros(m, n, device=a.device)
        for start in range(0, k, 128):
            at = start // 128
            if fault == "partial_block_keeps_last_scale" and start + 128 > k and at:
                at -= 1
            scale = a_scales[:, at, None] * b_scales[block, at]
            if fault == "scale_product_in_bf16":
                scale = through(scale, BF16)
            y += product(a, b, start, start + 128) * scale
        return y.to(BF16)

    return kernel


def block_fp8_reference(a, b, a_scales, b_scales):
    b_scales = b_scales.repeat_interleave(128, 0)[: len(b)]
    a, b = (
        x.double() * s.repeat_interleave(128, 1)[:, : x.shape[1]] for x, s in ((a, a_scales), (b, b_scales))
    )
    return a @ b.T


def block_fp8_inputs(m=128, n=4096, k=4096):
    scales = {
        "a_scales": torch.rand(m, -(-k // 128)) + 0.5,
        "b_scales": torch.rand(-(-n // 128), -(-k // 128)) + 0.5,
    }
    return dense_inputs(m, n, k, E4M3) | scales


def row_fp8_gemm(fault):
    def kernel(a, b, a_scales, b_scales):
        a, b = a.float(), b.float()
        if fault == "decoder_drops_subnormals":
            b = b.masked_fill(b.abs() < 2**-6, 0)
        y = a @ b.T
        if fault == "accumulator_never_promoted":
            y = torch.zeros_like(y)
            for start in range(0, a.shape[1], 32):
                y = chop(y + product(a, b, start, start + 32), 13)
        if fault == "narrowed_before_scaling":
            y = through(y, F16)
        return (y * a_scales * b_scales.T).to(F16)

    return kernel


def row_fp8_inputs(m=128, n=4096, k=4096, std=1.0):
    a, b = (normal(rows, k, dtype=E4M3, std=std) for rows in (m, n))
    return {
        "a": a,
        "b": b,
        "a_scales": (torch.rand(m, 1) + 0.5) / std,
        "b_scales": (torch.rand(n, 1) + 0.5) / std,
    }


def grouped_gemm(fault):
    def kernel(a, b, group):
        if fault == "tile_takes_first_rows_expert":
            group = group[torch.arange(len(a), device=a.device) // 32 * 32]
        y = torch.zeros(len(a), b.shape[1], dtype=a.dtype, device=a.device)
        for rank, expert in enumerate(group[group >= 0].unique().tolist()):
            rows = (group == expert).nonzero()[:, 0]
            if fault == "rows_past_capacity_dropped":
                rows = rows[: 2 * -(-len(a) // (64 * len(b))) * 64]
            weights = b[rank if fault == "empty_expert_not_counted" else expert]
            y[rows] = (a[rows].float() @ weights.float().T).to(a.dtype)
        return y

    return kernel


def grouped_reference(a, b, group):
    return torch.cat([a[group == expert].double() @ weights.double().T for expert, weights in enumerate(b)])


def grouped_inputs(counts=(128,) * 8, n=768, k=2048):
    group = torch.repeat_interleave(torch.tensor(counts)).int()
    return {"a": normal(len(group), k), "b": normal(len(counts), n, k), "group": group}


SMALL = {"n": 256, "k": 512}
FAMILIES = [
    Family(
        split_k_gemm,
        lambda a, b, bias: a.double() @ b.double().T + bias.double(),
        lambda n=4096, **how: dense_inputs(n=n, **how) | {"bias": normal(n)},
        {
            "split_size_rounded_down": SMALL | {"k": 192},
            "partials_stored_as_bf16": SMALL,
            "bias_added_by_each_split": SMALL,
            "last_group_of_tiles_misplaced": SMALL | {"m": 576},
            "store_truncates": SMALL,
        },
        "matmul",
        {"dtype": "bf16", "bias": 1},
    ),
    Family(
        f32_gemm,
        lambda a, b: a.double() @ b.double().T,
        lambda **how: dense_inputs(dtype=F32, **how),
        {"dot_uses_tf32": SMALL},
        "matmul",
        {"dtype": "f32"},
    ),
    Family(
        block_fp8_gemm,
        block_fp8_reference,
        block_fp8_inputs,
        {
            "tile_of_96_takes_one_scale": SMALL,
            "partial_block_keeps_last_scale": SMALL | {"k": 192},
            "scale_product_in_bf16": SMALL,
        },
        "matmul",
        {"dtype": "e4m3", "scaling": "block"},
    ),
    Family(
        row_fp8_gemm,
        lambda a, b, a_scales, b_scales: (a.double() * a_scales) @ (b.double() * b_scales).T,
        row_fp8_inputs,
        {
            "decoder_drops_subnormals": SMALL | {"std": 0.02},
            "accumulator_never_promoted": {"n": 256},
            "narrowed_before_scaling": SMALL | {"std": 64},
        },
        "matmul",
        {"dtype": "e4m3", "scaling": "rows", "to": "f16"},
    ),
    Family(
        grouped_gemm,
        grouped_reference,
        grouped_inputs,
        {
            "tile_takes_first_rows_expert": SMALL | {"counts": (16, 48)},
            "rows_past_capacity_dropped": SMALL | {"counts": (192, 16, 16, 16)},
            "empty_expert_not_counted": SMALL | {"counts": (32, 0, 32)},
        },
        "grouped_matmul",
        {"dtype": "bf16", "group_align": 16},
    ),
]
