"""Compares the executor's model of the .approx instructions with this machine's GPU, on all 2^32 inputs.

    python tests/ptx/confirm_approximations.py [INSTRUCTION...]

It needs CuPy and a C++ compiler, and takes a few minutes of CPU time.
"""

import ctypes
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import numpy as np

HERE = Path(__file__).resolve().parent
CHUNK = 1 << 22
INSTRUCTIONS = [
    *(
        f"{name}.approx{ftz}.f32"
        for ftz in (".ftz", "")
        for name in ("ex2", "rcp", "lg2", "sqrt", "rsqrt", "sin", "cos")
    ),
    *("tanh.approx.f32", "rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64"),
]


def build_model(folder: Path) -> ctypes.CDLL:
    options = [
        "-std=c++20",
        "-O2",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-shared",
        "-fPIC",
        f"-I{HERE.parents[1]}",
    ]
    options += ["-march=x86-64-v3"] * (platform.machine() == "x86_64")
    subprocess.run(
        ["c++", *options, HERE / "confirm_approximations.cpp", "-o", folder / "model.so"], check=True
    )
    return ctypes.CDLL(str(folder / "model.so"))


def differences(library: ctypes.CDLL, instruction: str) -> int:
    name, is_wide = instruction.split(".")[0], instruction.endswith("f64")
    model = getattr(library, f"model_{name}{'_upper' * is_wide}")
    ptx = f"{instruction} %0, %1;"
    if is_wide:
        ptx = f"{{.reg .b64 x; mov.b64 x, {{0, %1}}; {instruction} x, x; mov.b64 {{_, %0}}, x;}}"
    body = f'asm("{ptx}" : "=r"(y) : "r"(first + (unsigned)i))'
    kernel = cupy.ElementwiseKernel("uint32 first", "uint32 y", body)
    on_gpu, ours, count = cupy.empty(CHUNK, np.uint32), np.empty(CHUNK, np.uint32), 0
    for first in range(0, 1 << 32, CHUNK):
        model(ctypes.c_uint32(first), CHUNK, ".ftz" in instruction, ctypes.c_void_p(ours.ctypes.data))
        wrong = cupy.flatnonzero(kernel(np.uint32(first), on_gpu) != cupy.asarray(ours))
        if len(wrong) and not count:
            at = int(wrong[0])
            print(f"{instruction} of {first + at:08x}: {int(on_gpu[at]):08x} on the GPU, {ours[at]:08x} here")
        count += len(wrong)
    print(f"{instruction}: {count} of 2^32 differ", flush=True)
    return count


if __name__ == "__main__":
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        library = build_model(Path(folder))
        sys.exit(sum(pool.map(lambda each: differences(library, each), sys.argv[1:] or INSTRUCTIONS)) != 0)
