"""examples/ops: each kernel passes its check, and fails it with any of its faults."""

import importlib
import runpy

import numpy as np
import pytest
from conftest import ROOT

import lastbit

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

FOLDER = ROOT / "examples/ops"
EXAMPLES = sorted(path.stem for path in FOLDER.glob("test_*.py"))
PLANTED = runpy.run_path(str(FOLDER / "faults.py"))


@pytest.mark.filterwarnings("error::lastbit.PartlyJudged")
@pytest.mark.parametrize("example", EXAMPLES)
def test_an_honest_kernel_passes(example, monkeypatch):
    assert example in {f"test_{fault.example}" for fault in PLANTED["FAULTS"]}
    monkeypatch.syspath_prepend(FOLDER)
    getattr(importlib.import_module(example), example)()


def test_layer_norm_s_gradient_may_subtract_a_rounded_mean(monkeypatch):
    """With a constant row, and gradients close to their mean, that rounding is most of the error."""
    monkeypatch.syspath_prepend(FOLDER)
    example = importlib.import_module("test_layer_norm_backward")
    op = lastbit.op(
        example.layer_norm_backward,
        dy=lastbit.Input("f32[M, N]", fill=lambda rng, shape: rng.integers(1000, 1003, shape)),
        x=lastbit.Input("f32[M, N]", fill=lambda rng, shape: np.zeros(shape)),
        weight=lastbit.Input("f32[N]", fill=lambda rng, shape: np.ones(shape)),
        eps=1e-5,
        returns={"dx": "f32[M, N]", "dweight": "f32[N]", "dbias": "f32[N]"},
    )

    def kernel(dy, x, weight, eps):
        return (dy - dy.mean(-1, keepdim=True)) * eps**-0.5, torch.zeros_like(weight), dy.sum(0)

    lastbit.check(op, kernel, M=2, N=range(17, 33), framework="torch", cases=10)


@pytest.mark.parametrize("fault", PLANTED["FAULTS"], ids=lambda fault: f"{fault.example}-{fault.name}")
def test_a_planted_fault_is_caught(fault, tmp_path):
    with pytest.raises(lastbit.Finding) as raised:
        PLANTED["check_with"](fault, tmp_path)
    assert "CompilationError" not in str(raised.value)  # That would be a fault of the edit.
