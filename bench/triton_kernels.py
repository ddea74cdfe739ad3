# mypy: allow-untyped-decorators
"""Straightforward Triton kernels: peers for three ops, and the copy."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .formulas import Tensors


@triton.jit
def copy_words(source: tl.tensor, target: tl.tensor, count: tl.tensor, WORDS: tl.constexpr) -> None:
    index = tl.program_id(0) * WORDS + tl.arange(0, WORDS)
    tl.store(target + index, tl.load(source + index, index < count), index < count)


def copy(words: Tensor) -> Tensors:
    """16 bytes a thread, as in the copy of `lastbit bench`."""
    target = torch.empty_like(words)
    copy_words[(triton.cdiv(len(words), 1024),)](words, target, len(words), 1024, num_warps=8)
    return (target,)


@triton.jit
def transpose_tile(
    x: tl.tensor, y: tl.tensor, rows: tl.tensor, cols: tl.tensor, ROWS: tl.constexpr, COLS: tl.constexpr
) -> None:
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.program_id(1) * COLS + tl.arange(0, COLS)[None, :]
    inside = (row < rows) & (col < cols)
    tl.store(y + col * rows + row, tl.load(x + row * cols + col, inside), inside)


def transpose(x: Tensor, tile_rows: int) -> Tensors:
    rows, cols = x.shape
    y = x.new_empty(cols, rows)
    grid = triton.cdiv(rows, tile_rows), triton.cdiv(cols, 128)
    transpose_tile[grid](x, y, rows, cols, tile_rows, 128, num_warps=8)
    return (y,)


@triton.jit
def mx_blocks(
    x: tl.tensor, q: tl.tensor, scales: tl.tensor, cols: tl.tensor, blocks: tl.tensor, BLOCKS: tl.constexpr
) -> None:
    row = tl.program_id(1)
    block = tl.program_id(0) * BLOCKS + tl.arange(0, BLOCKS)
    col = block[:, None] * 32 + tl.arange(0, 32)[None, :]
    values = tl.load(x + row * cols + col, col < cols, 0).to(tl.float32)
    ratio = tl.max(tl.abs(values), 1) * (1 / 448)
    scale = (ratio.to(tl.int32, bitcast=True) + 0x7FFFFF) >> 23
    multiplier = ((254 - scale) << 23).to(tl.float32, bitcast=True)
    tl.store(q + row * cols + col, (values * multiplier[:, None]).to(tl.float8e4nv), col < cols)
    tl.store(scales + row * blocks + block, scale.to(tl.uint8), block < blocks)


def mx_rows(x: Tensor, blocks_at_once: int) -> Tensors:
    rows, cols = x.shape
    blocks = triton.cdiv(cols, 32)
    q = torch.empty_like(x, dtype=torch.float8_e4m3fn)
    scales = x.new_empty(rows, blocks, dtype=torch.uint8)
    mx_blocks[triton.cdiv(blocks, blocks_at_once), rows](x, q, scales, cols, blocks, blocks_at_once)
    return q, scales


@triton.jit
def int8_row(x: tl.tensor, q: tl.tensor, scales: tl.tensor, cols: tl.tensor, COLS: tl.constexpr) -> None:
    row = tl.program_id(0)
    col = tl.arange(0, COLS)
    values = tl.load(x + row * cols + col, col < cols, 0).to(tl.float32)
    scale = tl.max(tl.abs(values), 0) / 127
    # The sum rounds to an integer, which its low byte holds.
    codes = (values * (1 / scale) + 12582912.0).to(tl.int32, bitcast=True).to(tl.int8)
    tl.store(q + row * cols + col, codes, col < cols)
    tl.store(scales + row, scale)


def int8_rows(x: Tensor, warps: int) -> Tensors:
    rows, cols = x.shape
    q = torch.empty_like(x, dtype=torch.int8)
    scales = x.new_empty(rows, dtype=torch.float32)
    int8_row[(rows,)](x, q, scales, cols, triton.next_power_of_2(cols), num_warps=warps)
    return q, scales
