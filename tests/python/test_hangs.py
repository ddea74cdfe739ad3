"""What counts towards a time-out, and what does not."""

import ctypes
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import ONE_CASE, finding_of, to_bf16

import lastbit

# Far past the limit of 1 s, and short enough that a kernel which escapes it fails its test soon.
LONG = 12
SPIN = "import time\nend = time.monotonic() + {}\nwhile time.monotonic() < end: pass\n"


def program(name, code):
    Path(name).write_text(f"#!{sys.executable}\n{code}")
    Path(name).chmod(0o755)
    return f"./{name}"


def as_part_of(path, code):
    """A function whose frames seem to be of that file."""
    namespace = {}
    exec(compile(code, path, "exec"), namespace)
    return namespace["work"]


def waits_for_a_sleeper():
    subprocess.run(["sleep", str(LONG)], check=True)


def waits_for_a_spinner():
    subprocess.run([sys.executable, "-c", SPIN.format(LONG)], check=True)


def waits_for_a_compiler_that_sleeps():
    subprocess.run([program("nvcc", f"import time; time.sleep({LONG})")], check=True)


def takes_the_alarm():
    signal.signal(signal.SIGALRM, lambda *_: None)
    time.sleep(LONG)


def holds_the_gil():
    ctypes.PyDLL(None).sleep(LONG)


def holds_the_gil_right_after_compiling():
    sleep = ctypes.PyDLL(None).sleep
    as_part_of("/triton/compiler/compiler.py", "import time\ndef work(): time.sleep(0.2)")()
    sleep(LONG)


def stalls_a_tuner():
    as_part_of("/triton/testing.py", f"import time\ndef work(): time.sleep({LONG})")()


@pytest.mark.parametrize(
    "wait",
    [
        waits_for_a_sleeper,
        waits_for_a_spinner,
        waits_for_a_compiler_that_sleeps,
        takes_the_alarm,
        holds_the_gil,
        holds_the_gil_right_after_compiling,
        stalls_a_tuner,
    ],
)
def test_a_kernel_that_waits_too_long_hangs(wait):
    finding = finding_of("cast", lambda x: wait() or to_bf16(x), timeout=0.1, **ONE_CASE)
    assert finding["kind"] == "timeout"
    assert f" in {wait.__name__}" in finding["cause:"]


def runs_a_compiler():
    subprocess.run(["sh", "-c", f"{program('nvcc', SPIN.format(4))}; true"], check=True)


def runs_a_compiler_with_the_gil_held():
    ctypes.PyDLL(None).system(program("ptxas", SPIN.format(4)).encode())


def compiles_with_the_gil_held():
    code = "import ctypes, time\ndef work(): time.sleep(0.5), ctypes.PyDLL(None).sleep(4)"
    as_part_of("/triton/compiler/compiler.py", code)()


def tunes():
    measure = "import time\ndef work(): time.sleep(0.2), time.sleep(0.2)"
    for _ in range(10):
        as_part_of("/triton/testing.py", measure)()


@pytest.mark.parametrize(
    "prepare", [runs_a_compiler, runs_a_compiler_with_the_gil_held, compiles_with_the_gil_held, tunes]
)
def test_compiling_and_tuning_do_not_count(prepare):
    done = []

    def prepares_first(x):
        if not done:
            done.append(prepare())
        return to_bf16(x)

    assert lastbit.check("cast", prepares_first, timeout=2, **ONE_CASE | {"rows": 1, "cols": 1}).passed == 1
