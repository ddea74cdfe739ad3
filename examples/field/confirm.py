"""The findings of docs/evidence/field-test.md, shown without lastbit: confirm.py [DEVICE]"""

import sys

import torch
from liger_kernel.ops.softmax import LigerSoftmaxFunction
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_mx

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cuda"


def show_block(rule: str, *values: float) -> None:
    x = torch.zeros(1, 32, device=DEVICE)
    x[0, : len(values)] = torch.tensor(values)
    scale, q = to_mx(x, torch.float8_e4m3fn, 32, ScaleCalculationMode(rule))
    byte = scale.view(torch.uint8).item()
    codes = q[0, : len(values)].float().tolist()
    worth = [code * 2.0 ** (byte - 127) for code in codes]
    print(f"torchao {rule}: {values} -> scale {byte}, q {codes}, worth {worth}")


show_block("floor", 2.0**-120)  # Comes back halved.
show_block("rceil", 2.0**-120)  # Comes back as 0.
show_block("floor", float("inf"), 1)  # The scale is finite.
show_block("floor", float("nan"), 0)  # The scale is NaN, and the second element is not.
show_block("rceil", 448 * 2.0**20 * (1 + 2.0**-22))  # The scale is 147, under which this is over 448.
show_block("even", torch.finfo(torch.float32).max)  # Right: scale 247.

try:
    LigerSoftmaxFunction.apply(torch.zeros(1, 0, device=DEVICE))
except RuntimeError as error:
    print(f"Liger, on rows of no columns: {error}")

if DEVICE != "cpu":
    large = torch.tensor([1e5, float("inf")], device=DEVICE)
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        compiled = torch.compile(lambda x, dtype=dtype: x.to(dtype))(large)
        print(f"{dtype}: eager {large.to(dtype).float().tolist()}, compiled {compiled.float().tolist()}")

    row = torch.full((1, 65537), -torch.inf, device=DEVICE)
    row[0, -1] = 0
    print(f"Liger: {LigerSoftmaxFunction.apply(row)[0, -1]}, PyTorch: {row.softmax(-1)[0, -1]}")
