"""Keeps the runner of docs/evidence/blind.md working."""

import json
import subprocess
import sys
from pathlib import Path

RUNNER = Path(__file__).parents[1] / "blind" / "run.py"


def test_the_runner_tells_faults_from_their_honest_twins(tmp_path):
    faults = ["smooth_quantize.adds_half_and_truncates", "flash.lse_by_log2"]
    twins = ["smooth_quantize.honest", "flash.honest"]
    log = tmp_path / "log.jsonl"
    subprocess.run([sys.executable, RUNNER, *faults, *twins, "--cases", "8", "--log", log], check=True)

    results = {name: {} for name in faults + twins}
    for row in map(json.loads, log.read_text().splitlines()):
        results[row["name"]] |= row
    for name in faults:
        assert results[name]["real"]
        assert results[name]["verdict"] == "caught"
        assert all(results[name]["rejected_by"].values())
    for name in twins:
        assert results[name]["verdict"] == "passed"
        assert not any(results[name]["rejected_by"].values())
