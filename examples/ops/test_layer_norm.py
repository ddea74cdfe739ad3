"""LayerNorm, as in GPT-2."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

import lastbit


def layer_norm(x, weight, bias, eps):
    return F.layer_norm(x, weight.shape, weight, bias, eps)


OP = lastbit.op(
    layer_norm,
    x="dtype[M, N]",
    weight="dtype[N]",
    bias="dtype[N]",
    dtype=["bf16", "f16", "f32"],
    eps=1e-5,
    returns="dtype[M, N]",
)


@triton.jit(do_not_specialize=["N"])
def kernel(x, weight, bias, y, N, eps, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * N + cols
    h = tl.load(x + at, cols < N, 0.0).to(tl.float32)
    mean = tl.sum(h) / N
    centred = tl.where(cols < N, h - mean, 0.0)
    variance = tl.sum(centred * centred) / N
    w, b = tl.load(weight + cols, cols < N), tl.load(bias + cols, cols < N)
    tl.store(y + at, centred * tl.rsqrt(variance + eps) * w + b, cols < N)


def launch(x, weight, bias, eps, M, N):
    y = torch.empty_like(x)
    kernel[(M,)](x, weight, bias, y, N, eps, BLOCK=triton.next_power_of_2(N))
    return y


def test_layer_norm():
    takes = {"dtype": "f32", "M": range(1, 9), "N": range(65, 129), "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
