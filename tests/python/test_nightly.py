"""One flag turns a test suite into the nightly job, in pytest and under Slurm."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, python

SUITE = """
import os, ml_dtypes, lastbit
OPTIONS = dict(to="bf16", rows=1, cols=range(1, 9), cases=3)
def right(x): return x.astype(ml_dtypes.bfloat16)
def wrong(x): return right(-x if os.path.exists("broken") else x)
def test_right(): lastbit.check("cast", right, **OPTIONS)
def test_wrong(): lastbit.check("cast", wrong, **OPTIONS)
def test_plain(): assert not os.path.exists("failing")
"""
# By name, since the build tree has no entry point.
PYTEST = ["-m", "pytest", "-p", "lastbit._pytest_plugin"]
# Runs a job's tasks at once and in turn, and leaves the last one's status in a file.
SBATCH = """#!/usr/bin/env bash
count=1
while [[ $1 == --* ]]; do
  [[ $1 == --array ]] && count=${2#1-}
  [[ $1 == --parsable || $1 == --requeue ]] || shift
  shift
done
job=$$
for ((task = 1; task <= count; task++)); do
  SLURM_ARRAY_JOB_ID=$job SLURM_ARRAY_TASK_ID=$task SLURM_ARRAY_TASK_COUNT=$count "$@" >&2
  echo $? > status
done
echo "$job;cluster"
"""


@pytest.fixture(autouse=True)
def suite(empty_folder, monkeypatch):
    Path("test_suite.py").write_text(SUITE)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n", "2"]], ids=["alone", "xdist"])
def test_a_suite_fuzzes_and_has_one_page(options):
    if options:
        pytest.importorskip("xdist")
    Path("broken").touch()
    flags = [
        "--lastbit-fuzz=0.2",
        "--lastbit-corpus=kept",
        "--lastbit-shard=2/2",
        "--lastbit-html=out/all.html",
    ]
    printed = python(*PYTEST, *options, *flags, status=1)
    assert "1 failed, 2 passed" in printed and "NEW FINDING" in printed and "shard 2/2" in printed
    page = Path("out/all.html").read_text()
    assert page.count("<html") == 1 and "NEW FINDING 1" in page and "lastbit.replay(" in page
    assert "right in test_suite.py::test_right" in page and "wrong in test_suite.py::test_wrong" in page
    assert "test_suite.py::test_wrong" in python("-m", "lastbit", "merge", "--corpus", "kept", status=1)


def test_without_the_flag_nothing_is_fuzzed():
    python(*PYTEST, "--lastbit-html=all.html")
    assert "6 cases passed" in Path("all.html").read_text()
    assert not Path("lastbit-corpus").exists()


@pytest.mark.parametrize("flag", ["--lastbit-fuzz=0", "--lastbit-shard=0/2", "--lastbit-html=."])
def test_a_bad_flag_stops_the_run_at_once(flag):
    python(*PYTEST, flag, status=pytest.ExitCode.USAGE_ERROR)


def test_the_slurm_script_keeps_a_finding_until_it_is_mended():
    programs = {
        "sbatch": SBATCH,
        "srun": '#!/bin/sh\nexec "$@"',
        "pytest": f'#!/bin/sh\nexec {sys.executable} {" ".join(PYTEST)} "$@"',
        "lastbit": f'#!/bin/sh\nexec {sys.executable} -m lastbit "$@"',
    }
    Path("bin").mkdir()
    for name, text in programs.items():
        Path("bin", name).write_text(text)
        Path("bin", name).chmod(0o755)

    def night(shards, *arguments):
        command = [ROOT / "examples/slurm/nightly.sh", "the corpus", str(shards), "1", *arguments]
        environment = os.environ | {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}
        subprocess.run(command, env=environment, check=True, timeout=900)
        return int(Path("status").read_text())

    Path("broken").touch()
    assert night(2, "pytest", "-k", "test_wrong") == 1
    Path("broken").unlink()
    assert night(1, "pytest", "-k", "test_right") == 1
    assert night(1, "pytest", "-k", "test_wrong") == 0
    Path("failing").touch()
    assert night(1, "pytest", "-k", "not test_wrong") == 2
    assert night(1, "cast", "--backend", "emu", "--cases", "2") == 0
