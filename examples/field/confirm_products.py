"""The findings on matrix products of docs/evidence/field-test.md, shown without lastbit."""

import torch


def last_term(rows: int, k: int, dtype: torch.dtype) -> torch.Tensor:
    """Zeros, and a 1 at the end of each row. Any product of two is all ones."""
    x = torch.zeros(rows, k, device="cuda")
    x[:, -1] = 1
    return x.to(dtype)


for dtype in (torch.bfloat16, torch.float16):
    a, b = last_term(1, 12680, dtype), last_term(8, 12680, dtype)
    print(f"mm of {dtype}: {torch.mm(a, b.T)[0, 0]}, and not 1")
    print(f"the same to f32: {torch.mm(a, b.T, out_dtype=torch.float32)[0, 0]}")
    print(f"the same by bmm: {torch.bmm(a[None], b.T[None])[0, 0, 0]}")

one = torch.ones((), device="cuda")
a, b = last_term(1, 46096, torch.float8_e4m3fn), last_term(16, 46096, torch.float8_e4m3fn)
print(f"_scaled_mm: {torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16)[0, 0]}, and not 1")

a, b = last_term(1, 5136, torch.float8_e4m3fn), last_term(16, 5136, torch.float8_e4m3fn)
scales = torch.ones(1, 1, device="cuda"), torch.ones(1, 16, device="cuda")
bias = torch.zeros(16, dtype=torch.bfloat16, device="cuda")
for fast in (False, True):
    try:
        y = torch._scaled_mm(a, b.T, *scales, bias, out_dtype=torch.bfloat16, use_fast_accum=fast)
        print(f"row scales and a bias, with use_fast_accum={fast}: {y[0, 0]}")
    except RuntimeError as error:
        print(f"row scales and a bias, with use_fast_accum={fast}: {str(error)[:40]}")
