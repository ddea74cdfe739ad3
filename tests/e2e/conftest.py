import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LASTBIT_BUILD", ROOT / "build")).resolve()
LASTBIT = BUILD / "bin/lastbit"


@pytest.fixture
def lastbit(tmp_path, monkeypatch):
    """Runs the real program in an empty folder, and asserts its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, **options):
        command = [LASTBIT, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


def bf16_under_each_amax(exponents):
    """A row for each bf16 of these binades, of all that lies up to 10 binades below it, in both signs."""
    import ml_dtypes
    import numpy as np

    amax = np.concatenate([(exponent + 127) * 128 + np.arange(128) for exponent in exponents])
    codes = np.maximum(amax[:, None] - np.arange(1280), 0).astype(np.uint16)
    return np.hstack([codes, codes | 0x8000]).view(ml_dtypes.bfloat16)


def read_json(path):
    return json.loads(Path(path).read_text())


def read_raw_safetensors(path):
    """Each tensor's (type, shape, bytes), as the safetensors library reads them."""
    import safetensors

    tensors = safetensors.deserialize(Path(path).read_bytes())
    return {name: (entry["dtype"], entry["shape"], bytes(entry["data"])) for name, entry in tensors}
