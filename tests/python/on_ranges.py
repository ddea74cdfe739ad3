"""Runs a reference on ranges with no harness around it, and holds results against them."""

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")

from lastbit._arrays import TYPES  # noqa: E402
from lastbit._ranges import Reference  # noqa: E402
from lastbit._ranges.arithmetic import Range  # noqa: E402

FORMAT_OF = {getattr(torch, name, None): format for format, name in TYPES.items()}
FLOATS = [torch.float32, torch.bfloat16, torch.float16]


def copies(values):
    return [value.clone() if isinstance(value, torch.Tensor) else value for value in values]


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def ranges_of(reference, *inputs, casts="optional", allow=()):
    """The outputs of a reference that returns what it does on plain tensors."""
    returns = {f"y{i}": FORMAT_OF[t.dtype] for i, t in enumerate(listed(reference(*copies(inputs))))}
    arguments = {f"x{i}": value for i, value in enumerate(copies(inputs))}
    by_name = Reference(lambda **given: reference(*given.values()), casts)
    return list(by_name.run(arguments, returns, allow=allow).outputs.values())


def is_outside(output, result):
    low, high, may_be_nan = Range(output.ranges).ends()
    assert result.shape == low.shape
    value = result.detach().double().numpy()
    inside = np.where(np.isnan(value), may_be_nan, (low <= value) & (value <= high))
    return ~inside if output.unjudged is None else ~inside & ~output.unjudged


def count_outside(reference, kernel, *inputs, **options):
    pairs = zip(ranges_of(reference, *inputs, **options), listed(kernel(*copies(inputs))), strict=True)
    return sum(int(is_outside(output, result).sum()) for output, result in pairs)


def assert_inside(outputs, results, *inputs):
    for output, result in zip(outputs, listed(results), strict=True):
        for at in map(tuple, np.argwhere(is_outside(output, result))):
            given = [t[at].item() for t in inputs if getattr(t, "shape", None) == result.shape]
            ends = [end[at].item() for end in Range(output.ranges).ends()]
            raise AssertionError(f"{result[at].item()} at {at} in {result.dtype} is outside {ends}: {given}")


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def rows(width, dtype, seed=0):
    """Rows of many sizes, zeros, an outlier, a constant, small integers, and means far from zero."""
    x = normal(16, width, seed=seed)
    x[:6] *= 2.0 ** torch.tensor([-12, -9, -5, -2, 2, 4])[:, None]
    x[6], x[7], x[8], x[9] = 0, 0.3, (x[8] * 3).round(), -x[9].abs() - 3
    x[10, -1] *= 100
    x[11] += 2**6
    x[12] = x[12].round() + 2**7
    x[13] += 2**10
    return x.to(dtype)
