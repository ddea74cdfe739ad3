"""Each faulty kernel is caught by a default check, shrunk, saved and replayed."""

import re
import subprocess

import pytest
from conftest import BUILD, ROOT, read_json
from mutate import read_mutant

MUTANTS = sorted((ROOT / "tests/mutants").glob("*/*.mutant"))


def test_there_are_mutants():
    assert len(MUTANTS) >= 12


@pytest.mark.parametrize("path", MUTANTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_mutant_is_caught(lastbit, path):
    op = path.parent.name
    plugin = BUILD / "mutants" / op / f"{path.stem}.so"
    result = lastbit("check", op, "--plugin", plugin, "--json", "report.json", status=1)

    patterns = read_mutant(path).reports
    assert patterns
    for pattern in patterns:
        assert re.search(pattern, result.stdout), result.stdout

    findings = read_json("report.json")["findings"]
    assert findings
    smallest = min(findings, key=lambda finding: len(str(read_json(finding["case"]))))
    assert len(str(read_json(smallest["case"]))) < 4000, "it was not shrunk"
    for finding in findings:
        replayed = subprocess.run(finding["replay"], shell=True, capture_output=True, text=True, check=False)
        assert replayed.returncode == 1, replayed.stdout + replayed.stderr
        assert finding["headline"] in replayed.stdout
    lastbit("replay", "lastbit-findings", "--backend", "emu,emu64")
