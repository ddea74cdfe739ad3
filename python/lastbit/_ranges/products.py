"""Matrix products, and convolutions as such."""

import functools
import math
from typing import Any

import numpy as np
import torch

from .._core import ranges as core
from .arithmetic import U16, Range, apply, drift_of, points, rounded_anyhow, stored, widened
from .formats import HALVES, NARROW, WIDE
from .origins import origin
from .planes import NO_ORIGIN, Origin
from .rules import Result, computed, rewrite
from .shadows import read
from .state import Dtype, ReferenceFault, Tensor, allows, current


def _factor(t: Tensor, scale: float = 1) -> Range:
    x = apply("tf32", read(t)) if t.dtype in WIDE and allows("tf32") else read(t)
    if t.dtype in HALVES and origin(t).step == "softmax":
        x = rounded_anyhow(x, NARROW[t.dtype])  # Fused attention rounds its weights before it divides them.
    return x if scale == 1 else x * scale


def _product(a: Tensor, b: Tensor, addend: Range | None = None, scale: float = 1) -> Range:
    left, right = _factor(a).packed, _factor(b, scale).packed.swapaxes(-1, -2)
    result = np.empty((*left.shape[:-1], right.shape[-2]), np.int64)
    is_float = a.dtype.is_floating_point
    # A reference widens its operands first, but the kernel gives them to the tensor cores as they came.
    factors = NARROW.get(a.dtype, "f16" if "f16" in current.get().formats else "f32")
    accumulator = "fp8" if is_float and allows("fp8_accumulate") else "f32"
    core.matmul(result, left, right, None if addend is None else addend.packed, accumulator, factors)
    total = Range(result)
    if a.dtype in HALVES and allows("round16"):  # cuBLAS may store the partial sums of a split K in 16 bits.
        total = widened(total, 0, _share_of_magnitude(read(a), read(b), U16[NARROW[a.dtype]]))
    return stored(total) if is_float else total


def _share_of_magnitude(a: Range, b: Range, share: float) -> Range:
    magnitudes = (torch.from_numpy(abs(x).ends()[1]).double() for x in (a, b))
    return points(torch.matmul(*magnitudes).mul_(share).numpy())


@computed("mm bmm _int_mm")
def _plain_product(a: Tensor, b: Tensor, out_dtype: Dtype = None) -> Result:
    drift = functools.partial(_share_of_magnitude, read(a), read(b), drift_of(a.shape[-1]))
    return _product(a, b), Origin(drift=drift) if a.dtype.is_floating_point else NO_ORIGIN


computed("mv")(lambda a, b: _plain_product(a, b[:, None]))
computed("dot vdot")(lambda a, b: _plain_product(a[None], b[:, None]))
rewrite("addmv")(lambda x, a, b, **scales: torch.addmm(x[..., None], a, b[:, None], **scales)[:, 0])


@computed("addmm baddbmm")
def _add_product(
    x: Tensor, a: Tensor, b: Tensor, out_dtype: Dtype = None, beta: float = 1, alpha: float = 1
) -> Range:
    """The addend may be the first term of the sum, or be added to the scaled product."""
    addend = None if beta == 0 else read(x) if beta == 1 else read(x) * beta
    fused = _product(a, b, addend, alpha)
    return fused | (_product(a, b) * alpha + (addend or 0)) if alpha != 1 or allows("round16") else fused


@rewrite("_scaled_mm")
def _scaled_product(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor = None,
    scale_result: Tensor = None,
    out_dtype: Dtype = None,
    use_fast_accum: bool = False,
) -> Tensor:
    if scale_a.numel() not in (1, a.shape[0]) or scale_b.numel() not in (1, b.shape[1]):
        raise ReferenceFault("lastbit has no rule for aten._scaled_mm with blocks. Scale them in f32.")
    y = (a.float() @ b.float()) * scale_a.reshape(-1, 1) * scale_b.reshape(1, -1)
    return (y if bias is None else y + bias).to(out_dtype or a.dtype)


@rewrite("_grouped_mm")
def _grouped_product(
    a: Tensor, b: Tensor, offs: Tensor = None, bias: Tensor = None, out_dtype: Dtype = None
) -> Any:
    """Runs of rows, each by its own matrix. Rows past the last run are not written."""
    if (a.dim(), b.dim()) != (2, 3) or bias is not None:
        return NotImplemented
    y, ends = a.new_empty(len(a), b.shape[-1], dtype=out_dtype), [int(end) for end in offs]
    for matrix, start, end in zip(b, [0, *ends], ends, strict=False):
        y[start:end] = a[start:end].float() @ matrix.float()
    return y


def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """conv1d, conv2d and conv3d, in steps that autograd follows."""
    rank = weight.dim() - 2
    if input.dim() == rank + 1:
        return convolution(input[None], weight, bias, stride, padding, dilation, groups)[0]
    stride, dilation = (np.broadcast_to(each, rank).tolist() for each in (stride, dilation))
    spans = [(width - 1) * step for width, step in zip(weight.shape[2:], dilation, strict=True)]
    if not isinstance(padding, str):
        margins = [2 * each for each in np.broadcast_to(padding, rank).tolist()]
    else:
        margins = spans if padding == "same" else [0] * rank
    sides = [side for margin in reversed(margins) for side in (margin // 2, margin - margin // 2)]
    windows = torch.nn.functional.pad(input.float(), sides)
    for dim, span in enumerate(spans):
        windows = windows.unfold(2 + dim, span + 1, stride[dim])[..., :: dilation[dim]]
    batch, places, depth = len(input), windows.shape[2 : 2 + rank], math.prod(weight.shape[1:])
    windows = windows.movedim(tuple(range(2, 2 + rank)), tuple(range(-rank, 0)))
    columns = windows.reshape(batch * groups, depth, math.prod(places))
    filters = weight.float().reshape(groups, -1, depth).repeat(batch, 1, 1)
    addend = (
        filters.new_zeros(()) if bias is None else bias.float().reshape(groups, -1, 1).repeat(batch, 1, 1)
    )
    if input.dtype in WIDE:
        y = torch.baddbmm(addend, filters, columns)
    else:  # cuDNN's bias is added by a second kernel, after a rounding.
        y = ((filters @ columns).to(input.dtype) + addend).to(input.dtype)
    return y.reshape(batch, len(weight), *places)
