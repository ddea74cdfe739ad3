"""What only an NVIDIA GPU can show. Without one, CTest reports this file as skipped."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, LASTBIT, ROOT, bf16_under_each_amax, read_json

PLUGIN = ["cast", "to=f32", "--plugin", BUILD / "plugins/on_gpu.so", "--cases", "30", "--backend"]

probe = [LASTBIT, "replay", ROOT / "corpus/cast", "--backend", "cuda"]
pytestmark = pytest.mark.skipif(
    "cannot run here" in subprocess.run(probe, capture_output=True, text=True, check=False).stderr,
    reason="the cuda backend cannot run here",
)


def test_our_kernels_pass_the_corpus_and_drawn_cases(lastbit):
    lastbit("replay", ROOT / "corpus", "--backend", "cuda")
    lastbit("check", "--backend", "cuda", "--cases", 100)


def test_a_plugin_can_borrow_the_device(lastbit):
    assert "PASS cast on correct" in lastbit("check", *PLUGIN, "correct").stdout


def test_the_run_outlives_a_gpu_fault(lastbit):
    result = lastbit("check", *PLUGIN, "assumes-alignment", "rows=1", "cols=4", "--json", "r.json", status=1)
    assert "misaligned address" in result.stdout
    (run,) = read_json("r.json")["runs"]
    assert run["passed"] > 0
    assert run["failed"] > 1


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="there is no compute-sanitizer")
def test_exact_allocations_show_a_memory_checker_a_harmless_stray_read(lastbit):
    lastbit("check", *PLUGIN, "reads-past-the-end")
    params = {"rows": 1, "cols": 3, "to": "f32"}
    case = {
        "format": "lastbit-case",
        "version": 1,
        "op": "cast",
        "params": params,
        "tensors": {"x": {"data": ["0*3"]}},
    }
    Path("case.json").write_text(json.dumps(case))
    command = [
        "compute-sanitizer",
        "--target-processes",
        "all",
        LASTBIT,
        "replay",
        "case.json",
        "--exact-allocations",
    ]
    command += ["--plugin", BUILD / "plugins/on_gpu.so", "--backend", "reads-past-the-end"]
    assert (
        "Invalid __global__ read"
        in subprocess.run(command, capture_output=True, text=True, check=False).stdout
    )


@pytest.mark.parametrize("subject", ["joins-a-side-stream", "allocates-and-says-so"])
def test_streams_and_graphs_raise_no_false_alarm(lastbit, subject):
    assert "behind late inputs" in lastbit("check", *PLUGIN, subject).stdout


@pytest.mark.parametrize(
    "subject", ["ignores-the-stream", "allocates", "synchronizes", "leaves-a-side-stream"]
)
def test_a_wrong_launch_is_caught_shrunk_and_replayed(lastbit, subject):
    lastbit("check", *PLUGIN, subject, "--json", "r.json", status=1)
    (finding,) = read_json("r.json")["findings"]
    assert finding["kind"] == ("stream" if subject == "ignores-the-stream" else "graph")
    assert read_json(finding["case"])["params"]["rows"] <= 1
    assert subprocess.run(finding["replay"], shell=True, capture_output=True, check=False).returncode == 1


def test_a_kernel_that_starts_early_must_wait_for_its_inputs(lastbit):
    twin = [LASTBIT, "check", *PLUGIN, "starts-early-and-waits"]
    result = subprocess.run(twin, capture_output=True, text=True, check=False)
    if "needs sm_90" in result.stdout:
        pytest.skip("this GPU or this build starts no kernel early")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "behind late inputs" in result.stdout
    lastbit("check", *PLUGIN, "starts-early-and-never-waits", "--json", "r.json", status=1)
    (finding,) = read_json("r.json")["findings"]
    assert finding["kind"] == "stream"
    assert subprocess.run(finding["replay"], shell=True, capture_output=True, check=False).returncode == 1


def test_our_kernels_pass_the_large_tier(lastbit):
    result = subprocess.run(
        [LASTBIT, "check", "--large", "--backend", "cuda"], capture_output=True, text=True, check=False
    )
    if result.returncode == 2 and "too little memory" in result.stdout:
        pytest.skip("this GPU has too little memory")
    assert result.returncode == 0, result.stdout + result.stderr


def test_an_index_of_32_bits_is_caught_in_a_contiguous_tensor(lastbit):
    arguments = ["check", "--large", "--layouts", "contiguous", *PLUGIN, "indexes-in-32-bits"]
    result = subprocess.run([LASTBIT, *arguments], capture_output=True, text=True, check=False)
    if "too little memory" in result.stdout:
        pytest.skip("this GPU has too little memory")
    assert re.search(r"^PASS .*past 2\^31", result.stdout, re.MULTILINE), result.stdout
    assert re.search(r"^FAIL .*past 2\^32", result.stdout, re.MULTILINE), result.stdout
    plugin = ["--plugin", BUILD / "plugins/on_gpu.so", "--backend"]
    lastbit("replay", "lastbit-findings", *plugin, "indexes-in-32-bits", status=1)
    lastbit("replay", "lastbit-findings", *plugin, "joins-a-side-stream")


def test_int8_divides_exactly_for_every_pair_of_bf16(lastbit):
    """The kernel builds on the GPU's approximate reciprocal, which the emulator lacks."""
    bf16_under_each_amax(range(-127, 128)).tofile("x.bin")
    lastbit("check", "dynamic_quantize", "--input", "x.bin:bf16:32640x2560", "--backend", "cuda")


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_softmax_in_clusters_of_every_size(lastbit, dropout):
    """The emulator has no clusters of thread blocks."""
    widths = "cols=8200,16385,32768,50257,131072,151936,655360,786432,786440"
    options = [f"dropout={dropout}", "rng=philox", "mask=0", "batch=1", "rows=3", widths]
    lastbit("check", "softmax", *options, "--backend", "cuda", "--cases", 60)


def test_softmax_fits_its_clusters_to_a_green_context(tmp_path, monkeypatch):
    monkeypatch.setenv("LASTBIT_TEST_BACKEND", str(BUILD / "lib/lastbit/cuda.so"))
    plugin = BUILD / "plugins/green_context.so"
    options = ["dropout=0", "mask=0", "batch=1", "rows=3", "cols=32768,131072,262144,786432"]
    command = [LASTBIT, "check", "softmax", *options, "--plugin", plugin, "--cases", "30"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    if not plugin.exists() or "no green contexts" in result.stdout + result.stderr:
        pytest.skip("green contexts need CUDA 12.5")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "captured in a graph" in result.stdout
