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
    averaged: bool = False  # The rows of one such call are shown as their geometric mean.

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.op, self.call, "x".join(map(str, self.shape))]))


def rows(op: str, call: str, targets: dict[Shape, int], **parameters: Any) -> list[Row]:
    return [Row(op, call, shape, target, parameters) for shape, target in targets.items()]


LARGE = (16384, 16384)
LAYER = (4096, 7168)
SQUARE = (8192, 8192)
ODD = (8191, 8193)
GELU_BACKWARD = {"axis": "both", "act": "gelu", "backward": True, "dbias": True}
SMALL_TRANSPOSES = {
    256: (1024, 6144, 7168),
    512: (1024, 4096, 6144),
    1536: (1024, 3072, 6144),
    2048: (1024, 6144, 7168),
    2304: (1024, 6144, 7168),
    7168: (512, 576, 1024, 1536, 4608, 6144),
}

ROWS = [
    *rows("cast", "", {LARGE: 93}),
    *rows("mx_quantize", "rows", {LARGE: 95, LAYER: 95, ODD: 80}, axis="rows"),
    *rows("mx_quantize", "rows, swizzled", {LARGE: 95, LAYER: 95}, axis="rows", scale_layout="swizzled"),
    *rows("mx_quantize", "cols", {LARGE: 90, LAYER: 90}, axis="cols"),
    *rows("mx_quantize", "both", {LARGE: 90, LAYER: 90}, axis="both"),
    *rows("mx_quantize", "both, gelu backward, dbias", {SQUARE: 65}, **GELU_BACKWARD),
    *rows("mx_quantize", "both, gelu backward, dbias, fast", {SQUARE: 80}, **GELU_BACKWARD, math="fast"),
    *rows("mx_dequantize", "to bf16", {LARGE: 93}, to="bf16"),
    *rows("nvfp4_quantize", "", {LARGE: 80}),
    *rows("dynamic_quantize", "int8 rows", {(16384, 8192): 90, LAYER: 90, ODD: 75}, to="int8"),
    *rows("dynamic_quantize", "groups of 128", {(16384, 8192): 90, LAYER: 90}, to="e4m3", group=128),
    *rows("pack_scales", "", {(32, 16384, 56): 90, (1, 4096, 56): 80}),
    *rows("pack_scales_grouped", "32 groups", {(32 * 56, 16384): 90}, batch=32, packed_rows=32 * 14),
    *rows("pack_scales_grouped", "1 group", {(56, 4096): 80}, batch=1, packed_rows=14),
    *rows("softmax", "", {(262144, 128): 96, (32768, 4096): 96, (16384, 4097): 80}),
    *rows("softmax", "", {(4096, 32768): 85, (1024, 131072): 75}),
    *rows("softmax", "causal, dropout 0.1", {(32, 2048, 2048): 85}, scale=0.125, causal=True, dropout=0.1),
    *rows("softmax_backward", "", {(32768, 4096): 90}),
    *rows("transpose", "bytes", {LARGE: 93, ODD: 75}),
    *(
        Row("transpose", "bytes, small", (height, width), 95, {}, averaged=True)
        for height, widths in SMALL_TRANSPOSES.items()
        for width in widths
    ),
]
