"""The forms of the matrix instructions, for forms.py."""

import itertools
from collections.abc import Iterator

from operands import bits_of

FP8, INT8, INT4 = ("e4m3", "e5m2"), ("s8", "u8"), ("s4", "u4")


def packed(role: str, t: str, elements: int, use: str = "") -> str:
    """A thread's fragment of so many elements."""
    kind = t.replace("tf32", "f32")
    each = max(1, 32 // bits_of(kind))
    return f"<{use}{role} {kind}{f'x{each}' * (each > 1)}*{max(1, elements // each)}>"


def factor_types() -> Iterator[tuple[str, str, str, int]]:
    """The types of the sum, of A and of B, and the K that fills 32 bytes."""
    yield from (("f32", "f16", "f16", 16), ("f16", "f16", "f16", 16), ("f32", "bf16", "bf16", 16))
    yield "f32", "tf32", "tf32", 8
    yield from ((d, a, b, 32) for d in ("f32", "f16") for a in FP8 for b in FP8)
    yield from (("s32", a, b, 32) for a in INT8 for b in INT8)


def warp_matrices() -> Iterator[str]:
    for count in (1, 2, 4):
        shape = f"sync.aligned.m8n8.x{count}{{,.trans}}"
        for move in (
            f"ldmatrix.{shape}@.b16 <=b32*{count}>, [?]",
            f"stmatrix.{shape}@.b16 [?], <b32*{count}>",
        ):
            row = f"add.u32 word, <{'+' * move.startswith('st')}tile b16>, <row>; "
            yield row + move.replace("@", "{.shared,.shared::cta}").replace("?", "word")
            yield (
                row
                + "cvt.u64.u32 at, word; cvta.shared.u64 at, at; "
                + move.replace("@", "").replace("?", "at")
            )
    yield "movmatrix.sync.aligned.m8n8.trans.b16 <=b32>, <b32>"
    others = (
        *(("s32", a, b, 64) for a in INT4 for b in INT4),
        ("f16", "bf16", "bf16", 16),
        ("f32", "f16", "bf16", 16),
    )
    for (d, a, b, full), m, part in itertools.product((*factor_types(), *others), (8, 16), (1, 2)):
        k = full // part
        for c in (d,) if d == "s32" else ("f16", "f32"):
            yield (
                f"mma.sync.aligned.m{m}n8k{k}.{{row.col,row.row}}{{,.satfinite}}.{d}.{a}.{b}.{c} "
                f"{packed('sum', d, m // 4, '=')}, {packed('term', a, m * k // 32)}, "
                f"{packed('term', b, k // 4)}, {packed('sum', c, m // 4)}"
            )


def wmma_product(
    shape: str, t: str, sizes: tuple[int, int, int], d: str, c: str, layouts: tuple[str, ...]
) -> str:
    """A and B come from memory, since their fragments may hold an element more than once."""
    kind = t.replace("tf", "f")
    a, b = (
        ", ".join(f"{x}{i}" for i in range(n * bits_of(kind) // 32))
        for x, n in zip("ab", sizes, strict=False)
    )
    loads = "".join(
        f"wmma.load.{x}.sync.aligned.{layout}.{shape}.shared.{t} «{names}», [<tile term {kind}>]; "
        for x, layout, names in zip("ab", layouts, (a, b), strict=True)
    )
    types = f"{d}{f'.{t}.{t}' * (t != 'f16')}.{c}{'{,.satfinite}' * (d == 's32')}"
    fragments = f"{packed('sum', d, sizes[2], '=')}, «{a}», «{b}», {packed('sum', c, sizes[2])}"
    return f".reg .b32 {a}, {b}; {loads}wmma.mma.sync.aligned.{'.'.join(layouts)}.{shape}.{types} {fragments}"


def wmma() -> Iterator[str]:
    shapes = ((16, 16, 16), (32, 8, 16), (8, 32, 16), (16, 16, 8))
    for (m, n, k), stride in itertools.product(shapes, ("", ", 48")):
        shape, sums, source = f"m{m}n{n}k{k}", m * n // 32, f"[<tile b32>]{stride}"
        rest = f"sync.aligned.{{row,col}}.{shape}.shared"
        for t in ("f16", "bf16", "tf32", *INT8):
            a, b = (16, 16) if t == "f16" else (m * k // 32, k * n // 32)
            yield f"wmma.load.a.{rest}.{t} {packed('term', t, a, '=')}, {source}"
            yield f"wmma.load.b.{rest}.{t} {packed('term', t, b, '=')}, {source}"
            for d, c in itertools.product(("f16", "f32", "s32"), repeat=2):
                for layouts in itertools.product(("row", "col"), repeat=2):
                    yield wmma_product(shape, t, (a, b, sums), d, c, layouts)
        for t in ("f16", "f32", "s32") if k == 16 else ("f32",):  # ptxas refuses the others only as it links.
            yield f"wmma.load.c.{rest}.{t} {packed('sum', t, sums, '=')}, {source}"
            store = f"wmma.store.d.{rest}.{t} [<+tile b32>], {packed('sum', t, sums)}{stride}"
            yield f"setp.lt.u32 more, thread, 32; @!more bra done; {store}; done: mov.b32 word, 0"


def wgmma() -> Iterator[str]:
    def form(d: str, a: str, b: str, n: int, k: int, variant: int, odd: str = "") -> str:
        """The bits of `variant` put A in registers, transpose A and B, and negate or saturate."""
        in_registers, transposes = variant & 1, [variant >> 1 & 1, variant >> 2 & 1]
        shared = [f"<{odd}descriptor of {x} {t.replace('tf', 'f')}>" for x, t in (("A", a), ("B", b))]
        immediates = [1 - 2 * (variant >> bit & 1) for bit in (3, 4) if d != "s32"]
        immediates += transposes[in_registers:] * a.endswith("f16")
        saturates = ".satfinite" * (d == "s32" and variant >> 3 & 1)
        return (
            f"wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n{n}k{k}"
            f"{saturates}.{d}.{a}.{b} {packed('sum', d, n // 2, '+')}, "
            f"{packed('term', a, k // 2) if in_registers else shared[0]}, {shared[1]}, <mostly>"
            f"{''.join(f', {value}' for value in immediates)}; "
            "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0"
        )

    for index, (d, a, b, k) in enumerate(factor_types()):
        yield from (form(d, a, b, 16, k, variant) for variant in range(32))
        widths = range(8, 272, 8) if index < 3 or (a, b) == ("s8", "s8") else (8, 24, 40, 64, 128, 256)
        yield from (form(d, a, b, n, k, n // 8 * 5 + index) for n in widths)
    yield from (form("f32", "f16", "f16", n, 16, variant, "odd ") for n in (8, 72) for variant in range(8))
    yield from (form("f32", "f16", "bf16", 8, 16, 0), form("f32", "f16", "f16", 8, 32, 0))
