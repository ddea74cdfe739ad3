"""A Triton kernel that is launched early must wait for the one before it."""

from pathlib import Path

import pytest
from conftest import finding_of

import lastbit

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")
triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

if not torch.cuda.is_available() or torch.version.hip or torch.cuda.get_device_capability() < (9, 0):
    pytest.skip("there is no GPU that starts kernels early", allow_module_level=True)
if not any(Path(lastbit.__file__).with_name("lib").rglob("cuda.so")):
    pytest.skip("the cuda backend is not built", allow_module_level=True)


@triton.jit
def copy(x, y, waits: tl.constexpr):
    if waits:
        tl.extra.cuda.gdc_wait()
    at = tl.arange(0, 64)
    tl.store(y + at, tl.load(x + at))


def test_a_missing_wait_is_a_finding():
    def copier(waits):
        return lambda x, out_y: copy[(1,)](x, out_y, waits, launch_pdl=True)

    options = {"framework": "torch", "device": "cuda", "layouts": "contiguous", "to": "f32", "cases": 40}
    lastbit.check("cast", copier(True), rows=1, cols=64, **options)
    assert finding_of("cast", copier(False), rows=1, cols=64, **options)["kind"] == "stream"
