"""The harness's own speed, each figure beside its yardstick: harness_speed.py LASTBIT [PART...].

The parts are `size`, `cases`, `reference`, `cores` and `gpu`; by default, all but the last.
They need NumPy. `cases` also needs Hypothesis and ml_dtypes, and `reference` needs torchao.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CORES = sorted(os.sched_getaffinity(0))
MOST_ROWS = 16
MOST_BLOCKS = 4
FILE_COLS = 4096
ROWS_A_MEBIBYTE = 2**20 // (4 * FILE_COLS)


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mebibytes: float


def measure(program: Path, *arguments: str, cores: Sequence[int] = CORES) -> Cost:
    command = ["taskset", "-c", ",".join(map(str, cores)), str(program), *arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode != 0:
        sys.exit(f"failed: {' '.join(command)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def normal_file(folder: Path, mebibytes: int) -> Path:
    """Written a piece at a time: a child's peak memory starts from its parent's."""
    piece = np.random.default_rng(0).standard_normal((ROWS_A_MEBIBYTE, FILE_COLS), dtype=np.float32)
    header = {"descr": "<f4", "fortran_order": False, "shape": (mebibytes * ROWS_A_MEBIBYTE, FILE_COLS)}
    path = folder / "x.npy"
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(piece.tobytes() for _ in range(mebibytes))
    return path


def size(program: Path, folder: Path) -> None:
    for mebibytes in (100, 1000):
        source = normal_file(folder, mebibytes)
        cost = measure(program, "check", "mx_quantize", "--backend", "ref", "--input", str(source))
        print(f"check of {mebibytes} MiB: {cost.cpu_seconds:.2f} CPU s, {cost.peak_mebibytes:,.0f} MiB")


def numpy_mx(x: NDArray[np.float32]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    import ml_dtypes

    blocks = x.reshape(-1, 32)
    exponents = np.abs(blocks).max(axis=1, keepdims=True).view(np.int32) >> 23
    scales = np.clip(exponents - 8, 0, 254)
    codes = np.clip(np.ldexp(blocks, 127 - scales), -448, 448).astype(ml_dtypes.float8_e4m3fn)
    return codes.view(np.uint8), scales.astype(np.uint8)


def hypothesis_rate(inputs: Any, count: int) -> float:
    from hypothesis import HealthCheck, given, settings

    ran = 0

    def agrees(x: NDArray[np.float32]) -> None:
        nonlocal ran
        ran += 1
        for got, expected in zip(numpy_mx(x), numpy_mx(x), strict=True):
            assert np.array_equal(got, expected)

    options = {"deadline": None, "derandomize": True, "suppress_health_check": list(HealthCheck)}
    test = settings(max_examples=count, **options)(given(inputs)(agrees))
    start = time.process_time()
    test()
    return ran / (time.process_time() - start)


def cases(program: Path, _: Path) -> None:
    from hypothesis import strategies as st
    from hypothesis.extra.numpy import arrays

    count = 20_000
    arguments = f"""check mx_quantize rows=1..{MOST_ROWS} cols=32..{32 * MOST_BLOCKS}:32 preset=ocp dtype=f32
        to=e4m3 axis=rows act=none backward=0 dbias=0 amax=0 noop=0 scale_layout=plain
        --values finite --backend ref --cases {count}"""
    ours = count / measure(program, *arguments.split(), cores=CORES[:1]).cpu_seconds
    print(f"lastbit: {ours:,.0f} cases a CPU second")

    def normal(shape: tuple[int, int], seed: int) -> NDArray[np.float32]:
        return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)

    shapes = st.tuples(st.integers(1, MOST_ROWS), st.sampled_from(range(32, 32 * MOST_BLOCKS + 1, 32)))
    finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
    for name, inputs, examples in (
        ("every element drawn", arrays(np.float32, shapes, elements=finite, fill=st.nothing()), 60),
        ("a few drawn and one repeated, its default", arrays(np.float32, shapes, elements=finite), 600),
        ("only a shape and a seed drawn", st.builds(normal, shapes, st.integers(0)), 1500),
    ):
        hypothesis_rate(inputs, 5)  # Its lazy imports are not timed.
        theirs = hypothesis_rate(inputs, examples)
        print(f"Hypothesis, {name}: {theirs:,.0f}; lastbit is {ours / theirs:.1f} times that")


def run_reference(program: Path, source: Path, cores: Sequence[int]) -> Cost:
    files = ["--input", str(source), "--output", os.devnull]
    return measure(program, "run", "mx_quantize", "preset=torchao", "--backend", "ref", *files, cores=cores)


def reference(program: Path, folder: Path) -> None:
    import torch
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    source = normal_file(folder, 128)
    x = torch.from_numpy(np.load(source))
    torch.set_num_threads(1)
    ours, theirs = [], []
    for _ in range(15):  # In turns, so that a drift of the machine favours neither.
        ours.append(run_reference(program, source, CORES[:1]).cpu_seconds)
        start = time.process_time()
        to_mx(x, torch.float8_e4m3fn, 32)
        theirs.append(time.process_time() - start)
    print(f"MX of 128 MiB on one core: lastbit {min(ours):.2f} s, torchao's to_mx {min(theirs):.2f} s")


def scaling(name: str, job: Callable[..., Cost]) -> None:
    counts = [2**power for power in range(len(CORES).bit_length())]
    job(cores=CORES)  # The first use of memory is slow in a virtual machine.
    seconds = {count: job(cores=CORES[:count]).seconds for count in counts}
    gains = ", ".join(f"{seconds[1] / seconds[count]:.1f}x on {count}" for count in counts[1:])
    # Cores may share a processor's units, cache and clock, which limits separate processes just as much.
    with ThreadPoolExecutor(counts[-1]) as pool:
        copies = list(pool.map(lambda core: job(cores=[core]).seconds, CORES[: counts[-1]]))
    limit = sum(seconds[1] / each for each in copies)
    print(f"{name}: {seconds[1]:.2f} s on one core, {gains}; {len(copies)} separate copies do {limit:.1f}x")


def cores(program: Path, folder: Path) -> None:
    scaling("MX of 512 MiB", partial(run_reference, program, normal_file(folder, 512)))
    scaling("check on emu", partial(measure, program, "check", "cast", "--backend", "emu", "--cases", "1500"))


def gpu(program: Path, folder: Path) -> None:
    report = folder / "report.json"
    arguments = "check cast mx_quantize softmax batch=1..2 rows=1..4 cols=1..64 --backend cuda --cases 4000"
    cost = measure(program, *arguments.split(), "--json", str(report))
    runs = json.loads(report.read_text())["runs"]
    for run in runs:
        print(f"{run['op']}: {run['passed'] / run['seconds']:,.0f} small cases a second")
    print(f"all, with the start of the GPU: {sum(run['passed'] for run in runs) / cost.seconds:,.0f}")


def main() -> None:
    # `size` goes first, while this process is small.
    parts = {part.__name__: part for part in (size, cases, reference, cores, gpu)}
    chosen = set(sys.argv[2:]) or set(parts) - {"gpu"}
    if len(sys.argv) < 2 or not chosen <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for name, part in parts.items():
            if name in chosen:
                part(Path(sys.argv[1]).resolve(), Path(scratch))


if __name__ == "__main__":
    main()
