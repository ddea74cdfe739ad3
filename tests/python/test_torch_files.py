"""The conversion that the command line prints for a torch.save file is run as printed."""

import os
import subprocess
import textwrap
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")
load_file = pytest.importorskip("safetensors.torch").load_file

LASTBIT = Path(os.environ.get("LASTBIT_BUILD", Path(__file__).parents[2] / "build")).resolve() / "bin/lastbit"
X = torch.arange(24.0).reshape(4, 6)
VIEWS = {"x": X.t(), "tied": X, "again": X, "row": X[1].expand(3, 6), "q": X.to(torch.float8_e4m3fn).t()}


@pytest.mark.parametrize(
    ("saved", "expected"),
    [({**VIEWS, "step": 7}, VIEWS), (torch.nn.Parameter(X).t(), {"x": X.t()}), ((X, X), {"0": X, "1": X})],
)
def test_the_printed_conversion_takes_views_and_shared_tensors(tmp_path, monkeypatch, saved, expected):
    monkeypatch.chdir(tmp_path)
    torch.save(saved, "dump.pt")
    command = [LASTBIT, "check", "cast", "--input", "dump.pt"]
    refusal = subprocess.run(command, capture_output=True, text=True, check=False)
    advice, _, code = refusal.stderr.partition("\n")
    assert refusal.returncode == 2 and "lastbit.judge" in advice
    exec(textwrap.dedent(code), {"FILE": "dump.pt"})
    converted = load_file("out.safetensors")
    assert converted.keys() == expected.keys()
    assert all(torch.equal(converted[name].float(), expected[name].float()) for name in expected)
