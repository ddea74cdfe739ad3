"""CUDA as nvcc builds it, on the PTX executor: a plugin, our own kernels, and some mutants."""

import os
import re

import pytest
from conftest import BUILD, ROOT, read_json
from for_ptx import build_for_ptx
from mutate import all_mutants
from zoo import hunt

PLUGIN = BUILD / "tests/plugins/on_ptx.ptx.so"
CAST = ["cast", "dtype=f32", "to=bf16", "rows=0..5", "cols=0..200", "--plugin", PLUGIN, "--jobs", 1]
OPS = sorted(path.stem for path in ROOT.glob("kernels/plugin/ops/*.cpp"))
needs_plugin = pytest.mark.skipif(not PLUGIN.exists(), reason="it needs nvcc")
needs_backend = pytest.mark.skipif(
    not (BUILD / "lib/lastbit/ptx.so").exists(), reason="it needs nvcc, and PTX for sm_90"
)


@pytest.fixture
def cast(lastbit):
    def run(kernel, *arguments, command="check", status=0):
        environment = os.environ | {"LB_TEST_KERNEL": kernel}
        return lastbit(command, *CAST, "--cases", 20, *arguments, status=status, env=environment).stdout

    return run


def line_of(text):
    lines = (ROOT / "tests/plugins/on_ptx.cu").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@needs_plugin
@pytest.mark.parametrize("kernel", ["plain", "cub", "grid_sync", "opted_in"])
def test_a_right_kernel_passes(cast, kernel):
    assert "PASS cast on ptx" in cast(kernel)


@needs_plugin
@pytest.mark.parametrize(
    ("kernel", "pattern"),
    [
        ("late_start", "unwritten"),
        ("nothing", "unwritten"),
        ("host_pointer", rf"host pointer.* at on_ptx.cu:{line_of('col < *cols')}\b"),
        ("host_reads_input", "host code reads or writes byte 0 of x, which is in device memory"),
        ("long_memset", "a memset covers 5 bytes from byte 0 of an allocation, which has 4"),
        ("default_stream", "wrong stream: a launch is on the default stream"),
        ("not_opted_in", "without cudaFuncSetAttribute for this kernel a GPU gives 49152"),
    ],
)
def test_a_fault_is_named(cast, kernel, pattern):
    assert re.search(pattern, cast(kernel, status=1))


@needs_plugin
def test_a_kernel_may_take_any_strides(lastbit):
    plugin = PLUGIN.with_name("strided.ptx.so")
    lastbit("check", "transpose", "dtype=f32", "--plugin", plugin, "--layouts", "strided", "--cases", 30)


@needs_plugin
def test_a_pass_lists_the_lines_that_never_ran(cast):
    assert re.search(
        rf"source lines that never ran: on_ptx.cu:{line_of('no row is this long')}\n", cast("plain")
    )


@needs_plugin
def test_a_verdict_that_hangs_on_fusion_is_withdrawn(cast):
    assert "depends on whether ptxas fuses" in cast("fusion", "--values", "moderate", status=2)


@needs_plugin
def test_an_unknown_instruction_is_a_refusal(cast):
    assert re.search(r"refused \d+ cases: .*vavrg4", cast("unknown_instruction", status=2))


@needs_plugin
def test_branches_guide_the_fuzzer(cast):
    assert re.search(r"\d+ blocks of code covered", cast("plain", "--seed", 0, command="fuzz"))


@needs_backend
@pytest.mark.parametrize("op", OPS)
def test_our_kernels_pass(lastbit, op):
    lastbit("check", op, "--backend", "ptx", "--cases", 25, "--jobs", 1, "--json", "report.json")
    assert [run["refused"] for run in read_json("report.json")["runs"]] == [0]


@needs_backend
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("pack_scales/barrier_is_missing", r"race on shared memory.* at pack_scales.cu:\d+"),
        ("pack_scales/short_word_reads_past_the_row", "outside"),
        ("pack_scales_grouped/group_size_rounds_down", "FINDING"),
    ],
)
def test_a_mutant_is_caught(tmp_path, name, pattern):
    (mutant,) = (mutant for mutant in all_mutants() if mutant.name == name)
    catch = hunt(BUILD, mutant, tmp_path, shrink=False, plugin=build_for_ptx(BUILD, mutant, tmp_path))
    assert catch and re.search(pattern, catch.output)
