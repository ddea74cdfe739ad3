"""Times our kernels, their peers and a copy on one GPU, and saves the times as JSON."""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from triton.runtime.autotuner import Autotuner

from . import triton_kernels
from .engines import Engines, Ways
from .formulas import Function, Tensors
from .peers import make_inputs, ours, peers
from .prepare import ENGINES
from .report import EXACT, OURS, PLAIN_LAUNCH, write_atomically
from .rows import ROWS, Row

ROUNDS = 3  # The contenders take turns, so that a drift of the GPU favours none.
REPLAYS = 9  # In each round.
ROTATED_BYTES = 400 << 20  # Several times any L2 cache.
REST_SECONDS = 0.02  # Under steady load a GPU reaches its power limit, and lowers its clock.
HEAD_START_CYCLES = 500_000  # The GPU waits while the host queues a replay, which is then not timed.
# Of two outputs, relative to their norm. It shows a peer that does another job, and allows for one that
# skips a rounding and so picks a few other scales.
MOST_DIFFERENCE = 0.1


class Worker:
    """A process that takes whole rows. Several compile at once, but only one at a time times or tunes."""

    gpu: Any  # The lock.
    engines: Engines | None

    @classmethod
    def start(cls, gpu: Any, engines: Path | None) -> None:
        cls.gpu, cls.engines = gpu, Engines(engines) if engines else None
        torch._inductor.config.compile_threads = 1
        for tuner, name in (CachingAutotuner, "bench"), (Autotuner, "_bench"):
            setattr(tuner, name, cls.alone()(getattr(tuner, name)))

    @classmethod
    @contextlib.contextmanager
    def alone(cls) -> Iterator[None]:
        with cls.gpu:
            yield

    @classmethod
    def take(cls, row: Row) -> dict[str, Any]:
        torch._dynamo.reset()
        with torch.cuda.stream(torch.cuda.Stream()):  # The default stream cannot be captured.
            ways, inputs = peers(row, cls.engines), make_inputs(row, "cuda")
            for name, functions in {OURS: [ours(row)], **ways}.items():
                for function in functions if name != "eager" else []:
                    with contextlib.suppress(Exception):  # The timed call will report it.
                        function(*inputs)
            triton_kernels.copy(torch.ones(16, device="cuda"))
            with cls.alone():
                result = measure(row, ways)
        torch.cuda.empty_cache()
        return result


class Graph:
    """One call for each set of inputs. Graphs of one pool take turns at the same memory for their outputs."""

    def __init__(self, function: Function, input_sets: list[Tensors], pool: Any) -> None:
        first = [tensor.clone() for tensor in input_sets[0]]  # Some peers work in place.
        function(*(tensor.clone() for tensor in first))
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        self.graph.capture_begin(pool)
        try:
            # While every output is held, no call writes to memory that the last one left in the cache.
            outputs = [function(*inputs) for inputs in input_sets]
        finally:
            self.graph.capture_end()
        outputs[0][0].zero_()  # Or it would still hold the answer of the graph before.
        self.graph.replay()
        self.main_output = outputs[0][0].clone()  # From the first inputs.
        for tensor, original in zip(input_sets[0], first, strict=True):
            tensor.copy_(original)
        self.calls = len(outputs)
        self.microseconds: list[float] = []  # Of a call, in each replay.

    def time_round(self) -> None:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        time.sleep(REST_SECONDS)
        for _ in range(REPLAYS):
            torch.cuda._sleep(HEAD_START_CYCLES)
            start.record()
            self.graph.replay()
            stop.record()
            stop.synchronize()
            self.microseconds.append(start.elapsed_time(stop) * 1e3 / self.calls)


@contextlib.contextmanager
def without_early_start() -> Iterator[None]:
    os.environ["LASTBIT_EARLY_START"] = "0"
    try:
        yield
    finally:
        del os.environ["LASTBIT_EARLY_START"]


def require_alike(row: Row, our_graph: Graph, their_graph: Graph) -> None:
    a, b = (graph.main_output.flatten().float() for graph in (our_graph, their_graph))
    if "dropout" in row.parameters:
        a, b = a * (b != 0), b * (a != 0)
    difference = float((a - b).norm() / a.norm())
    if not difference <= MOST_DIFFERENCE:
        raise ValueError(f"its output differs from ours by {difference:.1%}")


