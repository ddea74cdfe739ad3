"""Batches and tied extents on the command line."""

import re
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, read_json

PLUGIN = ["--plugin", BUILD / "plugins/batched.so", "--backend"]
SWIZZLED = ["mx_quantize", "batched=1", "scale_layout=swizzled", "--layouts", "contiguous", "--cases", 30]


@pytest.mark.parametrize(
    "op", ["mx_quantize", "mx_dequantize", "nvfp4_quantize", "nvfp4_dequantize", "dynamic_quantize"]
)
def test_our_kernels_take_batches(lastbit, op):
    assert "60 cases passed" in lastbit("check", op, "batched=0,1", "--backend", "emu", "--cases", 60).stdout


def test_a_plugin_that_swizzles_across_batches_is_caught_and_shrunk(lastbit):
    lastbit("check", *SWIZZLED, *PLUGIN, "each-matrix")
    assert "wrong value in scales_rows" in lastbit("check", *SWIZZLED, *PLUGIN, "all-rows", status=1).stdout
    (path,) = Path("lastbit-findings").glob("*.json")
    params = read_json(path)["params"]
    assert (params["batch"], params["rows"], params["cols"]) == (2, 1, 1)
    lastbit("replay", path, *PLUGIN, "all-rows", status=1)
    lastbit("shrink", path, *PLUGIN, "all-rows", "--layouts", "contiguous", status=1)
    lastbit("replay", path, *PLUGIN, "each-matrix")


def test_a_plugin_that_takes_all_parameters_gets_batches_only_on_request(lastbit):
    lastbit("check", "mx_quantize", *PLUGIN, "before-batches", "--cases", 40)
    lastbit("check", "mx_quantize", "batched=1", *PLUGIN, "before-batches", "--cases", 1, status=1)


def test_batch_alone_is_not_a_quantizers_parameter(lastbit):
    assert "quantize" not in lastbit("check", "batch=2", "--backend", "emu", "--cases", 1).stdout
    assert "unless batched=1" in lastbit("check", "mx_quantize", "batch=2", status=2).stderr
    assert (
        "batch=2 needs batched=1" in lastbit("check", "mx_quantize", "batch=2", "batched=0", status=2).stderr
    )


def test_a_tie_is_a_setting(lastbit):
    output = lastbit("check", "transpose", "cols=rows", "--backend", "emu", "--cases", 30).stdout
    assert re.search(r"up to \d+x(\d+)x\1\b", output)


def test_the_harness_and_the_command_line_name_no_extent(lastbit):
    extents = set(re.findall(r"^ +(\w+)=N ", lastbit("ops").stdout, re.MULTILINE))
    assert {"batch", "rows", "cols"} <= extents
    # Each of these has a key, a symptom or a class of that name.
    others = {("bench_report.cpp", "rows"), ("extra_checks.cpp", "batch"), ("html_figures.cpp", "batch")}
    others.add(("html_figures.cpp", "n"))
    for path in [*ROOT.glob("harness/*/*.[ch]*"), *ROOT.glob("cli/*.[ch]*")]:
        named = re.findall(r'"({})=?"'.format("|".join(extents)), path.read_text())
        assert {(path.name, name) for name in named} <= others
