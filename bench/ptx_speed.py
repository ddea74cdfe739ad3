"""The PTX executor's speed on one core, with every check on: python -m bench.ptx_speed LASTBIT [PART...].

`triton` sets it beside Triton's interpreter, and `ours` beside the source emulator. Times are CPU seconds,
and leave out compiling.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .harness_speed import CORES, measure

OPS = ["cast", "mx_quantize", "nvfp4_quantize", "dynamic_quantize", "transpose", "softmax"]
CASES = 200
SHAPE = (256, 1024)


def triton_calls() -> dict[str, Callable[[], object]]:
    import torch

    from . import triton_kernels as kernels

    path = Path(__file__).parents[1] / "examples/triton/softmax.py"
    spec: Any = importlib.util.spec_from_file_location("softmax", path)
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    x = torch.randn(SHAPE, generator=torch.Generator().manual_seed(0))
    return {
        "copy": partial(kernels.copy, x.flatten()),
        "transpose": partial(kernels.transpose, x.bfloat16(), 32),
        "mx_rows": partial(kernels.mx_rows, x.bfloat16(), 32),
        "int8_rows": partial(kernels.int8_rows, x.bfloat16(), 4),
        "softmax": partial(example.softmax, x[None]),
    }


def time_triton() -> None:
    """In a process of its own, since Triton chooses its interpreter when it is imported."""
    if "TRITON_INTERPRET" not in os.environ:
        import lastbit.ptx

        lastbit.ptx.enable()
    seconds = {}
    for name, call in triton_calls().items():
        times = []
        for _ in range(4):
            start = time.process_time()
            call()
            times.append(time.process_time() - start)
        seconds[name] = min(times[1:])
    print(json.dumps(seconds))


def show(yardstick: str, rows: dict[str, tuple[float, float]]) -> None:
    print(f"| | {yardstick} | ptx | ratio |\n|---|---|---|---|")
    for name, (theirs, ours) in rows.items():
        print(f"| {name} | {theirs:.3f} | {ours:.4f} | {theirs / ours:.1f} |")
    print(
        f"geometric mean: {statistics.geometric_mean(theirs / ours for theirs, ours in rows.values()):.1f}\n"
    )


def triton(program: Path) -> None:
    command = [sys.executable, "-c", "from bench.ptx_speed import time_triton; time_triton()"]
    theirs, ours = (
        json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"} | setting))
        for setting in ({"TRITON_INTERPRET": "1"}, {})
    )
    show("interpreter", {name: (theirs[name], ours[name]) for name in ours})


def ours(program: Path) -> None:
    """Whole default checks, so the harness's own time is in both."""
    rows = {}
    for op in OPS:
        emulator, executor = (
            measure(
                program,
                "check",
                op,
                "--backend",
                backend,
                "--cases",
                str(CASES),
                "--jobs",
                "1",
                cores=CORES[:1],
            ).cpu_seconds
            for backend in ("emu", "ptx")
        )
        rows[op] = emulator, executor
    show("emu", rows)


if __name__ == "__main__":
    parts = {"triton": triton, "ours": ours}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
