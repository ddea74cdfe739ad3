"""GeGLU, as in Gemma's feed-forward layer. The two halves of a row are the gate and its partner."""

import torch.nn.functional as F
import triton
import triton.language as tl

import lastbit


def geglu(x):
    gate, up = x.chunk(2, -1)
    return F.gelu(gate, approximate="tanh") * up


OP = lastbit.op(geglu, x="dtype[M, 2*N]", dtype=["bf16", "f16", "f32"], returns="dtype[M, N]")


@triton.jit(do_not_specialize=["N"])
def kernel(x, y, N, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(x + row * 2 * N + cols, cols < N).to(tl.float32)
    u = tl.load(x + row * 2 * N + N + cols, cols < N).to(tl.float32)
    inner = 0.7978845608 * (g + 0.044715 * g * g * g)
    tl.store(y + row * N + cols, g * tl.sigmoid(2 * inner) * u, cols < N)  # (1 + tanh(t)) / 2 = sigmoid(2 t)


def launch(x, M, N):
    y = x.new_empty(M, N)
    kernel[(M, triton.cdiv(N, 256))](x, y, N, BLOCK=256)
    return y


def test_geglu():
    takes = {"dtype": "bf16", "M": range(1, 9), "N": range(1, 1025), "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
