"""Each faulty kernel is caught by a default check, shrunk, saved and replayed."""

import re
import subprocess

import pytest
from conftest import BUILD, LASTBIT, ROOT, read_json
from mutate import read_mutant

MUTANTS = sorted((ROOT / "tests/mutants").glob("*/*.mutant"))


def test_there_are_mutants():
    assert len(MUTANTS) >= 12


@pytest.mark.parametrize("path", MUTANTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_mutant_is_caught(lastbit, path):
    op = path.parent.name
    plugin = BUILD / "mutants" / op / f"{path.stem}.so"
    patterns = read_mutant(path).reports
    assert patterns
    check = [LASTBIT, "check", op, "--plugin", plugin, "--json", "report.json"]
    # The first cases of a default check on its first backend mostly suffice, and take a tenth of the time.
    for shortcut in (["--cases", "200", "--backend", "emu"], []):
        result = subprocess.run(check + shortcut, capture_output=True, text=True, check=False)
        missing = [pattern for pattern in patterns if not re.search(pattern, result.stdout)]
        if result.returncode == 1 and not missing:
            break
    assert (result.returncode, missing) == (1, []), result.stdout + result.stderr

    findings = read_json("report.json")["findings"]
    assert findings
    smallest = min(findings, key=lambda finding: len(str(read_json(finding["case"]))))
    assert len(str(read_json(smallest["case"]))) < 4000, "it was not shrunk"
    for finding in findings:
        replayed = subprocess.run(finding["replay"], shell=True, capture_output=True, text=True, check=False)
        assert replayed.returncode == 1, replayed.stdout + replayed.stderr
        assert finding["headline"] in replayed.stdout
    lastbit("replay", "lastbit-findings", "--backend", "emu,emu64")
