"""RMSNorm, as in Llama."""

import torch
import triton
import triton.language as tl

import lastbit


def rms_norm(x, weight, eps):
    h = x.float()
    h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)
    return weight * h.to(x.dtype)


OP = lastbit.op(
    rms_norm,
    x="dtype[M, N]",
    weight="dtype[N]",
    dtype=["bf16", "f16", "f32"],
    eps=[1e-6, 1e-5],
    returns="dtype[M, N]",
)


# One compilation, and not one for each kind of size and alignment.
@triton.jit(do_not_specialize=["x", "weight", "stride", "N"])
def kernel(x, weight, y, stride, N, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    x += row * stride
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, N, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        h = tl.load(x + cols, cols < N, 0.0).to(tl.float32)
        squares += h * h
    rstd = tl.rsqrt(tl.sum(squares) / N + eps)
    for start in range(0, N, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        h = tl.load(x + cols, cols < N).to(tl.float32)
        tl.store(y + row * N + cols, h * rstd * tl.load(weight + cols, cols < N), cols < N)


def launch(x, weight, eps, M, N):
    y = x.new_empty(M, N)
    kernel[(M,)](x, weight, y, x.stride(0), N, eps, BLOCK=256)
    return y


def test_rms_norm():
    takes = {"dtype": "bf16", "M": range(1, 9), "N": range(1, 2049)}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
