"""Makes a kernel of one instruction form, and runs it on the GPU or on the executor.

A form is PTX with these placeholders, whose kinds operands.py fills:

    <f32>  <=f32>  <+f32>           a register that is an operand, is recorded, or both
    <f32*4>                         a vector of them
    <+shared f32>  <+global f32>    the address of one
    <tile f16>  <+tile f16>         the address of a block's shared tile, which + records
    <descriptor of A f16>           wgmma's descriptor of such a tile
"""

import re
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from operands import BLOCKS, Array, bits_of, operands

HEADER = ".version 8.8\n.target sm_90a\n.address_size 64\n"
PLACEHOLDER = re.compile(r"<([=+]?)(?:(shared|global|tile) )?([\w ]+)(?:\*(\d+))?>")
PREDICATES = ("pred", "rare", "usual", "mostly")
TILE_BYTES = (6 << 10, 11 << 10, 35 << 10)  # For most forms, and for wgmma's A and B.

# Runs a kernel, by its name, in BLOCKS blocks of so many threads. It gets a buffer, and changes it in place.
Launch = Callable[[str, int, Array], None]


class Plane(NamedTuple):
    """A part of the buffer: a 64-bit cell for each thread, or each block's tile."""

    kind: str | None  # None if it is only written.
    slot: int
    start: int
    cells: int
    recorded_bits: int


