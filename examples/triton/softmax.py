"""A row softmax in Triton, with a planted bug in the last block of a row."""

import torch
import triton
import triton.language as tl


# One compilation, and not one for each kind of size and alignment.
@triton.jit(do_not_specialize=["x", "y", "rows", "cols", "batch_stride", "row_stride"])
def softmax_kernel(x, y, rows, cols, batch_stride, row_stride, BLOCK: tl.constexpr):
    line = tl.program_id(0).to(tl.int64)
    x += line // rows * batch_stride + line % rows * row_stride
    y += line * cols
    lanes = tl.arange(0, BLOCK)

    peaks = tl.full([BLOCK], -float("inf"), tl.float32)
    for start in range(0, cols, BLOCK):
        inside = start + lanes < cols
        peaks = tl.maximum(peaks, tl.load(x + start + lanes, inside, -float("inf")).to(tl.float32))
    peak = tl.max(peaks)

    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, cols, BLOCK):
        inside = start + lanes < cols
        scores = tl.load(x + start + lanes, inside, 0.0)  # BUG: must be -float("inf")
        sums += tl.exp(scores.to(tl.float32) - peak)
    total = tl.sum(sums)

    for start in range(0, cols, BLOCK):
        inside = start + lanes < cols
        scores = tl.load(x + start + lanes, inside)
        tl.store(y + start + lanes, tl.exp(scores.to(tl.float32) - peak) / total, inside)


def softmax(x):
    batch, rows, cols = x.shape
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    if y.numel() > 0:
        softmax_kernel[(batch * rows,)](x, y, rows, cols, x.stride(0), x.stride(1), BLOCK=256)
    return y
