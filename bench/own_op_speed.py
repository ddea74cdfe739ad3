"""How fast a user's own op is judged: own_op_speed.py [DEVICE [MILLIONS...]]. It needs PyTorch.

One case of RMSNorm at each size, by default 1, 10 and 100 million elements. Then a
default check of an eager RMSNorm, beside one of PyTorch's softmax against the built-in op.
"""

import resource
import sys
import tempfile
import time
from typing import Any

import torch

import lastbit

WIDTH = 4000


def rms_norm(x: Any, weight: Any) -> Any:
    h = x.float()
    h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)
    return weight * h.to(x.dtype)


def softmax(x: Any) -> Any:
    return torch.softmax(x, -1)


def seconds(op: Any, kernel: Any, device: str, **options: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        lastbit.check(op, kernel, framework="torch", device=device, findings=folder, **options)
        return time.perf_counter() - start


def own_op(device: str, **options: Any) -> float:
    op = lastbit.op(rms_norm, x="bf16[M, N]", weight="bf16[N]", returns="bf16[M, N]")
    return seconds(op, rms_norm, device, **options)


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    least_seconds = min(own_op(device, M=1, N=WIDTH, cases=1) for _ in range(2))
    least_memory = peak_mebibytes()
    for millions in sorted(map(int, sys.argv[2:] or (1, 10, 100))):
        taken = own_op(device, M=millions * 10**6 // WIDTH, N=WIDTH, cases=1, layouts="contiguous")
        memory = peak_mebibytes() - least_memory
        print(
            f"{millions} million elements: {taken - least_seconds:.2f} s and {memory:,.0f} MiB over one row"
        )
    ours, built_in = [], []
    for _ in range(3):  # In turns, so that a drift of the machine favours neither.
        ours.append(own_op(device))
        built_in.append(seconds("softmax", softmax, device, dtype="bf16", empty_row="nan"))
    ratio = min(ours) / min(built_in)
    print(f"RMSNorm {min(ours):.2f} s, the built-in softmax {min(built_in):.2f} s: {ratio:.2f} times")


if __name__ == "__main__":
    main()
