import os
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import pytest

import lastbit

ROOT = Path(__file__).resolve().parents[2]
TO_BF16 = {"to": "bf16", "cases": 40, "cols": range(300), "rows": range(9)}
ONE_CASE = {"to": "bf16", "rows": 0, "cols": 0, "layouts": "contiguous", "cases": 1}


def to_bf16(x):
    return x.astype(ml_dtypes.bfloat16)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finding_of(*arguments, **options):
    """The one finding of a check, with its facts by label."""
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check(*arguments, **options)
    (finding,) = raised.value.report.findings
    return finding | {f"{fact['label']}:": fact["text"] for fact in finding["facts"]}


def python(*arguments, status=0, **environment):
    """Runs another Python, and asserts its exit status."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=900, check=False, env=os.environ | environment
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def copy_example(name):
    shutil.copytree(ROOT / "examples" / name, ".", dirs_exist_ok=True)


def replace_in(path, old, new):
    text = Path(path).read_text()
    assert text.count(old) == 1
    Path(path).write_text(text.replace(old, new))
