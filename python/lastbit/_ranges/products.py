"""Matrix products, and convolutions as such."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._core import ranges as core
from .arithmetic import Range, apply, stored
from .formats import NARROW, WIDE
from .rules import computed, rewrite
from .shadows import read
from .state import Dtype, ReferenceFault, Tensor, allows, current


def _factor(t: Tensor, scale: float = 1) -> Range:
    x = apply("tf32", read(t)) if t.dtype in WIDE and allows("tf32") else read(t)
    return x if scale == 1 else x * scale


def _product(a: Tensor, b: Tensor, addend: Range | None = None, scale: float = 1) -> Range:
    left, right = _factor(a).packed, _factor(b, scale).packed.swapaxes(-1, -2)
    result = np.empty((*left.shape[:-1], right.shape[-2]), np.int64)
    is_float = a.dtype.is_floating_point
    # A reference widens its operands first, but the kernel gives them to the tensor cores as they came.
    factors = NARROW.get(a.dtype, "f16" if "f16" in current.get().formats else "f32")
    accumulator = "fp8" if is_float and allows("fp8_accumulate") else "f32"
    core.matmul(result, left, right, None if addend is None else addend.packed, accumulator, factors)
    return stored(Range(result)) if is_float else Range(result)


computed("mm bmm _int_mm")(lambda a, b, out_dtype=None: _product(a, b))
computed("mv")(lambda a, b: _product(a, b[:, None]))
computed("dot vdot")(lambda a, b: _product(a[None], b[:, None]))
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


@rewrite("convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Tensor:
    if transposed:
        raise ReferenceFault("lastbit has no rule for a transposed aten.convolution. Write it as a product.")
    rank = x.dim() - 2
    stride, padding, dilation = (list(each) * (rank // len(each)) for each in (stride, padding, dilation))
    windows = torch.nn.functional.pad(x, [each for each in reversed(padding) for _ in range(2)])
    for dim, width in enumerate(weight.shape[2:]):
        windows = windows.unfold(2 + dim, (width - 1) * dilation[dim] + 1, stride[dim])[..., :: dilation[dim]]
    batch, places, depth = len(x), windows.shape[2 : 2 + rank], math.prod(weight.shape[1:])
    windows = windows.movedim(tuple(range(2, 2 + rank)), tuple(range(-rank, 0)))
    columns = windows.reshape(batch, groups, depth, math.prod(places))
    filters = weight.reshape(groups, -1, depth).repeat(batch, 1, 1)
    columns = columns.flatten(0, 1)
    if bias is None:
        y = filters @ columns
    else:
        addend = bias.reshape(groups, -1, 1).repeat(batch, 1, 1)
        # cuDNN's bias is added by a second kernel, after a rounding.
        y = torch.baddbmm(addend, filters, columns) if x.dtype in WIDE else filters @ columns + addend
    return y.reshape(batch, len(weight), *places)
