"""Fits the tables of emulator/ptx/math/approximate_tables.h to the GPU of this machine. Needs CuPy.

    python tests/ptx/fit_approximations.py > emulator/ptx/math/approximate_tables.h

The hardware adds constant + slope * k + curvature * square(k) in each segment, and cuts the sum to 24 bits.
So each result confines the sum to an interval, and a segment's 2^16 or 2^17 intervals leave it little room.
confirm_approximations.py then tries the whole model on every input.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Measure = Callable[[str, Array], Array]
Segment = tuple[int, int, int]

OFFSETS = 1 << 17
FRACTIONS = np.arange(1 << 23, dtype=np.uint32)


def measure_on_gpu(instruction: str, x: Array) -> Array:
    import cupy

    body = f'asm("{instruction}.f32 %0, %1;" : "=f"(y) : "f"(x))'
    return np.asarray(cupy.ElementwiseKernel("float32 x", "float32 y", body)(cupy.asarray(x)).get())


def binade(exponent: int) -> Array:
    return (FRACTIONS + np.uint32((127 + exponent) << 23)).view(np.float32)


def truncated_squares() -> Array:
    """k * k / 2^19, less each product of two bits that weighs under 2^19."""
    k = np.arange(OFFSETS, dtype=np.int64)
    total = np.zeros_like(k)
    for i, j in itertools.combinations_with_replacement(range(17), 2):
        if (weight := i + j + (i != j)) >= 19:
            total += (k >> i & k >> j & 1) << (weight - 19)
    return total


SQUARES = truncated_squares()


def sums_behind(results: Array, unit: int) -> tuple[Array, Array]:
    """The least and the largest multiples of 2^-unit that are cut to these magnitudes."""
    low = np.abs(results)
    above = np.nextafter(low, np.float32(np.inf))
    least, beyond = (np.ceil(np.ldexp(end.astype(np.float64), unit)).astype(np.int64) for end in (low, above))
    return least, beyond - 1


def roundest(low: int, high: int) -> int:
    """The number between these that ends in the most zero bits."""
    return next(high >> n << n for n in range(62, -1, -1) if high >> n << n >= low)


def near(estimate: float, reach: float) -> list[int]:
    """Integers about the estimate. The hardware's coefficients are short, so the round ones come first."""
    found = (round(estimate / 2**n) << n for n in range(24, -1, -1))
    nearest = [round(estimate) + step for step in (0, -1, 1, -2, 2)]
    return list(dict.fromkeys([*(c for c in found if abs(c - estimate) <= reach), *nearest]))


def fit_segment(low: Array, high: Array) -> Segment:
    k = np.arange(0, OFFSETS, OFFSETS // len(low), dtype=np.int64)
    square, width = SQUARES[k], high - low + 1
    terms = np.stack([np.ones(len(k)), k / 2**17, square / 2**15], axis=1)
    middle = (low + high) / 2 - low[len(k) // 2]
    _, slope, curvature = np.linalg.solve(terms.T @ terms, terms.T @ middle)
    reach = 2 * float(width.max())
    for c1, c2 in itertools.product(
        near(slope / 2**17, reach / 2**17), near(curvature / 2**15, reach / 2**15)
    ):
        rest = c1 * k + c2 * square
        least, most = int((low - rest).max()), int((high - rest).min())
        if least <= most:
            return roundest(least, most), c1, c2
    raise ValueError(f"no quadratic fits a segment with slope {slope} and curvature {curvature}")


def fit(low: Array, high: Array, segments: int) -> list[Segment]:
    return [
        fit_segment(*ends) for ends in zip(np.split(low, segments), np.split(high, segments), strict=True)
    ]


def fit_roots(measure: Measure, instruction: str) -> list[Segment]:
    low, high = sums_behind(measure(instruction, np.concatenate([binade(0), binade(1)])), 40)
    if instruction.startswith("rsqrt"):
        low[0] -= 1 << 17  # The root of 1 bypasses the table.
    return fit(low, high, 128)


def fit_logarithm(measure: Measure) -> list[Segment]:
    """Results have 36 fraction bits. Negative ones are complements, and show the end of a sum near 1."""
    low, high = sums_behind(measure("lg2.approx.ftz", binade(0)), 36)
    high[0] = 1 << 15  # The logarithm of 1 bypasses the table.
    least, most = sums_behind(measure("lg2.approx.ftz", binade(-1)), 36)
    ones = (1 << 36) - 1
    return fit(np.maximum(low, ones - most) * 4, np.minimum(high, ones - least) * 4 + 3, 64)


def fit_sine(measure: Measure) -> list[Segment]:
    turns = (FRACTIONS + 0.5) / 2**25
    angles = (turns / float(np.float32(0.5 / math.pi))).astype(np.float32)
    return fit(*sums_behind(measure("sin.approx", angles), 37), 64)


def fit_tanh(measure: Measure) -> tuple[list[Segment], list[int]]:
    """Each binade from 2^-8 to 8 has segments of its own, and ignores the bits beyond their offsets."""
    table: list[Segment] = []
    index_bits = []
    for exponent in range(-8, 3):
        results = measure("tanh.approx", binade(exponent))
        steps = int(np.bitwise_or.reduce(np.flatnonzero(np.diff(results)) + 1))
        results = results[:: steps & -steps]
        segments = len(results) // OFFSETS
        index_bits.append(segments.bit_length() - 1)
        table += fit(*sums_behind(results, 49), segments)
    return table, index_bits


def declare(name: str, unit: int, table: list[Segment]) -> str:
    rows = [", ".join("{{{}, {}, {}}}".format(*s) for s in table[i : i + 3]) for i in range(0, len(table), 3)]
    body = "".join(f"    {row},\n" for row in rows)
    return f"inline constexpr Table<{len(table)}> {name}{{0x1p-{unit}, {{\n{body}}}}};\n"


def declarations(measure: Measure) -> Iterator[str]:
    yield declare("kRcp", 40, fit(*sums_behind(measure("rcp.approx.ftz", binade(0)), 40), 128))
    yield declare("kRsqrt", 40, fit_roots(measure, "rsqrt.approx.ftz"))
    yield declare("kSqrt", 40, fit_roots(measure, "sqrt.approx.ftz"))
    yield declare("kEx2", 38, fit(*sums_behind(measure("ex2.approx.ftz", binade(0)) / 2, 38), 64))
    yield declare("kLg2", 38, fit_logarithm(measure))
    yield declare("kSin", 37, fit_sine(measure))
    table, index_bits = fit_tanh(measure)
    yield declare("kTanh", 49, table)
    yield f"inline constexpr int kTanhIndexBits[] = {{{', '.join(map(str, index_bits))}}};\n"


HEADER = """\
// Written by tests/ptx/fit_approximations.py from a GPU's results.
#pragma once

namespace lb::ptx::approximate {

struct Segment {
  long long constant;
  int slope, curvature;
};

template <int Segments>
struct Table {
  double unit;
  Segment segments[Segments];
};

// clang-format off
%s// clang-format on

}  // namespace lb::ptx::approximate"""

if __name__ == "__main__":
    print(HEADER % "\n".join(declarations(measure_on_gpu)))
