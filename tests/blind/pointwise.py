"""Rotary embeddings, gated activations and an optimizer's step."""

import torch
from family import BF16, F16, F32, Family, normal, through


def rope_reference(x, positions, theta):
    d = x.shape[-1]
    inv_freq = 1.0 / theta ** (torch.arange(0, d, 2, device=x.device).float() / d)
    angles = positions.float()[:, None, None] * inv_freq
    angles = torch.cat((angles, angles), -1)
    first, second = x.float().chunk(2, -1)
    return (x.float() * angles.cos() + torch.cat((-second, first), -1) * angles.sin()).to(x.dtype)


def rope(fault):
    def kernel(x, positions, theta):
        half = x.shape[-1] // 2
        inv_freq = 1.0 / theta ** (torch.arange(half, device=x.device).float() / half)
        if fault == "frequencies_in_bf16":
            inv_freq = through(inv_freq, BF16)
        if fault == "positions_assumed_consecutive":
            positions = positions[0] + torch.arange(len(positions), device=x.device)
        at = through(positions, F16) if fault == "positions_in_f16" else positions.float()
        angles = at[:, None, None] * inv_freq
        a, b = x[..., :half].float(), x[..., half:].float()
        y = torch.cat((a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()), -1).to(
            x.dtype
        )
        if fault == "no_loop_past_32_heads":
            y[:, 32:] = x[:, 32:]
        return y

    return kernel


def rope_inputs(heads=32, step=1):
    return {"x": normal(512, heads, 128), "positions": torch.arange(512) * step, "theta": 1e4}


def geglu_reference(x):
    gate, up = x.float().chunk(2, -1)
    return (torch.nn.functional.gelu(gate, approximate="tanh") * up).to(x.dtype)


def geglu(fault):
    def kernel(x):
        gate, up = x.float().chunk(2, -1)
        z = 0.7978845608028654 * (
            gate + (0.04715 if fault == "digit_lost_in_constant" else 0.044715) * gate**3
        )
        tanh = ((2 * z).exp() - 1) / ((2 * z).exp() + 1) if fault == "tanh_by_exp_overflows" else z.tanh()
        if fault == "erf_for_tanh":
            tanh = torch.erf(gate * 0.7071067811865476)
        return (0.5 * gate * (1 + tanh) * up).to(x.dtype)

    return kernel


def clamped_swiglu_reference(x, limit):
    gate, up = x.float()[:, ::2].clamp(max=limit), x.float()[:, 1::2].clamp(-limit, limit)
    return ((up + 1) * gate * torch.sigmoid(1.702 * gate)).to(x.dtype)


def clamped_swiglu(fault):
    def kernel(x, limit):
        gate, up = x.float().unflatten(1, (-1, 2)).unbind(-1)
        gate = gate.clamp(-limit if fault == "gate_clamped_below" else None, limit)
        up = (
            (up + 1).clamp(-limit, limit)
            if fault == "clamp_after_adding_one"
            else up.clamp(-limit, limit) + 1
        )
        return (gate / (1 + torch.exp(-1.702 * gate)) * up).to(x.dtype)

    return kernel


def gated_inputs(std=1.0, mean=0.0):
    return {"x": normal(128, 2 * 2880, std=std, mean=mean)}


def adamw_reference(p, grad, m, v, step, lr, decay):
    m = 0.9 * m + (1 - 0.9) * grad
    v = 0.999 * v + (1 - 0.999) * grad * grad
    denominator = v.sqrt() / (1 - 0.999**step) ** 0.5 + 1e-8
    return p * (1 - lr * decay) - lr / (1 - 0.9**step) * m / denominator, m, v


def adamw(fault):
    def kernel(p, grad, m, v, step, lr, decay):
        m.copy_(0.9 * m + (1 - 0.9) * grad)
        v.copy_(0.999 * v + (1 - 0.999) * grad * grad)
        t = step + 1 if fault == "step_off_by_one" else step
        root = (1 - 0.999**t) ** 0.5
        denominator = (v.sqrt() + 1e-8) / root if fault == "eps_before_correction" else v.sqrt() / root + 1e-8
        update, keep = lr / (1 - 0.9**t) * m / denominator, 1 - lr * decay
        new = (p - update) * keep if fault == "decay_after_update" else p * keep - update
        count = len(p) // 4 * 4 if fault == "vector_tail_skipped" else len(p)
        p[:count] = new[:count]
        return p, m, v

    return kernel


def adamw_inputs(n=1 << 20, std=1.0, weights=1.0):
    p, (grad, m, v) = normal(n, dtype=F32, std=weights), normal(3, n, dtype=F32, std=std)
    return {"p": p, "grad": grad, "m": m, "v": v * v, "step": 10, "lr": 1e-3, "decay": 0.1}


HEADS, FLAT = "bf16[T, H, 2*D]", "f32[N]"
FAMILIES = [
    Family(
        rope,
        rope_reference,
        rope_inputs,
        {
            "frequencies_in_bf16": {},
            "positions_assumed_consecutive": {"step": 2},
            "positions_in_f16": {"step": 7},
            "no_loop_past_32_heads": {"heads": 40},
        },
        lambda lb, f: lb.op(
            f, x=HEADS, positions=lb.Index("i64[T]", below=32768), theta=[1e4, 5e5], returns=HEADS
        ),
    ),
    Family(
        geglu,
        geglu_reference,
        gated_inputs,
        {"digit_lost_in_constant": {}, "tanh_by_exp_overflows": {"std": 5}, "erf_for_tanh": {}},
        lambda lb, f: lb.op(f, x="bf16[M, 2*N]", returns="bf16[M, N]"),
    ),
    Family(
        clamped_swiglu,
        clamped_swiglu_reference,
        lambda **how: gated_inputs(**how) | {"limit": 7.0},
        {"gate_clamped_below": {"mean": -12}, "clamp_after_adding_one": {"std": 4}},
        lambda lb, f: lb.op(f, x="bf16[M, 2*N]", limit=7.0, returns="bf16[M, N]"),
    ),
    Family(
        adamw,
        adamw_reference,
        adamw_inputs,
        {
            "step_off_by_one": {"weights": 1e-3},
            "eps_before_correction": {"std": 1e-7, "weights": 1e-3},
            "decay_after_update": {"weights": 1e-5},
            "vector_tail_skipped": {"n": 7, "weights": 1e-3},
        },
        lambda lb, f: lb.op(
            f,
            p=FLAT,
            grad=FLAT,
            m=FLAT,
            v=lb.Input(FLAT, values="positive"),
            step=[1, 10, 1000],
            lr=1e-3,
            decay=[0.0, 0.1],
            returns={"p": FLAT, "m": FLAT, "v": FLAT},
        ),
    ),
]
