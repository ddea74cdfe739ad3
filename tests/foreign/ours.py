"""Prints digests of our own kernels' outputs on a backend. `ours.py cuda > ours.json` records an H100's."""

import json
import math
import sys
from typing import Any

import ml_dtypes
import numpy as np
from on_gpu import digest

import lastbit

BF16 = ml_dtypes.bfloat16


def data(*shape: int, dtype: Any = BF16, seed: int = 0, scale: float = 4) -> Any:
    """Between -scale and scale. Made by exact arithmetic, so every machine has the same bits."""
    draws = np.random.PCG64([seed, *shape]).random_raw(math.prod(shape)) >> np.uint64(40)
    return ((draws.astype(np.float64) / 2**23 - 1) * scale).astype(np.float32).reshape(shape).astype(dtype)


def digests(backend: str) -> dict[str, str]:
    x, scores = data(70, 520), data(2, 5, 1000, dtype=np.float32)
    calls: list[tuple[str, list[Any], dict[str, Any]]] = [
        *(("cast", [data(9, 333, scale=500)], {"to": to}) for to in ("e4m3", "e5m2", "f16", "e2m1")),
        ("mx_quantize", [x], {"axis": "both"}),
        *(("mx_quantize", [x], {"act": act, "math": "fast"}) for act in ("gelu", "silu")),
        (
            "mx_quantize",
            [x, data(70, 520, seed=1)],
            {"act": "gelu", "backward": 1, "dbias": 1, "math": "fast"},
        ),
        ("nvfp4_quantize", [data(70, 512), np.full(1, 0.01, np.float32)], {}),
        ("dynamic_quantize", [x], {"to": "int8", "math": "fast"}),
        ("dynamic_quantize", [x], {"to": "e4m3", "group": 128}),
        ("transpose", [x], {}),
        ("softmax", [scores], {"math": "fast"}),
        ("softmax", [scores], {"math": "fast", "causal": 1, "dropout": 0.25, "to": "bf16"}),
        ("softmax", [data(1, 2, 150_000, dtype=np.float32)], {"math": "fast"}),  # A cluster takes each row.
        ("softmax_backward", [scores / 4096, data(2, 5, 1000, dtype=np.float32, seed=1)], {"math": "fast"}),
    ]
    found = {}
    for op, inputs, parameters in calls:
        outputs = lastbit.run(op, *inputs, backend=backend, **parameters)
        name = " ".join(
            [
                op,
                "x".join(map(str, inputs[0].shape)),
                *(f"{key}={value}" for key, value in parameters.items()),
            ]
        )
        found[name] = digest(output.tobytes() for output in outputs.values())
    return found


if __name__ == "__main__":
    print(json.dumps(digests(sys.argv[1]), indent=1))
