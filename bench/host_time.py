"""The host's time for one call from Python, beside that of a PyTorch cast: host_time.py. It needs a GPU."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import lastbit
import lastbit.torch

CALLS_IN_A_ROW = 100  # Too few to fill the GPU's queue, so the host never waits.
ROUNDS = 41


def microseconds(*calls: Callable[[], object]) -> list[float]:
    """The median of each. They take turns, so that a drift of the machine favours none."""
    times: list[list[float]] = [[] for _ in calls]
    for _, (call, taken) in itertools.product(range(ROUNDS), zip(calls, times, strict=True)):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS_IN_A_ROW):
            call()
        taken.append((time.perf_counter() - start) * 1e6 / CALLS_IN_A_ROW)
    return [statistics.median(taken) for taken in times]


def examples(x: Any) -> list[tuple[str, list[Any], dict[str, Any]]]:
    one, scales = torch.ones(1, device=x.device), torch.ones(16, 56, device=x.device)
    ks = torch.tensor([1024, 1024], dtype=torch.int32, device=x.device)
    groups: dict[str, Any] = {"to": "e4m3", "group": 128}
    return [
        ("cast", [x], {"to": "e4m3"}),
        ("dynamic_quantize", [x], {"to": "e4m3"}),
        ("dynamic_quantize", [x], groups),
        ("mx_quantize", [x], {"scale_layout": "swizzled"}),
        ("mx_dequantize", list(lastbit.run("mx_quantize", x).values()), {"to": "bf16"}),
        ("nvfp4_quantize", [x, one], {}),
        ("nvfp4_dequantize", [*lastbit.run("nvfp4_quantize", x, one).values(), one], {"to": "bf16"}),
        ("norm_quantize", [x, x[0]], groups),
        ("norm_quantize", [x, x[0]], groups | {"residual": x}),
        ("glu_quantize", [x, x], groups),
        ("softmax", [x], {"scale": 0.125, "causal": True}),
        ("softmax", [x], {"mask": x > 0, "dropout": 0.1, "seed": 1}),
        ("softmax", [x], {"mask": x[0] > 0}),  # It is copied, to be broadcast.
        ("softmax", [x.new_ones(2, 151936)], {}),
        ("softmax_backward", [x, x], {}),
        ("transpose", [x], {}),
        ("pack_scales", [scales], {}),
        ("pack_scales_grouped", [scales, ks], {"packed_rows": 4}),
    ]


def main() -> None:
    x = torch.randn(16, 7168, device="cuda", dtype=torch.bfloat16)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Microseconds (times a cast).\n")
    print("| call | x.to(dtype) | lastbit.run | torch.ops.lastbit |\n|---|--:|--:|--:|")
    for op, inputs, options in examples(x):
        cast, *ours = microseconds(
            functools.partial(x.to, torch.float8_e4m3fn),
            functools.partial(lastbit.run, op, *inputs, **options),
            functools.partial(getattr(torch.ops.lastbit, op), *inputs, **options),
        )
        words = [name if torch.is_tensor(value) else f"{name}={value}" for name, value in options.items()]
        call = " ".join([op, "x".join(map(str, inputs[0].shape)), *words])
        print(f"| {call} | {cast:.1f} |", *(f"{taken:.1f} ({taken / cast:.2f}) |" for taken in ours))


if __name__ == "__main__":
    main()