class Probe:
    def __init__(self, form: str):
        self.form = form
        self.name = f"k{zlib.crc32(form.encode()):08x}_{len(form)}"
        self.threads = 128 if re.search(r"mma|matrix", form) else 512
        self.planes: list[Plane] = []
        self._before: list[str] = []
        self._after: list[str] = []
        self._statements = PLACEHOLDER.sub(self._expand, form)

    def text(self) -> str:
        """On one line, so that ptxas's line numbers name forms."""
        return (
            f".visible .entry {self.name}(.param .u64 buffer) {{ .reg .b64 base, mine, at, wide; "
            ".reg .b32 thread, block, word, offset; .reg .pred more; "
            "ld.param.u64 base, [buffer]; cvta.to.global.u64 base, base; "
            "mov.u32 thread, %tid.x; mov.u32 block, %ctaid.x; "
            f"mad.lo.u32 word, block, {self.threads}, thread; mad.wide.u32 mine, word, 8, base; "
            f"{' '.join(self._before)} {self._statements}; {' '.join(self._after)} ret; }}\n"
        )

    def inputs(self, seed: str = "") -> Array:
        def filled(plane: Plane) -> Array:
            if plane.kind is None:
                return np.zeros(plane.cells, np.uint64)
            own = self.form if "descriptor" in plane.kind else ""
            return operands(plane.kind, plane.slot, plane.cells, seed + own)

        return np.concatenate([filled(plane) for plane in self.planes])

    def results(self, launch: Launch, seed: str = "") -> Array:
        """The recorded bytes of each block."""
        buffer = self.inputs(seed)
        launch(self.name, self.threads, buffer)
        recorded = (p for p in self.planes if p.recorded_bits)
        parts = (buffer[p.start : p.start + p.cells].astype(f"<u{p.recorded_bits // 8}") for p in recorded)
        return np.hstack([part.view(np.uint8).reshape(BLOCKS, -1) for part in parts])

    def describe_difference(self, theirs: Array, ours: Array, seed: str = "") -> str:
        """The first recorded cell that differs, with the operands at its place."""
        inputs, first = self.inputs(seed), 0
        for index, plane in enumerate(p for p in self.planes if p.recorded_bits):
            size = plane.recorded_bits // 8
            columns = slice(first, first := first + plane.cells * size // BLOCKS)
            expected, got = (side[:, columns].flatten().view(f"<u{size}") for side in (theirs, ours))
            if len(wrong := np.flatnonzero(expected != got)):
                at = int(wrong[0])
                given = (
                    f"{inputs[p.start + at]:x}" for p in self.planes if p.kind and p.cells == plane.cells
                )
                return (
                    f"result {index} differs in {len(wrong)} cells. Cell {at}, of {' '.join(given)[:80]}, "
                    f"is {expected[at]:x} on the GPU and {got[at]:x} here"
                )
        return "nothing differs"

    def _plane(self, use: str, kind: str, cells: int, bits: int) -> int:
        slot = sum(plane.kind is not None for plane in self.planes)
        start = sum(plane.cells for plane in self.planes)
        self.planes.append(Plane(None if use == "=" else kind, slot, start, cells, bits if use else 0))
        return 8 * start

    def _expand(self, match: re.Match[str]) -> str:
        use, place, kind, count = match.groups()
        if place == "tile":
            return self._tile(use, kind, TILE_BYTES[0])
        if count:
            return "{" + ", ".join(self._register(use, kind) for _ in range(int(count))) + "}"
        if "descriptor" in kind:
            return self._descriptor(*kind.split(" of "))
        return self._cell(place, use, kind) if place else self._register(use, kind)

    def _register(self, use: str, kind: str) -> str:
        name, bits = f"v{len(self.planes)}", max(16, bits_of(kind.split()[-1]))
        cell = f"[mine+{self._plane(use, kind, BLOCKS * self.threads, 8 if kind in PREDICATES else bits)}]"
        declared, load, store = (
            f".b{bits}",
            f"ld.global.b{bits} {name}, {cell};",
            f"st.global.b{bits} {cell}, {name};",
        )
        if kind in PREDICATES:
            declared, load = ".pred", f"ld.global.b32 word, {cell}; setp.ne.b32 {name}, word, 0;"
            store = f"selp.b32 word, 1, 0, {name}; st.global.b32 {cell}, word;"
        self._before += [f".reg {declared} {name};", load * (use != "=")]
        self._after.append(store * bool(use))
        return name

    def _cell(self, space: str, use: str, kind: str) -> str:
        name = f"v{len(self.planes)}"
        cell = f"mine+{self._plane(use, kind, BLOCKS * self.threads, bits_of(kind))}"
        if space == "global":
            return cell
        self._before.append(
            f".shared .align 16 .b64 all_{name}[{self.threads}]; .reg .b32 {name}; "
            f"mov.u32 {name}, all_{name}; mad.lo.u32 {name}, thread, 8, {name}; "
            f"ld.global.b64 wide, [{cell}]; st.shared.b64 [{name}], wide;"
        )
        self._after.append(f"ld.shared.b64 wide, [{name}]; st.global.b64 [{cell}], wide;")
        return name

    def _tile(self, use: str, kind: str, size: int) -> str:
        name, (prefix, element) = f"v{len(self.planes)}", kind.rpartition(" ")[::2]
        wide_kind = f"{prefix} {element}x{64 // bits_of(element)}".strip()
        start = self._plane(use, wide_kind, BLOCKS * size // 8, 64)

        def each_cell(label: str, copy: str) -> str:
            return (
                f"shl.b32 offset, thread, 3; {label}: mad.lo.u32 word, block, {size}, offset; "
                f"mad.wide.u32 at, word, 1, base; add.u32 word, {name}, offset; {copy} "
                f"add.u32 offset, offset, {8 * self.threads}; "
                f"setp.lt.u32 more, offset, {size}; @more bra {label};"
            )

        fill = each_cell(f"fill_{name}", f"ld.global.b64 wide, [at+{start}]; st.shared.b64 [word], wide;")
        self._before.append(
            f".shared .align 1024 .b8 all_{name}[{size}]; .reg .b32 {name}; mov.u32 {name}, all_{name}; "
            f"{fill} fence.proxy.async; bar.sync 0;"
        )
        dump = each_cell(f"dump_{name}", f"ld.shared.b64 wide, [word]; st.global.b64 [at+{start}], wide;")
        self._after.append(f"bar.sync 0; {dump}" * bool(use))
        return name

    def _descriptor(self, kind: str, element: str) -> str:
        operand, element = element.split()
        tile, name = (
            self._tile("", f"term {element}", TILE_BYTES[" AB".index(operand)]),
            self._register("", kind),
        )
        self._before.append(
            f"bfe.u32 word, {tile}, 4, 14; cvt.u64.u32 wide, word; add.u64 {name}, {name}, wide;"
        )
        return name


def digests(results: Array) -> str:
    """Four hex digits for each block, so that a difference shows which operands it concerns."""
    return "".join(f"{zlib.crc32(block.tobytes()) & 0xFFFF:04x}" for block in results)
