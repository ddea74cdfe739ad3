"""RMSNorm's gradients. The reference takes them from autograd."""

import torch
import triton
import triton.language as tl

import lastbit


def rms_norm_backward(dy, x, weight, eps):
    h = x.requires_grad_().float()
    h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)
    y = weight.requires_grad_() * h.to(x.dtype)
    return torch.autograd.grad(y, (x, weight), dy)


OP = lastbit.op(
    rms_norm_backward,
    dy="dtype[M, N]",
    x="dtype[M, N]",
    weight="dtype[N]",
    dtype=["bf16", "f16", "f32"],
    eps=1e-6,
    returns={"dx": "dtype[M, N]", "dweight": "dtype[N]"},
)


@triton.jit(do_not_specialize=["M", "N"])
def kernel(dy, x, weight, dx, partials, M, N, eps, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    w = tl.load(weight + cols, cols < N, 0.0).to(tl.float32)
    dw = tl.zeros([BLOCK], tl.float32)
    for row in range(tl.program_id(0), M, tl.num_programs(0)):
        h = tl.load(x + row * N + cols, cols < N, 0.0).to(tl.float32)
        d = tl.load(dy + row * N + cols, cols < N, 0.0).to(tl.float32)
        rstd = tl.rsqrt(tl.sum(h * h) / N + eps)
        h *= rstd
        dw += d * h
        tl.store(dx + row * N + cols, rstd * (d * w - h * tl.sum(d * w * h) / N), cols < N)
    tl.store(partials + tl.program_id(0) * N + cols, dw, cols < N)


def launch(dy, x, weight, eps, M, N):
    dx, partials = torch.empty_like(x), x.new_empty(4, N, dtype=torch.float32)
    kernel[(4,)](dy, x, weight, dx, partials, M, N, eps, BLOCK=triton.next_power_of_2(N))
    return dx, partials.sum(0).to(weight.dtype)


def test_rms_norm_backward():
    takes = {"dtype": "bf16", "M": range(1, 17), "N": range(17, 33), "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
