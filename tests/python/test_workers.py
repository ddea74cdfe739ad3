"""The process that a function runs in: crashes, interrupts, scripts and pytest."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import ONE_CASE, TO_BF16, finding_of, python, to_bf16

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


@pytest.mark.parametrize("number", [signal.SIGALRM, signal.SIGKILL, signal.SIGPIPE, signal.SIGRTMIN + 1])
def test_a_death_by_a_signal_is_a_crash_that_names_it(number):
    def dies(x):
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    finding = finding_of("cast", dies, **ONE_CASE)
    assert finding["kind"] == "crash"
    assert finding["cause:"].endswith(signal.strsignal(number))


def test_what_a_kernel_prints_does_not_decide_how_it_died():
    def boasts(x):
        os.write(2, b"no answer: SIGKILL\n")
        os._exit(3)

    assert (
        finding_of("cast", boasts, **ONE_CASE)["cause:"] == "the process exited: status 3\nno answer: SIGKILL"
    )


def test_a_nul_does_not_cut_off_an_exception():
    def fails(x):
        raise ValueError("before\0after")

    assert "before\\x00after" in finding_of("cast", fails, **ONE_CASE)["cause:"]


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
    assert "_checking" not in printed


def test_one_kill_from_outside_is_no_finding():
    def is_killed_once(x):
        if not Path("killed").exists():
            Path("killed").touch()
            signal.raise_signal(signal.SIGKILL)
        return to_bf16(x)

    assert lastbit.check("cast", is_killed_once, **TO_BF16).passed == 40
