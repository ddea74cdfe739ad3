"""Records what this machine's GPU makes of each form that ptxas accepts. Needs CuPy, and ptxas on the PATH.

    python tests/ptx/record.py FAMILY...

It rewrites recorded/FAMILY.txt, to which test_recorded.py holds the executor. With `--compare SEED...` it
runs both on other operands instead, and prints those on which they differ.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from forms import FAMILIES, forms_of
from operands import BLOCKS, Array
from probe import HEADER, Launch, Probe, digests

RECORDED = Path(__file__).with_name("recorded")


def assemble(probes: list[Probe], then: str = "") -> tuple[bytes, str]:
    """The machine code, or else nothing, and what ptxas said."""
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "forms.ptx"), Path(folder, "forms.cubin")
        source.write_text(HEADER + "".join(probe.text() for probe in probes) + then)
        ran = subprocess.run(["ptxas", "-arch=sm_90a", source, "-o", binary], capture_output=True, text=True)
        return binary.read_bytes() if ran.returncode == 0 else b"", ran.stderr


def legal(probes: list[Probe]) -> list[Probe]:
    """An illegal last kernel spares ptxas the making of code, and shows that it read to the end."""
    while True:
        said = assemble(probes, Probe("add.pred <=pred>, <pred>, <pred>").text())[1]
        refused = {
            int(line) - 1 - HEADER.count("\n") for line in re.findall(r"line (\d+); (?:error|fatal)", said)
        }
        if not refused:
            raise RuntimeError(said)
        has_ended = len(probes) in refused
        probes = [probe for index, probe in enumerate(probes) if index not in refused]
        if has_ended:
            return probes


def on_gpu(binary: bytes) -> Launch:
    import cupy

    cupy.zeros(1)  # Makes a context.
    module = cupy.cuda.Module()
    module.load(binary)

    def launch(name: str, threads: int, buffer: Array) -> None:
        copy = cupy.asarray(buffer)
        module.get_function(name)((BLOCKS,), (threads,), (copy,))
        buffer[:] = copy.get()

    return launch


def gpu_results(family: str, seeds: list[str]) -> Iterator[tuple[Probe, Array, str]]:
    probes = legal([Probe(form) for form in forms_of(family)])
    batches = [probes[first : first + 32] for first in range(0, len(probes), 32)]
    with ThreadPoolExecutor(4) as pool:
        for batch, (binary, said) in zip(batches, pool.map(assemble, batches), strict=True):
            if not binary:
                raise RuntimeError(said)
            launch = on_gpu(binary)
            yield from ((probe, probe.results(launch, seed), seed) for probe in batch for seed in seeds)


def line_of(probe: Probe, results: Array) -> str:
    return f"{probe.name} {digests(results)}\n"


def on_executor(probe: Probe) -> Launch:
    from lastbit import ptx

    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(HEADER + probe.text())
        file.flush()
        module = ptx.load(file.name)
    return lambda name, threads, buffer: module[name][BLOCKS, threads](buffer)


def report_difference(probe: Probe, theirs: Array, seed: str) -> bool:
    ours = probe.results(on_executor(probe), seed)
    if not np.array_equal(ours, theirs):
        print(f"{probe.form}\n  {probe.describe_difference(theirs, ours, seed)}", flush=True)
    return not np.array_equal(ours, theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[each.__name__ for each in FAMILIES])
    parser.add_argument("--compare", metavar="SEED", nargs="+")
    options, differing = parser.parse_args(), 0
    for family in options.families:
        if options.compare:
            found = [report_difference(*each) for each in gpu_results(family, options.compare)]
            print(f"{family}: {sum(found)} of {len(found)} runs differ", flush=True)
            differing += sum(found)
        else:
            lines = (line_of(probe, results) for probe, results, _ in gpu_results(family, [""]))
            (RECORDED / f"{family}.txt").write_text("".join(lines))
    sys.exit(differing > 0)
