"""Norms and a norm's gradient."""

import torch
from family import BF16, Family, normal, through, tiles


def add_rms_norm_reference(x, residual, weight, eps):
    h = x.float() + residual.float()
    y = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)
    return y.to(x.dtype) * weight, h.to(x.dtype)


def add_rms_norm(fault):
    def kernel(x, residual, weight, eps):
        if fault == "row_stride_ignored":
            x = x.as_strided(x.shape, (x.shape[1], 1))
        h = x.float() + residual.float()
        loaded = tiles(h, 128)
        sums = (loaded * loaded).sum(-1)
        if fault == "warp_sums_shared_as_bf16":
            sums = through(sums, BF16)
        count = loaded[0].numel() if fault == "mean_over_padded_width" else h.shape[1]
        mean = sums.sum(-1, keepdim=True) / count
        rstd = 1 / (mean.sqrt() + eps) if fault == "eps_outside_root" else torch.rsqrt(mean + eps)
        return (h * rstd).to(x.dtype) * weight, h.to(x.dtype)

    return kernel


def add_rms_norm_inputs(n=4096, std=1.0, gap=0):
    x, residual = normal(256, n + gap, std=std)[:, :n], normal(256, n, std=std)
    return {"x": x, "residual": residual, "weight": normal(n), "eps": 1e-6}


def layer_norm_reference(x, weight, bias, eps):
    return torch.nn.functional.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), eps).to(
        x.dtype
    )


def layer_norm(fault):
    def kernel(x, weight, bias, eps):
        h, n = x.float(), x.shape[1]
        mean = tiles(h, 256).sum(-1).sum(-1, keepdim=True) / n
        centred = (
            tiles(h, 256) - mean[..., None] if fault == "masked_lanes_in_variance" else tiles(h - mean, 256)
        )
        variance = centred.square().sum(-1).sum(-1, keepdim=True) / (
            max(n - 1, 1) if fault == "unbiased" else n
        )
        if fault == "one_pass_variance":
            variance = h.square().sum(-1, keepdim=True) / n - mean * mean
        rstd = torch.rsqrt(variance + (1e-5 if fault == "eps_hard_coded" else eps))
        return ((h - mean) * rstd * weight.float() + bias.float()).to(x.dtype)

    return kernel


def layer_norm_inputs(n=4096, std=1.0, mean=0.0):
    x = normal(256, n, dtype=torch.float16, std=std, mean=mean)
    return {"x": x, "weight": normal(n, dtype=x.dtype), "bias": normal(n, dtype=x.dtype), "eps": 1e-6}


def rms_norm_backward_reference(dy, x, weight, eps):
    rstd = torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + eps)
    unit, g = x.float() * rstd, dy.float() * weight.float()
    dx = rstd * (g - unit * (g * unit).mean(-1, keepdim=True))
    return dx.to(x.dtype), (dy.float() * unit).sum(0).to(x.dtype)


def rms_norm_backward(fault):
    def kernel(dy, x, weight, eps):
        m, n = x.shape
        rstd = torch.rsqrt(x.float().square().sum(-1, keepdim=True) / n + eps)
        if fault == "rstd_saved_as_bf16":
            rstd = through(rstd, BF16)
        unit, g = x.float() * rstd, dy.float() * weight.float()
        dot = ((dy.float() if fault == "dot_without_weight" else g) * unit).sum(-1, keepdim=True)
        # Each of at most 128 programs sums a run of rows.
        rows = max(m // 128, 1) if fault == "rows_per_program_rounded_down" else -(-m // 128)
        partials = tiles((dy.float() * unit).T, rows).sum(-1)[:, :128]
        if fault == "partials_stored_as_bf16":
            partials = through(partials, BF16)
        return (rstd * (g - unit * dot / n)).to(x.dtype), partials.sum(-1).to(x.dtype)

    return kernel


def rms_norm_backward_inputs(m=512):
    return {"dy": normal(m, 4096), "x": normal(m, 4096), "weight": normal(4096), "eps": 1e-6}


ROWS, EPS = "bf16[M, N]", [1e-6, 1e-5]
FAMILIES = [
    Family(
        add_rms_norm,
        add_rms_norm_reference,
        add_rms_norm_inputs,
        {
            "row_stride_ignored": {"gap": 8},
            "warp_sums_shared_as_bf16": {"n": 128},
            "mean_over_padded_width": {"n": 2880},
            "eps_outside_root": {"std": 1e-3},
        },
        lambda lb, f: lb.op(
            f, x=ROWS, residual=ROWS, weight="bf16[N]", eps=EPS, returns={"y": ROWS, "total": ROWS}
        ),
    ),
    Family(
        layer_norm,
        layer_norm_reference,
        layer_norm_inputs,
        {
            "masked_lanes_in_variance": {"n": 384, "mean": 1},
            "unbiased": {"n": 64},
            "one_pass_variance": {"mean": 1000},
            "eps_hard_coded": {"std": 1e-2},
        },
        lambda lb, f: lb.op(f, x="f16[M, N]", weight="f16[N]", bias="f16[N]", eps=EPS, returns="f16[M, N]"),
    ),
    Family(
        rms_norm_backward,
        rms_norm_backward_reference,
        rms_norm_backward_inputs,
        {
            "rstd_saved_as_bf16": {},
            "dot_without_weight": {},
            "rows_per_program_rounded_down": {"m": 200},
            "partials_stored_as_bf16": {},
        },
        lambda lb, f: lb.op(
            f, dy=ROWS, x=ROWS, weight="bf16[N]", eps=EPS, returns={"dx": ROWS, "dw": "bf16[N]"}
        ),
    ),
]
