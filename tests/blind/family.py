"""An honest kernel with its faults, and the few helpers that the kernels share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

BF16, F16, F32, E4M3 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn


@dataclass
class Family:
    kernel: Callable  # Given a fault's name or None, returns the kernel.
    reference: Callable
    inputs: Callable  # Normal data at a model's shape, by name, unless its arguments say otherwise.
    faults: dict  # For each fault, the arguments of `inputs` with which it shows.
    op: str | Callable  # A built-in op's name, or a function of (lastbit, reference) that makes the op.
    options: dict = field(default_factory=dict)


def normal(*shape, dtype=BF16, std=1.0, mean=0.0):
    return (torch.randn(shape) * std + mean).to(dtype)


def tiles(x, width, other=0.0):
    """Masked loads along the last dimension: [..., n] becomes [..., tiles, width]."""
    return torch.nn.functional.pad(x, (0, -x.shape[-1] % width), value=other).unflatten(-1, (-1, width))


def through(x, dtype):
    return x.to(dtype).float()


def chop(x, bits):
    """Keeps that many fraction bits of an f32, rounding toward zero."""
    return (x.contiguous().view(torch.int32) & -(1 << 23 - bits)).view(F32)
