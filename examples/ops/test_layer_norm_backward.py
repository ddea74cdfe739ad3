"""LayerNorm's gradients. The reference takes them from autograd."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

import lastbit


def layer_norm_backward(dy, x, weight, eps):
    x, weight, bias = (leaf.requires_grad_() for leaf in (x, weight, torch.zeros_like(weight)))
    return torch.autograd.grad(F.layer_norm(x, weight.shape, weight, bias, eps), (x, weight, bias), dy)


OP = lastbit.op(
    layer_norm_backward,
    dy="dtype[M, N]",
    x="dtype[M, N]",
    weight="dtype[N]",
    dtype=["bf16", "f16", "f32"],
    eps=1e-5,
    returns={"dx": "dtype[M, N]", "dweight": "dtype[N]", "dbias": "dtype[N]"},
)


@triton.jit(do_not_specialize=["N"])
def kernel(dy, x, weight, dx, sums, N, eps, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * N + cols
    h = tl.load(x + at, cols < N, 0.0).to(tl.float32)
    d = tl.load(dy + at, cols < N, 0.0).to(tl.float32)
    h = tl.where(cols < N, h - tl.sum(h) / N, 0.0)
    rstd = tl.rsqrt(tl.sum(h * h) / N + eps)
    h *= rstd
    g = d * tl.load(weight + cols, cols < N, 0.0)
    tl.store(dx + at, rstd * (g - tl.sum(g) / N - h * tl.sum(g * h) / N), cols < N)
    tl.atomic_add(sums + cols, d * h, cols < N)
    tl.atomic_add(sums + N + cols, d, cols < N)


def launch(dy, x, weight, eps, M, N):
    dx, sums = torch.empty_like(x), x.new_zeros(2, N, dtype=torch.float32)
    kernel[(M,)](dy, x, weight, dx, sums, N, eps, BLOCK=triton.next_power_of_2(N))
    return dx, *sums.to(weight.dtype)


def test_layer_norm_backward():
    takes = {"dtype": "bf16", "M": range(1, 17), "N": range(17, 33), "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
