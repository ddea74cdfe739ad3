"""Seeded operands for each kind that a form names. They depend on no version of NumPy."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
BLOCKS = 8


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def top(self) -> int:
        return (1 << self.exponent_bits) - 1


FLOATS = {
    "e4m3": Format(4, 3),
    "e5m2": Format(5, 2),
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "f32": Format(8, 23),
    "f64": Format(11, 52),
}
# Where some format or integer type begins or ends.
EXPONENTS = [-1022, -151, -150, -149, -135, -134, -133, -128, -127, -126, -125, -64, -63, -26, -25, -24, -17]
EXPONENTS += [-16, -15, -14, -10, -9, -7, -6, -2, -1, 0, 1, 6, 7, 8, 10, 14, 15, 16, 22, 23, 30, 31, 32, 52]
EXPONENTS += [62, 63, 64, 125, 126, 127, 128, 1023]


def bits_of(kind: str) -> int:
    element, _, count = kind.partition("x")
    if element in FLOATS:
        return (1 + sum(FLOATS[element])) * int(count or 1)
    return int(element[1:]) * int(count or 1) if element[1:].isdigit() else 64 if "descriptor" in kind else 32


class Draws:
    def __init__(self, seed: str, count: int):
        self.seed, self.count = seed, count

    def bits(self, width: Any = 64) -> Array:
        self.seed += "'"
        drawn = np.frombuffer(hashlib.shake_128(self.seed.encode()).digest(8 * self.count), "<u8")
        return np.asarray(drawn & ones(width))

    def between(self, low: int, high: int) -> Array:
        return self.bits(62).astype(np.int64) % (high - low + 1) + low

    def among(self, *choices: Any) -> Array:
        """Each choice is a number, or an array with one for each draw."""
        return np.stack(np.broadcast_arrays(*choices, self.bits(1))[:-1])[
            self.between(0, len(choices) - 1), np.arange(self.count)
        ]

    def by_block(self, *choices: Any) -> Array:
        block = np.arange(self.count) * BLOCKS // self.count
        return np.asarray(np.choose(block, choices))

    def near_ties(self, width: int) -> Array:
        """Some leading bits, and then what makes their rounding exact, a tie, or all but one."""
        dropped = width - np.minimum(self.among(0, 2, 3, 7, 10, 23, *[self.between(0, width)] * 3), width)
        rest, one, zero = ones(dropped), np.uint64(1), np.uint64(0)
        half = rest ^ rest >> one
        head = self.among(self.bits(width), self.bits(width), ones(width), zero)
        return np.asarray(
            head & ~rest | self.among(zero, one, half, half + one, rest >> one, rest, rest - one) & rest
        )


def ones(width: Any) -> Array:
    width = np.asarray(width, np.uint64)
    return np.where(width == 0, np.uint64(0), ~np.uint64(0) >> (np.uint64(64) - width) % np.uint64(64))


def assembled(form: Format, draws: Draws, field: Array, fraction: Array) -> Array:
    head = draws.bits(1) << np.uint64(form.exponent_bits) | np.clip(field, 0, form.top).astype(np.uint64)
    return np.asarray(head << np.uint64(form.fraction_bits) | fraction)


def edges(kind: str) -> list[int]:
    """32 values. The first two blocks hold every pair of them."""
    width = bits_of(kind)
    sign = 1 << width - 1
    if kind not in FLOATS:
        low = [0, 1, 2, 3, 7, 31, 32, 127, 128, 255, 256, 32767, 32768, 65535, (1 << 31) - 1, sign - 1]
        return [value & 2 * sign - 1 for value in (*low, *(~value for value in low))]
    form = FLOATS[kind]
    least = 1 << form.fraction_bits
    one, infinity = form.bias * least, form.top * least
    low = [0, 1, least // 2, least - 1, least, least + 1]
    low += [one - least, one - 1, one, one + 1, one + least * 3 // 2]
    low += [infinity - least, infinity - 1, infinity, infinity + 1, infinity | least // 2 | 2]
    return [*low, *(value | sign for value in low)]


def scalars(kind: str, slot: int, draws: Draws) -> Array:
    index, width = np.arange(draws.count), bits_of(kind)
    pairs = np.array(edges(kind), np.uint64)[
        [index % 32, index // 32 % 32, draws.between(0, 31)][min(slot, 2)]
    ]
    if kind not in FLOATS:
        shifted = [
            draws.near_ties(width - 1) >> draws.bits(6) % np.uint64(width),
            draws.bits(draws.between(0, width)),
        ]
        signed = [value ^ draws.among(np.uint64(0), ones(width)) for value in shifted]
        large = draws.near_ties(width - 1) | np.uint64(1 << width - 1)
        return draws.by_block(
            pairs, pairs, large, large >> draws.bits(2), *signed, draws.bits(width), draws.bits(width)
        )
    form = FLOATS[kind]
    notable = draws.among(*(e + form.bias for e in EXPONENTS if -1 <= e + form.bias < form.top))
    middle = form.bias + draws.between(-3, 6)
    # Products, quotients and sums of these lie about the least normal.
    tiny = form.bias + draws.between(-1, 0) if slot == 1 else draws.between(0, 2)
    fraction = form.fraction_bits
    tied = [
        assembled(form, draws, field, draws.near_ties(fraction)) for field in (notable, notable, middle, tiny)
    ]
    return draws.by_block(
        pairs, pairs, *tied, assembled(form, draws, middle, draws.bits(fraction)), draws.bits(width)
    )


def terms(kind: str, is_sum: bool, draws: Draws) -> Array:
    """For dot products. By block: short, narrow, wide, any, tiny, mostly zero, huge, and with Inf and NaN."""
    if kind not in FLOATS:
        width = bits_of(kind)
        extreme = np.uint64(1 << width - 1) + draws.bits(width // 2) - np.uint64(1 << width // 2 - 1)
        return draws.by_block(*[draws.bits(width)] * 6, extreme, extreme)
    form = FLOATS[kind]
    # The products of two formats with 8 exponent bits meet the limits of f32 when each is halfway there.
    is_halved = form.exponent_bits == 8 and not is_sum
    low, high = (form.bias // 2 - 6, form.bias * 3 // 2 + 1) if is_halved else (1, form.top - 1)
    narrow, anywhere = form.bias + draws.between(-2, 2), draws.between(0, form.top - 1)
    wide = np.minimum(form.bias + draws.between(-9, 5), form.top - 1)
    tiny = low + draws.between(-4, 2)
    field = draws.by_block(
        narrow, narrow, wide, anywhere, tiny, draws.among(0, wide), high - draws.between(0, 3), narrow
    )
    field = np.where(draws.by_block(*[1] * 7, draws.between(0, 63)) == 0, form.top, field)
    fraction = draws.bits(form.fraction_bits)
    fraction = np.where((field == form.top) & (draws.bits(2) != 0), ones(3 * (kind == "e4m3")), fraction)
    codes = assembled(form, draws, field, fraction)
    short = codes & ~ones(form.fraction_bits - 1)
    sparse = np.where(draws.between(0, 2) == 0, codes, codes & ~ones(sum(form)))
    return draws.by_block(short, codes, codes, codes, codes, sparse, codes, codes)


def descriptors(is_odd: bool, draws: Draws) -> Array:
    """One for each block, from the start of a tile. An odd one starts anywhere, and has a base offset."""
    each = Draws(draws.seed, BLOCKS)
    swizzle = (np.arange(BLOCKS) + int(hashlib.sha1(draws.seed.encode()).hexdigest(), 16) % 4) % 4
    start = each.between(0, 63) if is_odd else each.between(0, 3) * 2 * (swizzle == 1)
    leading, stride = (each.between(1, 64) if is_odd else each.among(16, 32, 64) for _ in range(2))
    base = each.between(0, 7) * (np.arange(BLOCKS) >= 4) * is_odd
    fields = {0: start, 16: leading, 32: stride, 49: base, 62: swizzle}
    return draws.by_block(*sum(value.astype(np.uint64) << np.uint64(at) for at, value in fields.items()))  # type: ignore[misc]


@cache
def operands(kind: str, slot: int, count: int, seed: str = "") -> Array:
    """A value for each thread. `kind` may start with a role, such as "term ", and end in a count: "x2"."""
    draws, (role, _, name) = Draws(f"{seed}{kind}{slot}", count), kind.rpartition(" ")
    lane = np.arange(count, dtype=np.uint64) % np.uint64(32)
    element, _, packed = name.partition("x")
    if packed:
        part = f"{role} {element}".strip()
        parts = (
            operands(part, slot + 100 * i, count, seed) << np.uint64(i * bits_of(element))
            for i in range(int(packed))
        )
        return np.asarray(sum(parts), np.uint64)
    if name == "descriptor":
        return descriptors(role == "odd", draws)
    if role == "ordinary":
        form = FLOATS[name]
        return assembled(form, draws, form.bias + draws.between(-3, 3), draws.bits(form.fraction_bits))
    if role:
        return terms(name, role == "sum", draws)
    special: dict[str, Callable[[], Array]] = {
        "pred": lambda: draws.bits(1),
        "rare": lambda: draws.bits(5) == 0,
        "usual": lambda: draws.bits(5) != 0,
        "mostly": lambda: draws.by_block(1, 1, 0, 1, 1, 1, 1, 1),
        "few": lambda: draws.bits(draws.by_block(0, 1, 1, 2, 2, 3, 4, 5)),
        "amount": lambda: draws.among(draws.bits(5), draws.bits(6), draws.bits(8), draws.bits(32)),
        "byte": lambda: draws.among(draws.bits(5), draws.bits(6), draws.bits(8)),
        "halves": lambda: np.where(lane % np.uint64(2) == 0, 0x55555555, 0xAAAAAAAA),
        "row": lambda: (np.arange(count) * 37 + 11) % 128 * 16,
    }
    return np.asarray(special[name]() if name in special else scalars(name, slot, draws), np.uint64)
