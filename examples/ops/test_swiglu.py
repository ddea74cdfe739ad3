"""SwiGLU, as in Llama's feed-forward layer."""

import torch.nn.functional as F
import triton
import triton.language as tl

import lastbit


def swiglu(gate, up):
    return F.silu(gate) * up


OP = lastbit.op(
    swiglu, gate="dtype[M, N]", up="dtype[M, N]", dtype=["bf16", "f16", "f32"], returns="dtype[M, N]"
)


# One compilation, and not one for each kind of size and alignment.
@triton.jit(do_not_specialize=["gate", "up", "gate_stride", "up_stride", "N"])
def kernel(gate, up, y, gate_stride, up_stride, N, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + row * gate_stride + cols, cols < N).to(tl.float32)
    u = tl.load(up + row * up_stride + cols, cols < N).to(tl.float32)
    tl.store(y + row * N + cols, g * tl.sigmoid(g) * u, cols < N)


def launch(gate, up, M, N):
    y = gate.new_empty(M, N)
    kernel[(M, triton.cdiv(N, 256))](gate, up, y, gate.stride(0), up.stride(0), N, BLOCK=256)
    return y


def test_swiglu():
    takes = {"dtype": "bf16", "M": range(1, 9), "N": range(1, 1025)}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
