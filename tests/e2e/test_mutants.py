"""Each faulty kernel is caught by a default check, shrunk, saved and replayed."""

import re
import subprocess
import sys

import pytest
from conftest import BUILD, LASTBIT, ROOT
from mutate import all_mutants
from overlay import function_bodies
from zoo import baseline_fails, honest_twin, hunt, plugin_of

MUTANTS = all_mutants()


def test_every_kernel_has_mutants():
    assert {mutant.op for mutant in MUTANTS} >= {path.stem for path in ROOT.glob("kernels/plugin/ops/*.cpp")}
    assert len(MUTANTS) >= 60


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_mutant_is_caught(lastbit, tmp_path, mutant):
    assert mutant.reports
    catch = hunt(BUILD, mutant, tmp_path)
    assert catch, "it escaped"
    assert catch.is_small or mutant.needs, catch.output

    # One failing case mostly shows all that is asked for, but a pattern takes several.
    output = catch.output
    check = [LASTBIT, "check", mutant.op, "--plugin", plugin_of(BUILD, mutant), *mutant.options]
    for limit in (["--cases", str(catch.cases + 100)], []):
        if all(re.search(pattern, output) for pattern in mutant.reports):
            break
        output = subprocess.run(check + limit, capture_output=True, text=True, check=False).stdout
    assert [pattern for pattern in mutant.reports if not re.search(pattern, output)] == [], output

    for finding in catch.findings:
        replayed = subprocess.run(finding["replay"], shell=True, capture_output=True, text=True, check=False)
        assert replayed.returncode == 1, replayed.stdout + replayed.stderr
        assert finding["headline"] in replayed.stdout
    lastbit("replay", "findings", *honest_twin(BUILD, mutant))


def test_the_baseline_passes_our_kernels():
    for folder in sorted(ROOT.glob("corpus/*/")):
        if cases := sorted(folder.glob("*.json")):
            assert not baseline_fails(BUILD, BUILD / "lib/lastbit/emu.so", cases[0])


def test_the_table_sets_the_baseline_beside_each_mutant():
    mutants = ["cast/fnuz_has_ocp_bias", "cast/bf16_ties_away_from_zero"]
    command = [
        sys.executable,
        "-B",
        ROOT / "tests/mutants/zoo.py",
        *mutants,
        "--build",
        BUILD,
        "--seeds",
        "2",
    ]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"fnuz_has_ocp_bias +\| 2/2 .*\| 1x1 +\| 1 +\| caught", table)
    assert re.search(r"bf16_ties_away_from_zero +\| 2/2 .*\| missed", table)
    assert "2 of 2 mutants caught with each of 2 seeds" in table and "baseline: 1 of 2" in table


def test_only_bodies_that_run_at_run_time_are_switched():
    source = """namespace n { struct alignas(8) S { int a[2]{1, 2}; // f() {
      S(int x = {}) : a{x, 0} {one} constexpr int f() const {no} int g() const {two{}} };
      constexpr int k = 1; template <class T> void h(T) {three("}");} }"""
    assert [source[start:end] for start, end in function_bodies(source)] == ["one", "two{}", 'three("}");']
