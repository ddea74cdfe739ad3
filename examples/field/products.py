"""Other people's matrix products, as docs/evidence/field-test.md reports them."""
# mypy: allow-untyped-decorators, allow-incomplete-defs, allow-untyped-defs

import functools

import torch
import triton
import triton.language as tl
from judge import ENTRIES, Entry, main
from torch import Tensor

import lastbit


def mm(a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a, b.T)


def mm_to_f32(a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a, b.T, out_dtype=torch.float32)


def mm_in_place(a: Tensor, b: Tensor, out_y: Tensor, dtype: str) -> None:
    from torch.backends.cuda import matmul

    matmul.allow_tf32 = dtype == "tf32"
    matmul.allow_bf16_reduced_precision_reduction = False
    matmul.allow_fp16_reduced_precision_reduction = False
    torch.mm(a, b.T, out=out_y)


def linear(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    return torch.nn.functional.linear(a, b, bias)


def bmm(a: Tensor, b: Tensor) -> Tensor:
    return torch.bmm(a, b.mT)


def int_mm(a: Tensor, b: Tensor) -> Tensor:
    return torch._int_mm(a, b.T)


def scaled_mm(
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    bias: Tensor | None,
    scaling: str,
    to: str,
    fast: bool = False,
) -> Tensor:
    if scaling == "block":
        a_scales = a_scales.T.clone(memory_format=torch.contiguous_format).T
    if scaling != "tensor":
        b_scales = b_scales.T
    out_dtype = lastbit.dtype(to, "torch")
    return torch._scaled_mm(a, b.T, a_scales, b_scales, bias, out_dtype=out_dtype, use_fast_accum=fast)


def grouped_mm(a: Tensor, b: Tensor, group: Tensor) -> Tensor:
    groups = torch.arange(len(b), device=group.device)[:, None]
    ends = ((group >= 0) & (group <= groups)).sum(1, dtype=torch.int32)
    return torch._grouped_mm(a, b.mT, ends)


# One compilation for each format.
@triton.jit(
    do_not_specialize=["m", "n", "k", "a_pitch", "b_pitch", "y_pitch"],
    do_not_specialize_on_alignment=["a", "b", "y"],
)
def dot_kernel(a, b, y, m, n, k, a_pitch, b_pitch, y_pitch, tile: tl.constexpr):
    across = tl.cdiv(n, tile)
    rows = (tl.program_id(0) // across).to(tl.int64) * tile + tl.arange(0, tile)[:, None]
    cols = (tl.program_id(0) % across).to(tl.int64) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for first in range(0, k, tile):
        terms = first + tl.arange(0, tile)
        left = tl.load(a + rows * a_pitch + terms[None, :], (rows < m) & (terms[None, :] < k), 0.0)
        right = tl.load(b + cols * b_pitch + terms[:, None], (cols < n) & (terms[:, None] < k), 0.0)
        total = tl.dot(left, right, total)
    tl.store(y + rows * y_pitch + cols, total.to(y.dtype.element_ty), (rows < m) & (cols < n))


def tl_dot(a: Tensor, b: Tensor, out_y: Tensor, m: int, n: int, k: int) -> None:
    tile = 64
    grid = (triton.cdiv(m, tile) * triton.cdiv(n, tile),)
    dot_kernel[grid](a, b, out_y, m, n, k, a.stride(0), b.stride(0), out_y.stride(0), tile)


def multiples(step: int, least: int = 0) -> range:
    return range(least or step, 1 << 17, step)


HALVES = {"dtype": ["bf16", "f16"]}
CUBLAS = {"preset": "cublas"}
FP8 = {"dtype": "e4m3", "n": multiples(16), "k": multiples(16), "m": multiples(1), "layouts": "contiguous"}
TENSOR = FP8 | {"scaling": "tensor", "to": ["f32", "bf16", "f16"]}
ROWS = FP8 | {"scaling": "rows", "bias": [0, 1]}
BLOCK = FP8 | {
    "scaling": "block",
    "to": ["f32", "bf16"],
    "m": multiples(4),
    "n": multiples(128),
    "k": multiples(512),
}
EIGHTS = FP8 | {"n": multiples(8), "k": multiples(8)}
FAST = functools.partial(scaled_mm, fast=True)
DOT_FORMATS = {"dtype": ["bf16", "f16", "tf32", "e4m3", "e5m2"]}
PRODUCTS = {
    "mm": Entry("matmul", mm, HALVES, CUBLAS),
    "mm-column-major": Entry("matmul", mm, HALVES | {"layouts": {"b": "column_major"}}, CUBLAS),
    "mm-strided": Entry("matmul", mm, HALVES | {"layouts": {"a": "strided", "b": "strided"}}, CUBLAS),
    "mm-to-f32": Entry("matmul", mm_to_f32, HALVES | {"to": "f32"}, {}),
    "mm-f32-partials": Entry("matmul", mm_in_place, {"dtype": ["bf16", "f16", "f32", "tf32"]}, {}),
    "linear": Entry("matmul", linear, HALVES | {"bias": 1}, CUBLAS),
    "bmm": Entry("matmul", bmm, HALVES | {"batched": 1}, CUBLAS),
    "int-mm": Entry("matmul", int_mm, EIGHTS | {"dtype": "int8", "m": multiples(1, 17)}, {}),
    "scaled-tensor": Entry("matmul", scaled_mm, TENSOR, {}),
    "scaled-tensor-fast": Entry("matmul", FAST, TENSOR, {"accumulate": "fp8"}),
    "scaled-rows": Entry("matmul", scaled_mm, ROWS, {}),
    "scaled-rows-fast": Entry("matmul", FAST, ROWS | {"bias": 0}, {"accumulate": "fp8"}),
    "scaled-block": Entry("matmul", scaled_mm, BLOCK, {}),
    "tl-dot": Entry("matmul", tl_dot, DOT_FORMATS, {"preset": "triton"}),
    "tl-dot-exact": Entry("matmul", tl_dot, DOT_FORMATS | {"to": "f32"}, {"math": "exact"}),
    "grouped-mm": Entry(
        "grouped_matmul", grouped_mm, EIGHTS | {"dtype": "bf16", "groups": range(1, 1024)}, {}
    ),
}

if __name__ == "__main__":
    ENTRIES.clear()
    ENTRIES.update(PRODUCTS)
    main()
