"""Whole kernels give on the PTX executor the bits that they gave on a GPU. tests/foreign has the scripts."""

import json
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import ROOT, python

FOLDER = ROOT / "tests/foreign"
RECORDED = json.loads((FOLDER / "recorded.json").read_text())["launches"]


@pytest.fixture(scope="module")
def launches():
    for package in ("torch", "triton", "liger_kernel", "torchao", "sageattention"):
        if find_spec(package) is None:
            pytest.skip(f"it needs {package}")
    if shutil.which("nvcc") is None:
        pytest.skip("it needs nvcc")
    return json.loads(python(FOLDER / "capture.py"))


def test_there_are_thirty():
    assert len({launch["code"] for launch in RECORDED.values()}) >= 30


@pytest.mark.parametrize("name", RECORDED)
def test_another_author_s_kernel_gives_the_gpu_s_bits(launches, name):
    assert launches[name]["code"] == RECORDED[name]["code"], "another compiler or package: see capture.py"
    assert launches[name]["result"] == RECORDED[name]["result"]


def test_our_kernels_give_the_gpu_s_bits():
    if not Path(os.environ["LASTBIT_BUILD"], "lib/lastbit/ptx.so").exists():
        pytest.skip("it needs nvcc, and PTX for sm_90")
    assert json.loads(python(FOLDER / "ours.py", "ptx")) == json.loads((FOLDER / "ours.json").read_text())