def measure(row: Row, ways: Ways) -> dict[str, Any]:
    first = make_inputs(row, "cuda")
    moved = sum(tensor.nbytes for tensor in (*first, *ours(row)(*first)))
    count = min(max(ROTATED_BYTES // moved, 2), 256)
    input_sets = [first, *(tuple(tensor.clone() for tensor in first) for _ in range(count - 1))]
    halves: list[Tensors] = [(torch.randn(moved // 128 * 16, device="cuda"),) for _ in range(count)]
    copies: list[Function] = [lambda words: (words.clone(),), triton_kernels.copy]
    capture = partial(Graph, pool=torch.cuda.graph_pool_handle())
    graphs = [("copy", capture(copy, halves)) for copy in copies]
    our_graph = capture(ours(row), input_sets)
    with without_early_start():
        graphs += [(OURS, our_graph), (PLAIN_LAUNCH, capture(ours(row), input_sets))]
    if row.serving:
        graphs.append((EXACT, capture(ours(row, math="exact"), input_sets)))
    failures = {}
    for name, functions in ways.items():
        for function in functions:
            try:
                graph = capture(function, input_sets)
                require_alike(row, our_graph, graph)
                graphs.append((name, graph))
            except Exception as error:
                failures[name] = f"{type(error).__name__}: {error}"[:300]
    for _, graph in graphs * ROUNDS:
        graph.time_round()
    microseconds: dict[str, float] = {}
    for name, graph in graphs:
        taken = statistics.median(graph.microseconds)
        microseconds[name] = min(taken, microseconds.get(name, taken))
    return {**vars(row), "bytes": moved, "microseconds": microseconds, "failures": failures}


def time_drawn_calls(count: int, seed: int) -> dict[str, Any] | None:
    """Nothing if a call was wrong or failed, which `lastbit` then has said."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "drawn.json")
        command = ["lastbit", "bench", f"--drawn={count}", f"--seed={seed}", f"--json={path}"]
        return None if subprocess.run(command, check=False).returncode else json.loads(path.read_text())


def installed_versions(with_engines: bool) -> dict[str, str]:
    versions = {"CUDA": str(torch.version.cuda)}
    for package in ("torch", "triton", "torchao", "liger_kernel"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions | (ENGINES if with_engines else {})


def save(path: Path, results: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(results, indent=1) + "\n")


def summary(result: dict[str, Any]) -> str:
    times = dict(result["microseconds"])
    copy = times.pop("copy")
    cells = [f"{name} {copy / taken:.1%}" for name, taken in times.items()]
    cells += [f"{name} failed ({reason})" for name, reason in result["failures"].items()]
    return f"copy {copy:.1f} us; {', '.join(cells)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="rewritten after each row")
    parser.add_argument(
        "--only", type=re.compile, default="", help="a pattern for rows, such as 'softmax.*4096'"
    )
    parser.add_argument("--engines", type=Path, help="the folder of bench.prepare")
    parser.add_argument("--drawn", type=int, default=500, help="calls for `lastbit bench` to draw")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="of those; by default a new one"
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=min(os.cpu_count() or 1, 14),
        help="processes, each with a few GB on the GPU",
    )
    options = parser.parse_args()
    rows = [row for row in ROWS if options.only.search(row.name)]
    if not rows:
        parser.error("--only matches none of these:\n" + "\n".join(row.name for row in ROWS))
    if options.engines and not (options.engines / "packages").is_dir():
        parser.error(f"{options.engines} is not a folder of bench.prepare")
    if options.drawn and not shutil.which("lastbit"):
        parser.error("the drawn calls need `lastbit` on the PATH. --drawn 0 leaves them out")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")

    results: dict[str, Any] = {
        "format": "lastbit-peers",
        "version": 2,
        "device": torch.cuda.get_device_name(),
        "software": installed_versions(options.engines is not None),
        "rows": [],
    }
    save(options.json, results)
    if options.drawn:
        results["drawn"] = time_drawn_calls(options.drawn, options.seed)
    started, spawn = time.monotonic(), multiprocessing.get_context("spawn")
    timed: dict[str, dict[str, Any]] = {}
    engines = options.engines and options.engines.resolve()
    with ProcessPoolExecutor(options.jobs, spawn, Worker.start, (spawn.RLock(), engines)) as pool:
        names = {pool.submit(Worker.take, row): row.name for row in rows}
        for future in as_completed(names):
            try:
                timed[names[future]] = future.result()
                outcome = summary(future.result())
            except Exception as error:
                outcome = f"NOT TIMED ({type(error).__name__}: {error})"
            results["rows"] = [timed[row.name] for row in rows if row.name in timed]
            save(options.json, results)
            print(f"[{time.monotonic() - started:3.0f} s] {names[future]}: {outcome}", flush=True)
    sys.exit(len(timed) != len(rows) or (options.drawn > 0 and not results["drawn"]))


if __name__ == "__main__":
    main()
