"""Times our kernels, their peers and a copy on one GPU, in one process, and saves the times as JSON."""

import argparse
import contextlib
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config

from . import triton_kernels
from .formulas import Tensors
from .peers import Function, compiled, make_inputs, ours, peers
from .report import OURS, PLAIN_LAUNCH, write_atomically
from .rows import ROWS, Row

ROUNDS = 3  # The contenders take turns, so that a drift of the GPU favours none.
REPLAYS = 9  # In each round.
ROTATED_BYTES = 400 << 20  # Several times any L2 cache.
REST_SECONDS = 0.02  # Under steady load a GPU reaches its power limit, and lowers its clock.
HEAD_START_CYCLES = 500_000  # The GPU waits while the host queues a replay, which is then not timed.
# Of two outputs, relative to their norm. It shows a peer that does another job, and allows for one that
# skips a rounding and so picks a few other scales.
MOST_DIFFERENCE = 0.1


def configure_compiler() -> None:
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 4 * len(ROWS)
    torch._inductor.config.compile_threads = 1
    # Tile sizes must not be picked while other processes share the GPU.
    torch._inductor.config.autotune_local_cache = False


def compile_peers(row: Row) -> None:
    """Fills the compilers' caches on disk. A failure is left for the timed call to report."""
    inputs = make_inputs(row, "cuda")
    for name, functions in peers(row).items():
        for function in functions if name != "eager" else []:
            with contextlib.suppress(Exception):
                function(*inputs)


def compile_in_parallel(rows: list[Row], jobs: int, seconds: float) -> None:
    with multiprocessing.get_context("spawn").Pool(min(jobs, len(rows)), configure_compiler) as pool:
        started = time.monotonic()
        pending = pool.map_async(compile_peers, rows, chunksize=1)
        compiled(lambda x: (-x,))(torch.ones(8, device="cuda"))  # Loads this process's compiler meanwhile.
        pending.wait(max(started + seconds - time.monotonic(), 0))


class Graph:
    """One call for each set of inputs. Graphs of one pool take turns at the same memory for their outputs."""

    def __init__(self, function: Function, input_sets: list[Tensors], pool: Any) -> None:
        function(*input_sets[0])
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


def measure(row: Row) -> dict[str, Any]:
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
    failures = {}
    for name, functions in peers(row).items():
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


def installed_versions() -> dict[str, str]:
    versions = {"CUDA": str(torch.version.cuda)}
    for package in ("torch", "triton", "torchao", "liger_kernel"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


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
    parser.add_argument(
        "--jobs", type=int, default=min(os.cpu_count() or 1, 15), help="processes that compile"
    )
    parser.add_argument(
        "--compile-seconds", type=float, default=300, help="after which this process compiles the rest"
    )
    options = parser.parse_args()
    rows = [row for row in ROWS if options.only.search(row.name)]
    if not rows:
        parser.error("--only matches none of these:\n" + "\n".join(row.name for row in ROWS))
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")

    results: dict[str, Any] = {
        "format": "lastbit-peers",
        "version": 1,
        "device": torch.cuda.get_device_name(),
        "software": installed_versions(),
        "rows": [],
    }
    save(options.json, results)
    started = time.monotonic()
    configure_compiler()
    if options.jobs > 1:
        compile_in_parallel(rows, options.jobs, options.compile_seconds)
    with torch.cuda.stream(torch.cuda.Stream()):  # The default stream cannot be captured.
        for row in rows:
            try:
                results["rows"].append(measure(row))
                outcome = summary(results["rows"][-1])
            except Exception as error:
                outcome = f"NOT TIMED ({type(error).__name__}: {error})"
            save(options.json, results)
            print(f"[{time.monotonic() - started:3.0f} s] {row.name}: {outcome}", flush=True)
            torch.cuda.empty_cache()
    sys.exit(len(results["rows"]) != len(rows))


if __name__ == "__main__":
    main()
