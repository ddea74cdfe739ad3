"""examples/ops: each kernel passes its check, and fails it with any of its faults."""

import importlib
import runpy

import pytest
from conftest import ROOT

import lastbit

pytest.importorskip("torch")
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


@pytest.mark.parametrize("fault", PLANTED["FAULTS"], ids=lambda fault: f"{fault.example}-{fault.name}")
def test_a_planted_fault_is_caught(fault, tmp_path):
    with pytest.raises(lastbit.Finding) as raised:
        PLANTED["check_with"](fault, tmp_path)
    assert "CompilationError" not in str(raised.value)  # That would be a fault of the edit.
