"""What is timed, and the percent of a copy's speed that each call should reach."""

from dataclasses import dataclass
from typing import Any

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Row:
    op: str
    call: str
    shape: Shape
    target: int
    parameters: dict[str, Any]
    serving: bool = False  # Its peers are the kernels of serving engines.

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.op, self.call, "x".join(map(str, self.shape))]))

    @property
    def has_residual(self) -> bool:
        return "residual" in self.call


def rows(op: str, call: str, targets: dict[Shape, int], **parameters: Any) -> list[Row]:
    return [Row(op, call, shape, target, parameters) for shape, target in targets.items()]


LARGE = (16384, 16384)
LAYER = (4096, 7168)
SQUARE = (8192, 8192)
ODD = (8191, 8193)
GELU_BACKWARD = {"axis": "both", "act": "gelu", "backward": True, "dbias": True}
NORM_SHAPES: list[Shape] = [(8192, 7168), (16384, 4096), (16, 7168)]
LOGITS_SHAPES: list[Shape] = [(512, 128256), (8, 151936)]


def serving(op: str, call: str, shapes: list[Shape], **parameters: Any) -> list[Row]:
    """With the arithmetic that the engines use. The goal is that none of them is ahead."""
    return [Row(op, call, shape, 0, parameters | {"math": "fast"}, serving=True) for shape in shapes]


ROWS = [
    *serving("dynamic_quantize", "token", [(8192, 5120), (4096, 28672), (16, 8192)], to="e4m3", group=0),
    *serving("dynamic_quantize", "128", [(8192, 7168), (64, 7168)], to="e4m3", group=128),
    *serving("norm_quantize", "token", NORM_SHAPES, to="e4m3", group=0),
    *serving("norm_quantize", "128", NORM_SHAPES, to="e4m3", group=128),
    *serving("norm_quantize", "residual, token", NORM_SHAPES, to="e4m3", group=0),
    *serving("norm_quantize", "residual, 128", NORM_SHAPES, to="e4m3", group=128),
    *serving("glu_quantize", "128", [(8192, 14336), (32768, 2048), (64, 2048)], to="e4m3", group=128),
    *serving("softmax", "f32", LOGITS_SHAPES),
    *rows("cast", "", {LARGE: 93}),
    *rows("mx_quantize", "rows", {LAYER: 95, ODD: 80}, axis="rows"),
    *rows("mx_quantize", "rows, swizzled", {LAYER: 95}, axis="rows", scale_layout="swizzled"),
    *rows("mx_quantize", "cols", {LAYER: 90}, axis="cols"),
    *rows("mx_quantize", "both", {LAYER: 90}, axis="both"),
    *rows("mx_quantize", "both, gelu backward, dbias", {SQUARE: 65}, **GELU_BACKWARD),
    *rows("mx_dequantize", "to bf16", {LARGE: 93}, to="bf16"),
    *rows("nvfp4_quantize", "", {LARGE: 80}),
    *rows("dynamic_quantize", "int8 rows", {LAYER: 90, ODD: 75}, to="int8"),
    *rows("dynamic_quantize", "groups of 128", {LAYER: 90}, to="e4m3", group=128),
    *rows("pack_scales", "", {(32, 16384, 56): 90}),
    *rows("pack_scales_grouped", "32 groups", {(32 * 56, 16384): 90}, batch=32, packed_rows=32 * 14),
    *rows("softmax", "", {(262144, 128): 96, (32768, 4096): 96, (16384, 4097): 80, (1024, 131072): 75}),
    *rows("softmax", "causal, dropout 0.1", {(32, 2048, 2048): 85}, scale=0.125, causal=True, dropout=0.1),
    *rows("softmax_backward", "", {(32768, 4096): 90}),
    *rows("transpose", "bytes", {LARGE: 93, ODD: 75}),
]
