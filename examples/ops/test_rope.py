"""Rotary position embedding, as in Llama. The kernel computes its own angles."""

import torch
import triton
import triton.language as tl

import lastbit


def cos_and_sin(positions, D, theta):
    exponents = torch.arange(0, D, 2, device=positions.device).float() / D
    angles = positions[..., None].float() * (1.0 / theta**exponents)
    angles = torch.cat((angles, angles), -1)
    return angles.cos(), angles.sin()


def rotate_half(x):
    first, second = x.chunk(2, -1)
    return torch.cat((-second, first), -1)


def rope(x, positions, theta):
    cos, sin = cos_and_sin(positions, x.shape[-1], theta)
    return x * cos.to(x.dtype)[:, :, None] + rotate_half(x) * sin.to(x.dtype)[:, :, None]


OP = lastbit.op(
    rope,
    x="dtype[B, T, H, D]",
    positions=lastbit.Index("i64[B, T]", below=8192),
    dtype=["bf16", "f16", "f32"],
    D=[64, 80, 128],
    theta=[1e4, 5e5],
    returns="dtype[B, T, H, D]",
)


@triton.jit(do_not_specialize=["T", "H", "half"])
def kernel(x, positions, y, T, H, half, theta, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64) * T + tl.program_id(1)
    cols = tl.arange(0, BLOCK)
    angles = tl.load(positions + token).to(tl.float32) * tl.exp2(-cols / half * tl.log2(theta))
    cos, sin = tl.cos(angles), tl.sin(angles)
    for head in range(H):
        at = (token * H + head) * 2 * half + cols
        first, second = tl.load(x + at, cols < half), tl.load(x + at + half, cols < half)
        tl.store(y + at, first * cos - second * sin, cols < half)
        tl.store(y + at + half, second * cos + first * sin, cols < half)


def launch(x, positions, theta, B, T, H, D):
    y = torch.empty_like(x)
    kernel[(B, T)](x, positions, y, T, H, D // 2, theta, BLOCK=64)
    return y


def test_rope():
    takes = {"dtype": "bf16", "B": [1, 2], "T": range(1, 9), "H": [1, 3], "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
