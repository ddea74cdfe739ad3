"""The process that a function runs in: crashes, hangs, interrupts, scripts and pytest."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import TO_BF16, finding_of, python, to_bf16

import lastbit


def test_a_segfault_is_shrunk_and_the_run_goes_on():
    def crashes(x):
        if x.shape[1] > 200:
            ctypes.string_at(0)
        return to_bf16(x)

    with pytest.raises(lastbit.Finding, match=r"SIGSEGV(.|\n)* in crashes") as raised:
        lastbit.check("cast", crashes, **TO_BF16)
    report = raised.value.report
    assert " cols=201 " in str(report)
    assert report.passed > 0 and report.passed + report.failed == 40


def test_a_hang_is_a_finding_even_if_it_holds_the_gil():
    def hangs(x):
        ctypes.PyDLL(None).sleep(600)

    finding = finding_of("cast", hangs, rows=0, cols=0, layouts="contiguous", cases=1, timeout=0.1)
    assert finding["kind"] == "timeout"
    assert " in hangs" in finding["cause:"]


def test_the_time_that_a_compiler_takes_does_not_count():
    built = []

    def compiles_first(x):
        if not built:
            built.append(subprocess.run(["sleep", "2.5"], check=True))
        return to_bf16(x)

    lastbit.check("cast", compiles_first, timeout=1, **TO_BF16)


def test_the_worker_sees_the_present_environment(monkeypatch):
    for word in ("bf16", "f16"):
        monkeypatch.setenv("TARGET", word)
        lastbit.check(
            "cast", lambda x: x.astype(lastbit.dtype(os.environ["TARGET"])), **TO_BF16 | {"to": word}
        )


SCRIPT = """
import os, sys, time, numpy, lastbit
print("ran once", flush=True)
def half(x):
    if len(sys.argv) > 1:
        os.symlink(f"/proc/{os.getpid()}", "worker")
        time.sleep(600)
    return x.astype(numpy.float16)
print(lastbit.check("cast", half, to="f16", cases=20, timeout=600))
"""


def test_a_script_needs_no_main_guard():
    Path("script.py").write_text(SCRIPT)
    printed = python("script.py")
    assert printed.count("ran once") == 1
    assert "PASS: 20 cases passed" in printed


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_worker_and_no_finding(number):
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen([sys.executable, "-c", start + SCRIPT, "hang"], stderr=subprocess.PIPE) as process:
        wait_for(Path("worker").exists)
        process.send_signal(number)
        assert process.wait(60) == -number
    wait_for(lambda: not Path("worker").exists())
    assert not Path("lastbit-findings").exists()


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_pytest_shows_the_report_and_goes_on(mode):
    Path("some").mkdir()
    Path("some/test_two.py").write_text(
        "import ctypes, lastbit\n"
        "def crash(x): ctypes.string_at(0)\n"
        "def test_crash(): lastbit.check('cast', crash, rows=1, cols=1, cases=1)\n"
        "def test_next(): lastbit.check('cast', lambda x: x, to='f32', cases=3)\n"
    )
    printed = python("-m", "pytest", f"--import-mode={mode}", status=1)
    assert "1 failed, 1 passed" in printed
    assert re.search(r"^E +FINDING cast on crash: the kernel crashes", printed, re.MULTILINE)
    assert "_check.py" not in printed
