"""RMSNorm fused with FP8 quantization, with a scale for each token."""

import torch
import triton
import triton.language as tl

import lastbit


def norm_fp8(x, weight, eps):
    h = x.float()
    h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps) * weight
    scales = (h.abs().amax(-1, keepdim=True) / 448).clamp_min(1 / (448 * 512))
    return (h / scales).clamp(-448, 448).to(torch.float8_e4m3fn), scales


OP = lastbit.op(
    norm_fp8,
    x="dtype[M, N]",
    weight="dtype[N]",
    dtype=["bf16", "f16", "f32"],
    eps=1e-6,
    returns={"q": "e4m3[M, N]", "scales": "f32[M, 1]"},
)


@triton.jit(do_not_specialize=["N"])
def kernel(x, weight, q, scales, N, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    h = tl.load(x + row * N + cols, cols < N, 0.0).to(tl.float32)
    h *= tl.rsqrt(tl.sum(h * h) / N + eps) * tl.load(weight + cols, cols < N, 0.0)
    scale = tl.maximum(tl.max(tl.abs(h)) / 448, 1 / (448 * 512))
    tl.store(scales + row, scale)
    tl.store(q + row * N + cols, (h / scale).to(tl.float8e4nv), cols < N)  # This cast saturates.


def launch(x, weight, eps, M, N):
    q, scales = x.new_empty(M, N, dtype=torch.float8_e4m3fn), x.new_empty(M, 1, dtype=torch.float32)
    kernel[(M,)](x, weight, q, scales, N, eps, BLOCK=triton.next_power_of_2(N))
    return q, scales


def test_norm_fp8():
    takes = {"dtype": "bf16", "M": range(1, 9), "N": range(257, 513), "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
